---
# docs/inventory.md lists every variable. The flags follow SGLang's recipes for 0.5.13, and have not run on a GPU.
ansible_user: ops  # any user but root goes through sudo
# ansible_ssh_common_args: -o ProxyJump=bastion.gpu.example

dsv4_stack: sglang-0.5.13
dsv4_model_path: /srv/models/DeepSeek-V4-Flash
dsv4_model_name: deepseek-v4-flash

# Unset, `dsv4ops provision` builds a runtime from the base's own pins. To keep the one that you have:
# dsv4_python: /opt/sglang/venv/bin/python
# dsv4_runtime_lock: locks/b200.txt  # its `pip freeze`; the preflight holds every host to it
# dsv4_wheelhouse: /srv/wheels  # for hosts with no route to an index

# `provision` adds Mooncake by itself. DeepEP has no published build for SGLang 0.5.13's torch, so build its wheel.
dsv4_packages:
  - deep_ep @ file:///srv/wheels/deep_ep-1.2.1-cp312-cp312-linux_x86_64.whl

# Keep keys in Ansible Vault: ansible-vault encrypt_string --stdin-name dsv4_api_key
# dsv4_api_key: "{{ vault_api_key }}"
# dsv4_admin_api_key: "{{ vault_admin_api_key }}"

dsv4_gpu_model: B200
dsv4_gpu_compute_cap: "10.0"
dsv4_gpu_driver: "580"  # any 580.x

dsv4_env:
  HF_HUB_OFFLINE: 1
  SGLANG_JIT_DEEPGEMM_PRECOMPILE: 0
dsv4_decode_env:
  SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK: 1024

# true is a switch, a list is several values, and a mapping is passed as JSON.
dsv4_flags:
  trust-remote-code: true
  tp-size: 2
  dp-size: 2
  enable-dp-attention: true  # SGLang 1.0 has attn-dp-size in place of these two
  moe-a2a-backend: deepep
  disaggregation-transfer-backend: mooncake
  disaggregation-ib-device: mlx5_0,mlx5_1
  reasoning-parser: deepseek-v4
  tool-call-parser: deepseekv4
  enable-metrics: true  # the soak reads them
dsv4_decode_flags:
  max-running-requests: 256

dsv4_router_flags:
  policy: cache_aware
  health-check-interval-secs: 10

dsv4_start_timeout: 2400  # a release's first start compiles its kernels
dsv4_decode_min_serving: 2
dsv4_soak_seconds: 600
# dsv4_gate_commands:
#   smoke: python evals/smoke.py  # runs here, with OPENAI_BASE_URL reaching just the canary pair
