---
# rtx-02 has two more cards.
ansible_host: rtx-02.gpu.example
dsv4_unit: sglang-dsv4-decode-b
dsv4_decode_port: 30002
dsv4_host_env:
  CUDA_VISIBLE_DEVICES: "4,5"
