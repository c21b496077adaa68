---
# rtx-03 has no prefill worker, so a second decode worker takes its first four cards.
ansible_host: rtx-03.gpu.example
dsv4_unit: sglang-dsv4-decode-b
dsv4_decode_port: 30002
dsv4_host_env:
  CUDA_VISIBLE_DEVICES: "0,1,2,3"
