ansible_python_interpreter: /usr/bin/python3
dsv4_admin_api_key: sample-admin-key
dsv4_decode_env:
  GREETING: a "b" 'c' 100% $HOME \ é
  SWITCH: true
dsv4_decode_flags: '{{ (lab_bases[dsv4_stack] | default(lab_bases.values() | first)).decode_flags }}'
dsv4_decode_service:
  OOMScoreAdjust: 100
dsv4_env:
  GLOO_SOCKET_IFNAME: lo
  HF_HUB_OFFLINE: '1'
  MC_TCP_BIND_ADDRESS: '{{ ansible_host }}'
  MOONCAKE_PROTOCOL: tcp
  OMP_NUM_THREADS: '1'
  SGLANG_DISABLED_MODEL_ARCHS: ''
  SGLANG_HOST_IP: '{{ ansible_host }}'
  SGLANG_USE_CPU_ENGINE: '1'
  TORCHDYNAMO_DISABLE: '1'
dsv4_flags:
  attention-backend: torch_native
  device: cpu
  disable-overlap-schedule: true
  disaggregation-transfer-backend: mooncake_tcp
  enable-metrics: true
  grammar-backend: none
  max-running-requests: 8
  max-total-tokens: 8192
  reasoning-parser: deepseek-v4
  sampling-backend: pytorch
  sleep-on-idle: true
  tool-call-parser: deepseekv4
dsv4_host_decode_flags:
  weight-version: v 1 100% $x
dsv4_host_env:
  OMP_NUM_THREADS: 2
dsv4_latency_max_ratio: 20
dsv4_model_name: deepseek-v4-flash
dsv4_model_path: /srv/models/dsv4-lab
dsv4_parity_max_tokens: 600
dsv4_prefill_env:
  TORCHDYNAMO_DISABLE: null
dsv4_python: '{{ (lab_bases[dsv4_stack] | default(lab_bases.values() | first)).python }}'
dsv4_router_flags:
  policy: round_robin
  prometheus-host: 127.0.0.1
  worker-startup-check-interval: 1
dsv4_router_python: /opt/sglang/router/bin/python
dsv4_runtime_lock: null
dsv4_service:
  Nice: 5
dsv4_soak_seconds: 0
dsv4_stack: sample
dsv4_start_timeout: 60
lab_bases:
  sglang-0.5.13:
    decode_flags: {}
    lock: /srv/fleet/pins.txt
    python: /opt/sglang/0.5.13.post1/bin/python
