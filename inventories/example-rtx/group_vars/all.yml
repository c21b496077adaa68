---
# docs/inventory.md lists every variable. SGLang publishes no prefill/decode recipe for these cards: the flags are
# those of its single-server recipe, and have not run on a GPU.
ansible_user: ops

dsv4_stack: sglang-0.5.13  # its sm120-* patches are for these cards, and ship turned off: see docs/kernels.md
dsv4_model_path: /srv/models/DeepSeek-V4-Flash
dsv4_model_name: deepseek-v4-flash

dsv4_gpu_model: RTX PRO 6000
dsv4_gpu_compute_cap: "12.0"

# Both roles share a machine, so each has its own port and cards.
dsv4_prefill_port: 30000
dsv4_decode_port: 30001
dsv4_prefill_env:
  CUDA_VISIBLE_DEVICES: "0,1,2,3"
dsv4_decode_env:
  CUDA_VISIBLE_DEVICES: "4,5,6,7"

dsv4_env:
  HF_HUB_OFFLINE: 1
dsv4_flags:
  trust-remote-code: true
  tp-size: 4  # SGLang 0.5.13 cannot run this model on two of these cards
  mem-fraction-static: 0.92
  disaggregation-transfer-backend: mooncake_tcp  # no InfiniBand
  reasoning-parser: deepseek-v4
  tool-call-parser: deepseekv4
  enable-metrics: true
dsv4_decode_flags:
  cuda-graph-max-bs: 32  # cuda-graph-max-bs-decode in SGLang 1.0

dsv4_parity_max_tokens: 16384
