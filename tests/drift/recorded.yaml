# Written by `make record-drift`. recording.py says how to read it.
clean_decode:
  effective: {disaggregation_mode: decode}
  launch:
    disk_flags:
      attention_backend: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      device: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      disable_overlap_schedule: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      disaggregation_mode:
        source: /etc/systemd/system/sglang-dsv4-decode.service
        values: [decode]
      disaggregation_transfer_backend: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      enable_metrics: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      grammar_backend: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      host: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      max_running_requests: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      max_total_tokens: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      model_path: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      port: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      reasoning_parser: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      sampling_backend: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      served_model_name: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      sleep_on_idle: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      tool_call_parser: {source: /etc/systemd/system/sglang-dsv4-decode.service}
    flags:
      attention_backend: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      device: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      disable_overlap_schedule: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      disaggregation_mode:
        source: /etc/systemd/system/sglang-dsv4-decode.service
        values: [decode]
      disaggregation_transfer_backend: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      enable_metrics: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      grammar_backend: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      host: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      max_running_requests: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      max_total_tokens: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      model_path: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      port: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      reasoning_parser: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      sampling_backend: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      served_model_name: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      sleep_on_idle: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      tool_call_parser: {source: /etc/systemd/system/sglang-dsv4-decode.service}
  state: {cgroup: /system.slice/sglang-dsv4-decode.service}
  unit:
    path: /etc/systemd/system/sglang-dsv4-decode.service
    service:
      ExecStart: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      Restart: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      TimeoutStopSec: {source: /etc/systemd/system/sglang-dsv4-decode.service}
      User: {source: /etc/systemd/system/sglang-dsv4-decode.service}
clean_prefill:
  base_version: null
  boot:
    is_enabled: true
    is_masked: false
    obstacles: {}
  cache: null
  capture: null
  capture_overdue: false
  closure:
    differences: []
    is_recorded: false
    only_sampled: 0
    packages:
      machine: x86_64
      of_the_release: []
      python: '3.11'
      versions: {sglang: 0.5.13.post1}
    stale: []
    unread: []
    was_enabled: null
  code:
    checkout: null
    differences: []
    expected_package: /opt/sglang/0.5.13.post1/lib/python3.11/site-packages/sglang
    in_image: []
    manifest_intact: true
    newer_than_process: []
    own_files: {}
  container: null
  cut_off: {}
  effective: {admin_api_key: null, api_key: null, attention_backend: torch_native, chunked_prefill_size: 4096, config: null,
    crash_dump_folder: null, device: cpu, disable_overlap_schedule: true, disaggregation_bootstrap_port: 8998, disaggregation_mode: prefill,
    disaggregation_transfer_backend: mooncake, dist_init_addr: null, enable_metrics: true, export_metrics_to_file: false,
    grammar_backend: none, host: <address>, kv_cache_dtype: auto, kv_events_config: null, log_level: info, log_requests: false,
    log_requests_level: 2, max_req_input_len: 8186, max_running_requests: 8, max_total_num_tokens: 8192, max_total_tokens: 8192,
    mem_fraction_static: 0.9, model_path: /srv/models/dsv4-lab, nnodes: 1, node_rank: 0, num_reserved_decode_tokens: 512,
    page_size: 1, port: 30000, preferred_sampling_params: null, reasoning_parser: deepseek-v4, sampling_backend: pytorch,
    sampling_defaults: model, served_model_name: deepseek-v4-flash, sleep_on_idle: true, tokenizer_path: /srv/models/dsv4-lab,
    tokenizer_worker_num: 1, tool_call_parser: deepseekv4, tp_size: 1, version: 0.5.13.post1, weight_version: default}
  encoding: null
  files_digest: null
  unread: {}
  gpus: []
  health_problem: null
  launch:
    disk_flags:
      attention_backend:
        known: true
        name: --attention-backend
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [torch_native]
      device:
        known: true
        name: --device
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [cpu]
      disable_overlap_schedule:
        known: true
        name: --disable-overlap-schedule
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: []
      disaggregation_mode:
        known: true
        name: --disaggregation-mode
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [prefill]
      disaggregation_transfer_backend:
        known: true
        name: --disaggregation-transfer-backend
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [mooncake_tcp]
      enable_metrics:
        known: true
        name: --enable-metrics
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: []
      grammar_backend:
        known: true
        name: --grammar-backend
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [none]
      host:
        known: true
        name: --host
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [<address>]
      max_running_requests:
        known: true
        name: --max-running-requests
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: ['8']
      max_total_tokens:
        known: true
        name: --max-total-tokens
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: ['8192']
      model_path:
        known: true
        name: --model-path
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [/srv/models/dsv4-lab]
      port:
        known: true
        name: --port
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: ['30000']
      reasoning_parser:
        known: true
        name: --reasoning-parser
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [deepseek-v4]
      sampling_backend:
        known: true
        name: --sampling-backend
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [pytorch]
      served_model_name:
        known: true
        name: --served-model-name
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [deepseek-v4-flash]
      sleep_on_idle:
        known: true
        name: --sleep-on-idle
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: []
      tool_call_parser:
        known: true
        name: --tool-call-parser
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [deepseekv4]
    env: {GLOO_SOCKET_IFNAME: lo, HF_HUB_OFFLINE: '1', HOME: /var/lib/sglang, INVOCATION_ID: invocation, JOURNAL_STREAM: '8:100',
      LANG: C.UTF-8, LOGNAME: sglang, MC_TCP_BIND_ADDRESS: <address>, MOONCAKE_PROTOCOL: tcp, OMP_NUM_THREADS: '1', PATH: '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
      PWD: /, SGLANG_DISABLED_MODEL_ARCHS: '', SGLANG_HOST_IP: <address>, SGLANG_USE_CPU_ENGINE: '1', SHLVL: '1', SYSTEMD_EXEC_PID: '100',
      TORCHDYNAMO_DISABLE: '1', USER: sglang, _: /opt/sglang/0.5.13.post1/bin/python}
    expanded: []
    flag_defaults: {admin_api_key: null, api_key: null, attention_backend: null, chunked_prefill_size: 4096, config: null,
      crash_dump_folder: null, device: null, disable_overlap_schedule: null, disaggregation_bootstrap_port: 8998, disaggregation_mode: 'null',
      disaggregation_transfer_backend: mooncake, dist_init_addr: null, enable_metrics: null, export_metrics_to_file: null,
      grammar_backend: null, host: 127.0.0.1, kv_cache_dtype: auto, kv_events_config: null, log_level: info, log_requests: null,
      log_requests_level: 2, max_running_requests: 8, max_total_tokens: 8192, mem_fraction_static: 0.9, model_path: null,
      nnodes: 1, node_rank: 0, num_reserved_decode_tokens: 512, page_size: 1, port: 30000, preferred_sampling_params: null,
      reasoning_parser: null, sampling_backend: null, sampling_defaults: model, served_model_name: null, sleep_on_idle: null,
      tokenizer_worker_num: 1, tool_call_parser: null, tp_size: 1, weight_version: default}
    flag_dests: {--admin-api-key: admin_api_key, --api-key: api_key, --attention-backend: attention_backend, --chunked-prefill-size: chunked_prefill_size,
      --config: config, --crash-dump-folder: crash_dump_folder, --device: device, --disable-overlap-schedule: disable_overlap_schedule,
      --disaggregation-bootstrap-port: disaggregation_bootstrap_port, --disaggregation-mode: disaggregation_mode, --disaggregation-transfer-backend: disaggregation_transfer_backend,
      --dist-init-addr: dist_init_addr, --enable-metrics: enable_metrics, --export-metrics-to-file: export_metrics_to_file,
      --grammar-backend: grammar_backend, --host: host, --kv-cache-dtype: kv_cache_dtype, --kv-events-config: kv_events_config,
      --log-level: log_level, --log-requests: log_requests, --log-requests-level: log_requests_level, --max-running-requests: max_running_requests,
      --max-total-tokens: max_total_tokens, --mem-fraction-static: mem_fraction_static, --model-path: model_path, --nnodes: nnodes,
      --node-rank: node_rank, --num-reserved-decode-tokens: num_reserved_decode_tokens, --page-size: page_size, --port: port,
      --preferred-sampling-params: preferred_sampling_params, --reasoning-parser: reasoning_parser, --sampling-backend: sampling_backend,
      --sampling-defaults: sampling_defaults, --served-model-name: served_model_name, --sleep-on-idle: sleep_on_idle, --tokenizer-worker-num: tokenizer_worker_num,
      --tool-call-parser: tool_call_parser, --tp-size: tp_size, --weight-version: weight_version}
    flags:
      attention_backend:
        known: true
        name: --attention-backend
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [torch_native]
      device:
        known: true
        name: --device
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [cpu]
      disable_overlap_schedule:
        known: true
        name: --disable-overlap-schedule
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: []
      disaggregation_mode:
        known: true
        name: --disaggregation-mode
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [prefill]
      disaggregation_transfer_backend:
        known: true
        name: --disaggregation-transfer-backend
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [mooncake_tcp]
      enable_metrics:
        known: true
        name: --enable-metrics
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: []
      grammar_backend:
        known: true
        name: --grammar-backend
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [none]
      host:
        known: true
        name: --host
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [<address>]
      max_running_requests:
        known: true
        name: --max-running-requests
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: ['8']
      max_total_tokens:
        known: true
        name: --max-total-tokens
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: ['8192']
      model_path:
        known: true
        name: --model-path
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [/srv/models/dsv4-lab]
      port:
        known: true
        name: --port
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: ['30000']
      reasoning_parser:
        known: true
        name: --reasoning-parser
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [deepseek-v4]
      sampling_backend:
        known: true
        name: --sampling-backend
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [pytorch]
      served_model_name:
        known: true
        name: --served-model-name
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [deepseek-v4-flash]
      sleep_on_idle:
        known: true
        name: --sleep-on-idle
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: []
      tool_call_parser:
        known: true
        name: --tool-call-parser
        source: /etc/systemd/system/sglang-dsv4-prefill.service
        values: [deepseekv4]
    keys_in_argv: []
    manager_variables: [LANG, PATH]
    newer_files: []
    rules:
      booleans: ['true', '1', 'yes', y, 'false', '0', 'no', n]
      overrides: []
      read_directly: []
      removed: {SGLANG_OLD_SCHEDULER: pass --schedule-policy}
      renamed: {SGLANG_NSA_FUSE_TOPK: SGLANG_DSA_FUSE_TOPK}
      types: {SGLANG_CUDA_COREDUMP: EnvBool, SGLANG_DEFAULT_THINKING: EnvBool, SGLANG_DISABLED_MODEL_ARCHS: EnvStr, SGLANG_DSA_FUSE_TOPK: EnvBoolWithAlias,
        SGLANG_DSV4_REASONING_EFFORT: EnvStr, SGLANG_HOST_IP: EnvStr, SGLANG_KERNEL_API_LOGLEVEL: EnvInt, SGLANG_LOG_REQUEST_HEADERS: EnvStr,
        SGLANG_PLUGINS: EnvStr, SGLANG_REQ_WAITING_TIMEOUT: EnvFloat, SGLANG_USE_CPU_ENGINE: EnvBool}
    surroundings:
      before_start: []
      directives: {}
      exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS, SGLANG_DISABLED_MODEL_ARCHS,
        SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
      folder: /
      folder_holds_sglang: false
      folder_names: [/, /]
      prefix: []
      uncarried: []
    wrapped: true
    wrapper_variables: {}
  loaded_model: /srv/models/dsv4-lab
  location:
    copy_digest: null
    installed: /opt/sglang/0.5.13.post1/lib/python3.11/site-packages/sglang-0.5.13.post1.dist-info
    package: /opt/sglang/0.5.13.post1/lib/python3.11/site-packages/sglang
    plugins: {}
  model:
    architectures: [LlamaForCausalLM]
    digests: {config.json: e40950728bd63f67aa93b6a741271b22d08c858e92d9cc4d3ecabc00e31a925b, encoding/encoding_dsv4.py: 341b03fc26693a3098ba74ba4df51b1cafaf65f04a1f021706e1a12c39c96341,
      tokenizer.json: 8f9f37ca37fdc4f5fd36d5cf4d3b0e8392edb4e894fd10cc0d70b4957c8633cf}
    folder: /srv/models/dsv4-lab
    sampling: {}
  others: []
  patches: []
  process: {age: 60.0, deployment: null, has_unit: true, log_command: null, other_unit: null, owns_port: true, pid: 100, python: /opt/sglang/0.5.13.post1/bin/python,
    rank: 0, release: null, started: 1800000000.0, user: sglang}
  rivals: []
  sinks:
    admin_calls: {}
    harm: null
    keys_in: []
    marker:
      logged_in: []
      text_in: []
    marker_problem: null
    residue: []
    runtime: {}
    saw_startup: true
  state: {active: active, cgroup: /system.slice/sglang-dsv4-prefill.service, enabled: true, invocation: invocation, main_pid: 100,
    restarts: 0, sub: running}
  unit:
    drop_ins: []
    env:
      GLOO_SOCKET_IFNAME: {source: /etc/default/sglang, value: lo}
      HF_HUB_OFFLINE: {source: /etc/default/sglang, value: '1'}
      MC_TCP_BIND_ADDRESS: {source: /etc/default/sglang, value: <address>}
      MOONCAKE_PROTOCOL: {source: /etc/default/sglang, value: tcp}
      OMP_NUM_THREADS: {source: /etc/default/sglang, value: '1'}
      SGLANG_DISABLED_MODEL_ARCHS: {source: /etc/default/sglang, value: ''}
      SGLANG_HOST_IP: {source: /etc/default/sglang, value: <address>}
      SGLANG_USE_CPU_ENGINE: {source: /etc/default/sglang, value: '1'}
      TORCHDYNAMO_DISABLE: {source: /etc/default/sglang, value: '1'}
    missing_env_files: []
    path: /etc/systemd/system/sglang-dsv4-prefill.service
    service:
      ExecStart: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: '<secret:000000000000>'}
      Restart: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: always}
      TimeoutStopSec: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: '20'}
      User: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: sglang}
    sha256: digest
clean_router:
  active: active
  env: {}
  flags:
    --decode: ['http://decode37:30000']
    --host: [router1]
    --pd-disaggregation: []
    --policy: [round_robin]
    --port: ['8000']
    --prefill: ['http://prefill37:30000', '8998']
    --prometheus-host: [127.0.0.1]
    --worker-startup-check-interval: ['1']
  held: []
  is_foreign: false
  is_provisioned: false
  key_in_unit: false
  members:
    http://decode10:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode11:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode12:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode13:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode14:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode15:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode16:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode17:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode18:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode19:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode1:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode20:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode21:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode22:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode23:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode24:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode25:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode26:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode27:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode28:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode29:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode2:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode30:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode31:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode32:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode33:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode34:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode35:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode36:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode37:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode3:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode4:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode5:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode6:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode7:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode8:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://decode9:30000: {bootstrap_port: null, healthy: true, role: decode}
    http://prefill10:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill11:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill12:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill13:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill14:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill15:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill16:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill17:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill18:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill19:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill1:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill20:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill21:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill22:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill23:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill24:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill25:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill26:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill27:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill28:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill29:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill2:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill30:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill31:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill32:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill33:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill34:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill35:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill36:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill37:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill3:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill4:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill5:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill6:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill7:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill8:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
    http://prefill9:30000: {bootstrap_port: 8998, healthy: true, role: prefill}
  problem: null
  python: /opt/sglang/router/bin/python
  starts_with: ['http://prefill1:30000', 'http://prefill2:30000', 'http://prefill3:30000', 'http://prefill4:30000', 'http://prefill5:30000',
    'http://prefill6:30000', 'http://prefill7:30000', 'http://prefill8:30000', 'http://prefill9:30000', 'http://prefill10:30000',
    'http://prefill11:30000', 'http://prefill12:30000', 'http://prefill13:30000', 'http://prefill14:30000', 'http://prefill15:30000',
    'http://prefill16:30000', 'http://prefill17:30000', 'http://prefill18:30000', 'http://prefill19:30000', 'http://prefill20:30000',
    'http://prefill21:30000', 'http://prefill22:30000', 'http://prefill23:30000', 'http://prefill24:30000', 'http://prefill25:30000',
    'http://prefill26:30000', 'http://prefill27:30000', 'http://prefill28:30000', 'http://prefill29:30000', 'http://prefill30:30000',
    'http://prefill31:30000', 'http://prefill32:30000', 'http://prefill33:30000', 'http://prefill34:30000', 'http://prefill35:30000',
    'http://prefill36:30000', 'http://prefill37:30000', 'http://decode1:30000', 'http://decode2:30000', 'http://decode3:30000',
    'http://decode4:30000', 'http://decode5:30000', 'http://decode6:30000', 'http://decode7:30000', 'http://decode8:30000',
    'http://decode9:30000', 'http://decode10:30000', 'http://decode11:30000', 'http://decode12:30000', 'http://decode13:30000',
    'http://decode14:30000', 'http://decode15:30000', 'http://decode16:30000', 'http://decode17:30000', 'http://decode18:30000',
    'http://decode19:30000', 'http://decode20:30000', 'http://decode21:30000', 'http://decode22:30000', 'http://decode23:30000',
    'http://decode24:30000', 'http://decode25:30000', 'http://decode26:30000', 'http://decode27:30000', 'http://decode28:30000',
    'http://decode29:30000', 'http://decode30:30000', 'http://decode31:30000', 'http://decode32:30000', 'http://decode33:30000',
    'http://decode34:30000', 'http://decode35:30000', 'http://decode36:30000', 'http://decode37:30000']
  unread: []
drifted_router:
  members: {'http://decode21:30000': <absent>}
rows:
  a variable that only the start uses:
    launch:
      disk_flags: null
      env: {SGLANG_EXTRA: ''}
      expanded: [SGLANG_EXTRA]
      rules:
        read_directly: [SGLANG_NSA_FUSE_TOPK]
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS, SGLANG_DISABLED_MODEL_ARCHS,
          SGLANG_EXTRA, SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
    unit:
      env:
        SGLANG_EXTRA: {source: /etc/default/sglang, value: ''}
  abbreviated flag:
    effective: {mem_fraction_static: 0.5}
    launch:
      disk_flags:
        mem_fraction_static:
          known: true
          name: --mem-fraction-static
          source: /etc/systemd/system/sglang-dsv4-prefill.service
          values: ['0.5']
      flags:
        mem_fraction_static:
          known: true
          name: --mem-fraction-static
          source: /etc/systemd/system/sglang-dsv4-prefill.service
          values: ['0.5']
  another boot target:
    closure:
      differences:
      - after: basic.target
        before: multi-user.target
        change: changed
        count: 1
        files: []
        kind: host
        source: ''
        subject: the target that it boots into
      is_recorded: true
      was_enabled: true
  another encoder:
    model:
      digests: {encoding/encoding_dsv4.py: a5a72c172fd0692dc379823d7b836dafc862356a63ff875de63dc388991bfe96}
  another user:
    launch:
      env: {HOME: /root, LOGNAME: root, SHELL: /bin/bash, USER: root}
    process: {user: root}
    unit:
      drop_ins:
      - keys: [User]
        path: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf
        variables: []
      service:
        User: {source: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf, value: root}
  changed flag:
    effective: {max_running_requests: 2}
    launch:
      disk_flags:
        max_running_requests:
          values: ['2']
      flags:
        max_running_requests:
          values: ['2']
  changed variable:
    launch:
      env: {OMP_NUM_THREADS: '9'}
    unit:
      env:
        OMP_NUM_THREADS: {value: '9'}
  chat template:
    closure:
      differences:
      - after: null
        before: null
        change: added
        count: 1
        files: []
        kind: model
        source: ''
        subject: /srv/models/dsv4-lab/chat_template.jinja
      is_recorded: true
      was_enabled: true
  closed weights:
    closure:
      differences:
      - after: null
        before: null
        change: closed
        count: 1
        files: []
        kind: model
        source: /srv/models/dsv4-lab
        subject: /srv/models/dsv4-lab/model.safetensors
  crash loop:
    closure: {packages: null}
    code: null
    effective: null
    unread: {process: the unit sglang-dsv4-prefill is activating and runs no SGLang server}
    launch: null
    loaded_model: null
    location: null
    model: null
    process: null
    sinks: null
    state: {active: activating, cgroup: '', main_pid: 0, sub: auto-restart}
    unit:
      drop_ins:
      - keys: [RestartSec]
        path: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf
        variables: []
      service:
        RestartSec: {source: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf, value: 1h}
  deleted file:
    code:
      differences:
      - kind: missing
        origin: ''
        patches: []
        path: sglang/srt/entrypoints/engine.py
      own_files: {sglang/srt/entrypoints/engine.py: null}
  dependency beside its lock:
    closure:
      packages:
        versions: {numpy: 1.26.4}
  disabled unit:
    boot: {is_enabled: false}
    closure: {is_recorded: true, was_enabled: true}
    state: {enabled: false}
  disabled unit, with no record:
    boot: {is_enabled: false}
    state: {enabled: false}
  dumps left behind:
    sinks:
      residue:
      - {bytes: 21, count: 1, kind: dump file, newest: 1800000010.0, oldest: 1800000010.0, place: /tmp/d}
      runtime: {dump_requests_folder: ''}
  edit that keeps size and mtime:
    cache: kernels-0b3c0f27364b
    closure:
      is_recorded: true
      packages:
        of_the_release: [sglang]
      was_enabled: true
    code:
      differences:
      - kind: modified
        origin: ''
        patches: [rounding]
        path: sglang/srt/kernel.py
      expected_package: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang
      own_files: {sglang/srt/kernel.py: 4229e00c50fc18d3b2563136d3b35c1720b7603ef27d78258b724f51f07c954f}
    launch:
      env: {DSV4OPS_DEPLOYMENT: bbbbbbbbbbbb, DSV4OPS_RELEASE: aaaaaaaaaaaa, FLASHINFER_WORKSPACE_BASE: /opt/dsv4ops/cache/kernels-0b3c0f27364b/flashinfer-base,
        PATH: '/opt/sglang/0.5.13.post1/bin:/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
        PWD: <absent>, PYTHONPATH: /opt/dsv4ops/releases/aaaaaaaaaaaa, SGLANG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/general,
        SGLANG_DG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/deep-gemm, SGLANG_JIT_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/jit,
        SHLVL: <absent>, TILELANG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tilelang-cache, TORCHINDUCTOR_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/inductor,
        TRITON_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/triton-cache, TVM_FFI_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tvm-ffi,
        _: <absent>}
      rules:
        read_directly: [SGLANG_NSA_FUSE_TOPK]
      surroundings:
        exported: []
        folder: /opt/dsv4ops/cache/kernels-0b3c0f27364b
        folder_names: [/opt/dsv4ops/cache/kernels-0b3c0f27364b]
      wrapped: false
    location: {installed: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang-0.5.13.post1.dist-info, package: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang}
    patches:
    - env: {}
      name: rounding
    process: {deployment: bbbbbbbbbbbb, release: aaaaaaaaaaaa}
    unit:
      env:
        DSV4OPS_DEPLOYMENT: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: bbbbbbbbbbbb}
        DSV4OPS_RELEASE: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: aaaaaaaaaaaa}
        FLASHINFER_WORKSPACE_BASE: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/flashinfer-base}
        GLOO_SOCKET_IFNAME: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env}
        HF_HUB_OFFLINE: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env}
        MC_TCP_BIND_ADDRESS: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env}
        MOONCAKE_PROTOCOL: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env}
        OMP_NUM_THREADS: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env}
        PATH: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: '/opt/sglang/0.5.13.post1/bin:/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'}
        PYTHONPATH: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/releases/aaaaaaaaaaaa}
        SGLANG_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/general}
        SGLANG_DG_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/deep-gemm}
        SGLANG_DISABLED_MODEL_ARCHS: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env}
        SGLANG_HOST_IP: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env}
        SGLANG_JIT_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/jit}
        SGLANG_USE_CPU_ENGINE: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env}
        TILELANG_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tilelang-cache}
        TORCHDYNAMO_DISABLE: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env}
        TORCHINDUCTOR_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/inductor}
        TRITON_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/triton-cache}
        TVM_FFI_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-decode/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tvm-ffi}
      service:
        ExecStartPre: {source: /etc/systemd/system/sglang-dsv4-decode.service, value: '<secret:000000000000>'}
        KillMode: {source: /etc/systemd/system/sglang-dsv4-decode.service, value: mixed}
        LimitMEMLOCK: {source: /etc/systemd/system/sglang-dsv4-decode.service, value: infinity}
        LimitNOFILE: {source: /etc/systemd/system/sglang-dsv4-decode.service, value: '1048576'}
        RestartSec: {source: /etc/systemd/system/sglang-dsv4-decode.service, value: '2'}
        TimeoutStopSec: {value: '120'}
        WorkingDirectory: {source: /etc/systemd/system/sglang-dsv4-decode.service, value: -/opt/dsv4ops/cache/kernels-0b3c0f27364b}
  edit undone after the start:
    code:
      newer_than_process: [sglang/srt/kernel.py]
  edited bytecode:
    cache: kernels-0b3c0f27364b
    closure:
      differences:
      - after: null
        before: null
        change: miscompiled
        count: 1
        files: []
        kind: bytecode
        source: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang/srt/kernel.py
        subject: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang/srt/__pycache__/kernel.cpython-311.pyc
      is_recorded: true
      packages:
        of_the_release: [sglang]
      was_enabled: true
    code: {expected_package: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang}
    launch:
      disk_flags:
        disaggregation_bootstrap_port:
          known: true
          name: --disaggregation-bootstrap-port
          source: /etc/systemd/system/sglang-dsv4-prefill.service
          values: ['8998']
      env: {DSV4OPS_DEPLOYMENT: bbbbbbbbbbbb, DSV4OPS_RELEASE: aaaaaaaaaaaa, FLASHINFER_WORKSPACE_BASE: /opt/dsv4ops/cache/kernels-0b3c0f27364b/flashinfer-base,
        PATH: '/opt/sglang/0.5.13.post1/bin:/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
        PWD: <absent>, PYTHONPATH: /opt/dsv4ops/releases/aaaaaaaaaaaa, SGLANG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/general,
        SGLANG_DG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/deep-gemm, SGLANG_JIT_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/jit,
        SHLVL: <absent>, TILELANG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tilelang-cache, TORCHINDUCTOR_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/inductor,
        TRITON_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/triton-cache, TVM_FFI_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tvm-ffi,
        _: <absent>}
      flags:
        disaggregation_bootstrap_port:
          known: true
          name: --disaggregation-bootstrap-port
          source: /etc/systemd/system/sglang-dsv4-prefill.service
          values: ['8998']
      rules:
        read_directly: [SGLANG_NSA_FUSE_TOPK]
      surroundings:
        exported: []
        folder: /opt/dsv4ops/cache/kernels-0b3c0f27364b
        folder_names: [/opt/dsv4ops/cache/kernels-0b3c0f27364b]
      wrapped: false
    location: {installed: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang-0.5.13.post1.dist-info, package: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang}
    patches:
    - env: {}
      name: rounding
    process: {deployment: bbbbbbbbbbbb, release: aaaaaaaaaaaa}
    unit:
      env:
        DSV4OPS_DEPLOYMENT: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: bbbbbbbbbbbb}
        DSV4OPS_RELEASE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: aaaaaaaaaaaa}
        FLASHINFER_WORKSPACE_BASE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/flashinfer-base}
        GLOO_SOCKET_IFNAME: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        HF_HUB_OFFLINE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        MC_TCP_BIND_ADDRESS: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        MOONCAKE_PROTOCOL: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        OMP_NUM_THREADS: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        PATH: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: '/opt/sglang/0.5.13.post1/bin:/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'}
        PYTHONPATH: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/releases/aaaaaaaaaaaa}
        SGLANG_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/general}
        SGLANG_DG_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/deep-gemm}
        SGLANG_DISABLED_MODEL_ARCHS: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        SGLANG_HOST_IP: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        SGLANG_JIT_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/jit}
        SGLANG_USE_CPU_ENGINE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        TILELANG_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tilelang-cache}
        TORCHDYNAMO_DISABLE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        TORCHINDUCTOR_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/inductor}
        TRITON_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/triton-cache}
        TVM_FFI_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tvm-ffi}
      service:
        ExecStartPre: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: '<secret:000000000000>'}
        KillMode: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: mixed}
        LimitMEMLOCK: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: infinity}
        LimitNOFILE: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: '1048576'}
        RestartSec: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: '2'}
        TimeoutStopSec: {value: '120'}
        WorkingDirectory: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: -/opt/dsv4ops/cache/kernels-0b3c0f27364b}
  edited dependency:
    closure:
      differences:
      - after: null
        before: null
        change: changed
        count: 1
        files: []
        kind: runtime
        source: ''
        subject: /opt/sglang/0.5.13.post1/lib/python3.11/site-packages/yaml/loader.py
      is_recorded: true
      was_enabled: true
  edited install:
    code:
      differences:
      - kind: modified
        origin: ''
        patches: []
        path: sglang/srt/kernel.py
      own_files: {sglang/srt/kernel.py: a04b362fb7096390b855bdb77cab55338eab195ae9921c430669579173557ea8}
  end of sequence:
    closure:
      differences:
      - after: null
        before: null
        change: added
        count: 1
        files: []
        kind: model
        source: ''
        subject: /srv/models/dsv4-lab/generation_config.json
      is_recorded: true
      was_enabled: true
  extra file:
    cache: kernels-0b3c0f27364b
    closure:
      is_recorded: true
      packages:
        of_the_release: [sglang]
      was_enabled: true
    code:
      differences:
      - kind: extra
        origin: ''
        patches: []
        path: sitecustomize.py
      expected_package: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang
      own_files: {sitecustomize.py: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855}
    launch:
      disk_flags:
        disaggregation_bootstrap_port:
          known: true
          name: --disaggregation-bootstrap-port
          source: /etc/systemd/system/sglang-dsv4-prefill.service
          values: ['8998']
      env: {DSV4OPS_DEPLOYMENT: bbbbbbbbbbbb, DSV4OPS_RELEASE: aaaaaaaaaaaa, FLASHINFER_WORKSPACE_BASE: /opt/dsv4ops/cache/kernels-0b3c0f27364b/flashinfer-base,
        PATH: '/opt/sglang/0.5.13.post1/bin:/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
        PWD: <absent>, PYTHONPATH: /opt/dsv4ops/releases/aaaaaaaaaaaa, SGLANG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/general,
        SGLANG_DG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/deep-gemm, SGLANG_JIT_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/jit,
        SHLVL: <absent>, TILELANG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tilelang-cache, TORCHINDUCTOR_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/inductor,
        TRITON_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/triton-cache, TVM_FFI_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tvm-ffi,
        _: <absent>}
      flags:
        disaggregation_bootstrap_port:
          known: true
          name: --disaggregation-bootstrap-port
          source: /etc/systemd/system/sglang-dsv4-prefill.service
          values: ['8998']
      rules:
        read_directly: [SGLANG_NSA_FUSE_TOPK]
      surroundings:
        exported: []
        folder: /opt/dsv4ops/cache/kernels-0b3c0f27364b
        folder_names: [/opt/dsv4ops/cache/kernels-0b3c0f27364b]
      wrapped: false
    location: {installed: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang-0.5.13.post1.dist-info, package: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang}
    patches:
    - env: {}
      name: rounding
    process: {deployment: bbbbbbbbbbbb, release: aaaaaaaaaaaa}
    unit:
      env:
        DSV4OPS_DEPLOYMENT: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: bbbbbbbbbbbb}
        DSV4OPS_RELEASE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: aaaaaaaaaaaa}
        FLASHINFER_WORKSPACE_BASE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/flashinfer-base}
        GLOO_SOCKET_IFNAME: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        HF_HUB_OFFLINE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        MC_TCP_BIND_ADDRESS: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        MOONCAKE_PROTOCOL: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        OMP_NUM_THREADS: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        PATH: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: '/opt/sglang/0.5.13.post1/bin:/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'}
        PYTHONPATH: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/releases/aaaaaaaaaaaa}
        SGLANG_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/general}
        SGLANG_DG_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/deep-gemm}
        SGLANG_DISABLED_MODEL_ARCHS: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        SGLANG_HOST_IP: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        SGLANG_JIT_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/jit}
        SGLANG_USE_CPU_ENGINE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        TILELANG_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tilelang-cache}
        TORCHDYNAMO_DISABLE: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env}
        TORCHINDUCTOR_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/inductor}
        TRITON_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/triton-cache}
        TVM_FFI_CACHE_DIR: {source: /opt/dsv4ops/workers/sglang-dsv4-prefill/deployments/bbbbbbbbbbbb/env, value: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tvm-ffi}
      service:
        ExecStartPre: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: '<secret:000000000000>'}
        KillMode: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: mixed}
        LimitMEMLOCK: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: infinity}
        LimitNOFILE: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: '1048576'}
        RestartSec: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: '2'}
        TimeoutStopSec: {value: '120'}
        WorkingDirectory: {source: /etc/systemd/system/sglang-dsv4-prefill.service, value: -/opt/dsv4ops/cache/kernels-0b3c0f27364b}
  failing command before the start:
    boot:
      obstacles: {/bin/false: its ExecStartPre= always fails}
    closure:
      differences:
      - after: /bin/false
        before: null
        change: added
        count: 1
        files: []
        kind: unit
        source: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf
        subject: ExecStartPre=
      is_recorded: true
      was_enabled: true
    unit:
      drop_ins:
      - keys: [ExecStartPre]
        path: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf
        variables: []
      service:
        ExecStartPre: {source: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf, value: '<secret:000000000000>'}
  flag in a config file:
    effective: {config: /etc/c.yaml, weight_version: x}
    launch:
      disk_flags:
        config:
          known: true
          name: --config
          source: /etc/systemd/system/sglang-dsv4-decode.service
          values: [/etc/c.yaml]
        weight_version:
          known: true
          name: --weight-version
          source: /etc/c.yaml
          values: [x]
      flags:
        config:
          known: true
          name: --config
          source: /etc/systemd/system/sglang-dsv4-decode.service
          values: [/etc/c.yaml]
        weight_version:
          known: true
          name: --weight-version
          source: /etc/c.yaml
          values: [x]
  flag on disk only:
    launch:
      disk_flags:
        log_level:
          known: true
          name: --log-level
          source: /etc/systemd/system/sglang-dsv4-decode.service
          values: [debug]
  full shared memory:
    boot:
      obstacles: {/dev/shm: /dev/shm has only 1 MiB free}
  job that stops it:
    closure:
      differences:
      - after: there
        before: null
        change: added
        count: 1
        files: []
        kind: host
        source: /etc/crontab
        subject: a job that stops or restarts it
      is_recorded: true
      was_enabled: true
  journal rotated away:
    sinks: {saw_startup: false}
  key on the command line:
    effective: {api_key: '<secret:000000000000>'}
    launch:
      disk_flags:
        api_key:
          known: true
          name: --api-key
          source: /etc/systemd/system/sglang-dsv4-prefill.service
          values: ['<secret:000000000000>']
      flags:
        api_key:
          known: true
          name: --api-key
          source: /etc/systemd/system/sglang-dsv4-prefill.service
          values: ['<secret:000000000000>']
      keys_in_argv: [--api-key]
    sinks:
      keys_in: [the journal]
  masked unit:
    boot: {is_enabled: false, is_masked: true}
    cache: kernels-0b3c0f27364b
    closure:
      is_recorded: true
      packages:
        of_the_release: [sglang]
      was_enabled: true
    code: {expected_package: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang}
    launch:
      disk_flags: null
      env: {DSV4OPS_DEPLOYMENT: bbbbbbbbbbbb, DSV4OPS_RELEASE: aaaaaaaaaaaa, FLASHINFER_WORKSPACE_BASE: /opt/dsv4ops/cache/kernels-0b3c0f27364b/flashinfer-base,
        PATH: '/opt/sglang/0.5.13.post1/bin:/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
        PWD: <absent>, PYTHONPATH: /opt/dsv4ops/releases/aaaaaaaaaaaa, SGLANG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/general,
        SGLANG_DG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/deep-gemm, SGLANG_JIT_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/jit,
        SHLVL: <absent>, TILELANG_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tilelang-cache, TORCHINDUCTOR_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/inductor,
        TRITON_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/triton-cache, TVM_FFI_CACHE_DIR: /opt/dsv4ops/cache/kernels-0b3c0f27364b/tvm-ffi,
        _: <absent>}
      flags:
        attention_backend: {source: ''}
        device: {source: ''}
        disable_overlap_schedule: {source: ''}
        disaggregation_mode: {source: ''}
        disaggregation_transfer_backend: {source: ''}
        enable_metrics: {source: ''}
        grammar_backend: {source: ''}
        host: {source: ''}
        max_running_requests: {source: ''}
        max_total_tokens: {source: ''}
        model_path: {source: ''}
        port: {source: ''}
        reasoning_parser: {source: ''}
        sampling_backend: {source: ''}
        served_model_name: {source: ''}
        sleep_on_idle: {source: ''}
        tool_call_parser: {source: ''}
      rules:
        read_directly: [SGLANG_NSA_FUSE_TOPK]
      surroundings:
        exported: []
        folder: /opt/dsv4ops/cache/kernels-0b3c0f27364b
        folder_names: [/opt/dsv4ops/cache/kernels-0b3c0f27364b, /opt/dsv4ops/cache/kernels-0b3c0f27364b]
    location: {installed: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang-0.5.13.post1.dist-info, package: /opt/dsv4ops/releases/aaaaaaaaaaaa/sglang}
    patches:
    - env: {}
      name: rounding
    process: {deployment: bbbbbbbbbbbb, release: aaaaaaaaaaaa}
    state: {enabled: false}
    unit: null
  memory limit:
    closure:
      differences:
      - after: 1G
        before: null
        change: added
        count: 1
        files: []
        kind: unit
        source: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf
        subject: MemoryMax=
      is_recorded: true
      was_enabled: true
    unit:
      drop_ins:
      - keys: [MemoryMax]
        path: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf
        variables: []
      service:
        MemoryMax: {source: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf, value: 1G}
  metrics export:
    effective: {export_metrics_to_file: true}
    launch:
      disk_flags:
        export_metrics_to_file:
          known: true
          name: --export-metrics-to-file
          source: /etc/systemd/system/sglang-dsv4-decode.service
          values: []
      flags:
        export_metrics_to_file:
          known: true
          name: --export-metrics-to-file
          source: /etc/systemd/system/sglang-dsv4-decode.service
          values: []
  missing flag:
    effective: {sleep_on_idle: false}
    launch:
      disk_flags: {sleep_on_idle: <absent>}
      flags: {sleep_on_idle: <absent>}
  missing variable:
    launch:
      env: {OMP_NUM_THREADS: <absent>}
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, SGLANG_DISABLED_MODEL_ARCHS,
          SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
    unit:
      env: {OMP_NUM_THREADS: <absent>}
  missing working folder:
    boot:
      obstacles: {/srv/w: the working folder /srv/w is gone}
    launch:
      env: {PWD: /srv/w}
      surroundings:
        folder: /srv/w (deleted)
        folder_names: [/srv/w (deleted)]
    unit:
      drop_ins:
      - keys: [WorkingDirectory]
        path: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf
        variables: []
      service:
        WorkingDirectory: {source: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf, value: /srv/w}
  misspelled variable:
    launch:
      env: {SGLANG_DEFAULT_THINKNG: '1'}
      rules:
        read_directly: [SGLANG_NSA_FUSE_TOPK]
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS, SGLANG_DEFAULT_THINKNG,
          SGLANG_DISABLED_MODEL_ARCHS, SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
    unit:
      env:
        SGLANG_DEFAULT_THINKNG: {source: /etc/default/sglang, value: '1'}
  model loaded at run time:
    loaded_model: /srv/models/other
    sinks:
      admin_calls: {/update_weights_from_disk: 1}
  mount over the model:
    closure:
      differences:
      - after: tmpfs tmpfs, with the options <secret:000000000000>
        before: null
        change: added
        count: 1
        files: []
        kind: host
        source: /etc/fstab
        subject: the mount at /srv/models
      is_recorded: true
      was_enabled: true
  new package:
    closure:
      differences:
      - after: '1.0'
        before: null
        change: added
        count: 1
        files: []
        kind: package
        source: /opt/sglang/0.5.13.post1/lib/python3.11/site-packages
        subject: spy
      is_recorded: true
      packages:
        versions: {spy: '1.0'}
      was_enabled: true
  no drift, after a day:
    closure: {is_recorded: true, was_enabled: true}
    code:
      differences:
      - kind: extra
        origin: ''
        patches: []
        path: sglang/srt/kernel.py~
  no drift, with a GPU:
    gpus:
    - {compute_cap: '10.0', driver: 580.65.06, name: NVIDIA B200}
  no restart:
    closure:
      differences:
      - after: 'no'
        before: null
        change: added
        count: 1
        files: []
        kind: unit
        source: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf
        subject: Restart=
      is_recorded: true
      was_enabled: true
    unit:
      drop_ins:
      - keys: [Restart]
        path: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf
        variables: []
      service:
        Restart: {source: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf, value: 'no'}
  out of the router: {}
  overridden variable:
    launch:
      env: {CUDA_DEVICE_MAX_CONNECTIONS: '1'}
      rules:
        overrides:
        - name: CUDA_DEVICE_MAX_CONNECTIONS
          value: '8'
          when: []
      surroundings:
        exported: [CUDA_DEVICE_MAX_CONNECTIONS, GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL,
          OMP_NUM_THREADS, SGLANG_DISABLED_MODEL_ARCHS, SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
    unit:
      env:
        CUDA_DEVICE_MAX_CONNECTIONS: {source: /etc/default/sglang, value: '1'}
  page size:
    effective: {page_size: 64}
    launch:
      disk_flags:
        page_size:
          known: true
          name: --page-size
          source: /etc/systemd/system/sglang-dsv4-decode.service
          values: ['64']
      flags:
        page_size:
          known: true
          name: --page-size
          source: /etc/systemd/system/sglang-dsv4-decode.service
          values: ['64']
  path file:
    closure:
      differences:
      - after: null
        before: null
        change: added
        count: 1
        files: []
        kind: hook
        source: ''
        subject: /opt/sglang/0.5.13.post1/lib/python3.11/site-packages/debug.pth
      is_recorded: true
      was_enabled: true
  plugin:
    closure:
      packages:
        versions: {spy: '1'}
    location:
      plugins: {hook: spy}
  preload:
    closure:
      differences:
      - after: null
        before: null
        change: added
        count: 1
        files: []
        kind: hook
        source: ''
        subject: /etc/ld.so.preload
      is_recorded: true
      was_enabled: true
  prompts left in the journal:
    sinks:
      residue:
      - {bytes: 120, count: 1, kind: request log, newest: 1800000010.0, oldest: 1800000010.0, place: the journal}
      runtime: {log_requests: 'False'}
  removed variable:
    launch:
      env: {SGLANG_OLD_SCHEDULER: '1'}
      rules:
        read_directly: [SGLANG_NSA_FUSE_TOPK]
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS, SGLANG_DISABLED_MODEL_ARCHS,
          SGLANG_HOST_IP, SGLANG_OLD_SCHEDULER, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
    unit:
      env:
        SGLANG_OLD_SCHEDULER: {source: /etc/default/sglang, value: '1'}
  renamed variable:
    launch:
      env: {SGLANG_NSA_FUSE_TOPK: '1'}
      rules:
        read_directly: [SGLANG_NSA_FUSE_TOPK]
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS, SGLANG_DISABLED_MODEL_ARCHS,
          SGLANG_HOST_IP, SGLANG_NSA_FUSE_TOPK, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
    unit:
      env:
        SGLANG_NSA_FUSE_TOPK: {source: /etc/default/sglang, value: '1'}
  reniced:
    closure:
      differences:
      - after: '7'
        before: '0'
        change: changed
        count: 1
        files: []
        kind: process
        source: ''
        subject: its niceness
      is_recorded: true
      was_enabled: true
  request dump:
    sinks:
      runtime: {dump_requests_folder: /tmp/d}
  request log:
    effective: {log_requests: true}
    launch:
      disk_flags:
        log_requests:
          known: true
          name: --log-requests
          source: /etc/systemd/system/sglang-dsv4-decode.service
          values: []
      flags:
        log_requests:
          known: true
          name: --log-requests
          source: /etc/systemd/system/sglang-dsv4-decode.service
          values: []
    sinks:
      marker:
        logged_in: [the journal]
        text_in: [the journal]
      residue:
      - {bytes: 120, count: 1, kind: request log, newest: 1800000010.0, oldest: 1800000010.0, place: the journal}
  request log in a file:
    launch:
      env: {JOURNAL_STREAM: <absent>}
    sinks:
      marker:
        logged_in: [/var/log/w.log]
        text_in: [/var/log/w.log]
      runtime: {log_requests: 'True'}
    unit:
      drop_ins:
      - keys: [StandardOutput]
        path: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf
        variables: []
      service:
        StandardOutput: {source: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf, value: 'append:/var/log/w.log'}
  request log, at run time:
    sinks:
      marker:
        logged_in: [the journal]
        text_in: [the journal]
      runtime: {log_requests: 'True'}
  second server:
    others:
    - {logs_requests: true, owner: trial, pid: 100, port: 31000, started: 1800000000.0}
  secret variable:
    launch:
      env: {HF_TOKEN: '<secret:000000000000>'}
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, HF_TOKEN, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS,
          SGLANG_DISABLED_MODEL_ARCHS, SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
    unit:
      env:
        HF_TOKEN: {source: /etc/default/sglang, value: '<secret:000000000000>'}
  shadowing copy:
    launch:
      env: {PWD: /srv}
      surroundings:
        folder: /srv
        folder_holds_sglang: true
        folder_names: [/srv, /srv]
    location: {copy_digest: 9f865c798456655a69c066b5258371a8e2c4a28054df6821cee951ea3926c2e3, package: /srv/sglang}
    unit:
      drop_ins:
      - keys: [WorkingDirectory]
        path: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf
        variables: []
      service:
        WorkingDirectory: {source: /etc/systemd/system/sglang-dsv4-decode.service.d/debug.conf, value: /srv}
  sitecustomize:
    closure:
      differences:
      - after: null
        before: null
        change: added
        count: 1
        files: []
        kind: hook
        source: ''
        subject: /opt/sglang/0.5.13.post1/lib/python3.11/site-packages/sitecustomize.py
      is_recorded: true
      was_enabled: true
  slowed at run time:
    sinks:
      admin_calls: {/slow_down: 1}
  stopped worker:
    closure: {packages: null}
    code: null
    effective: null
    unread: {process: the unit sglang-dsv4-decode is inactive and runs no SGLang server}
    launch: null
    loaded_model: null
    location: null
    model: null
    process: null
    sinks: null
    state: {active: inactive, cgroup: '', main_pid: 0, sub: dead}
  systemd's defaults:
    closure:
      differences:
      - after: 1M
        before: null
        change: added
        count: 1
        files: []
        kind: host
        source: /etc/systemd/system.conf
        subject: systemd's DefaultLimitSTACK=
      is_recorded: true
      was_enabled: true
  temperature in the model:
    model:
      sampling: {temperature: 0.2}
  truncated weights:
    closure:
      differences:
      - after: null
        before: null
        change: truncated
        count: 1
        files: []
        kind: model
        source: /srv/models/dsv4-lab
        subject: /srv/models/dsv4-lab/model.safetensors
      is_recorded: true
      was_enabled: true
  unreadable value:
    launch:
      env: {SGLANG_DEFAULT_THINKING: 'on'}
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS, SGLANG_DEFAULT_THINKING,
          SGLANG_DISABLED_MODEL_ARCHS, SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
    unit:
      env:
        SGLANG_DEFAULT_THINKING: {source: /etc/default/sglang, value: 'on'}
  variable for the next start:
    launch:
      manager_variables: [LANG, PATH, LATER]
  variable from a wrapper:
    launch:
      env: {STRAY: '1'}
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS, SGLANG_DISABLED_MODEL_ARCHS,
          SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, STRAY, TORCHDYNAMO_DISABLE]
      wrapper_variables: {STRAY: /etc/start.sh}
  variable from systemd:
    launch:
      env: {STRAY: '1'}
      manager_variables: [LANG, PATH, STRAY]
  variable in a drop-in:
    launch:
      env: {STRAY: '1'}
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS, SGLANG_DISABLED_MODEL_ARCHS,
          SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, STRAY, TORCHDYNAMO_DISABLE]
    unit:
      drop_ins:
      - keys: [Environment]
        path: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf
        variables: [STRAY]
      env:
        STRAY: {source: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf, value: '1'}
  variable in an env file:
    launch:
      env: {NCCL_DEBUG: INFO}
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, NCCL_DEBUG, OMP_NUM_THREADS,
          SGLANG_DISABLED_MODEL_ARCHS, SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, TORCHDYNAMO_DISABLE]
    unit:
      env:
        NCCL_DEBUG: {source: /etc/default/sglang, value: INFO}
  variable on disk only:
    launch:
      surroundings:
        exported: [GLOO_SOCKET_IFNAME, HF_HUB_OFFLINE, MC_TCP_BIND_ADDRESS, MOONCAKE_PROTOCOL, OMP_NUM_THREADS, SGLANG_DISABLED_MODEL_ARCHS,
          SGLANG_HOST_IP, SGLANG_USE_CPU_ENGINE, STRAY, TORCHDYNAMO_DISABLE]
    unit:
      drop_ins:
      - keys: [Environment]
        path: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf
        variables: [STRAY]
      env:
        STRAY: {source: /etc/systemd/system/sglang-dsv4-prefill.service.d/debug.conf, value: '1'}
  variable only in the process:
    launch:
      env: {STRAY: '1'}
  wrong GPU:
    gpus:
    - {compute_cap: '10.0', driver: 580.65.06, name: NVIDIA GB200}
variables:
  dsv4_decode_flags: '{{ (lab_bases[dsv4_stack] | default(lab_bases.values() | first)).decode_flags }}'
  dsv4_env: {GLOO_SOCKET_IFNAME: lo, HF_HUB_OFFLINE: '1', MC_TCP_BIND_ADDRESS: '{{ ansible_host }}', MOONCAKE_PROTOCOL: tcp,
    OMP_NUM_THREADS: '1', SGLANG_DISABLED_MODEL_ARCHS: '', SGLANG_HOST_IP: '{{ ansible_host }}', SGLANG_USE_CPU_ENGINE: '1',
    TORCHDYNAMO_DISABLE: '1'}
  dsv4_flags: {attention-backend: torch_native, device: cpu, disable-overlap-schedule: true, disaggregation-transfer-backend: mooncake_tcp,
    enable-metrics: true, grammar-backend: none, max-running-requests: 8, max-total-tokens: 8192, reasoning-parser: deepseek-v4,
    sampling-backend: pytorch, sleep-on-idle: true, tool-call-parser: deepseekv4}
  dsv4_latency_max_ratio: 1.75
  dsv4_model_name: deepseek-v4-flash
  dsv4_model_path: /srv/models/dsv4-lab
  dsv4_parity_max_tokens: 600
  dsv4_prefill_pause: 0
  dsv4_python: '{{ (lab_bases[dsv4_stack] | default(lab_bases.values() | first)).python }}'
  dsv4_router_flags: {policy: round_robin, prometheus-host: 127.0.0.1, worker-startup-check-interval: 1}
  dsv4_router_python: /opt/sglang/router/bin/python
  dsv4_runtime_lock: null
  dsv4_soak_seconds: 0
  dsv4_stack: sglang-0.5.13
  dsv4_start_timeout: 60
  lab_bases:
    sglang-0.5.13:
      decode_flags: {}
      python: /opt/sglang/0.5.13.post1/bin/python
