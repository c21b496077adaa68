---
# What `audit --only env,logging` reads on a worker's host, as one shell line for each fact. `$unit` is the worker's
# unit, `$pid` its server's process and `$url` its address. The peers only fetch these; they parse and judge nothing.
reads:
  state: systemctl show -p ActiveState,SubState,NRestarts,MainPID,InvocationID,ControlGroup,UnitFileState $unit
  unit files: systemctl cat $unit
  environment files: cat /etc/default/sglang
  manager's environment: systemctl show-environment
  process: cat /proc/$pid/cmdline /proc/$pid/environ /proc/$pid/status /proc/$pid/net/tcp | tr '\0' '\n'
  open files: ls -l /proc/$pid/fd
  resolved flags: curl -sf --noproxy '*' $url/server_info
  package and plugins: >-
    /opt/sglang/0.5.13.post1/bin/python -c 'import importlib.metadata as m, importlib.util as u;
    print(u.find_spec("sglang").origin, [d.entry_points for d in m.distributions()])'
  known variables and flags: cd /opt/sglang/0.5.13.post1/lib/*/site-packages/sglang/srt && cat environ.py server_args.py entrypoints/engine.py
  logged prompts: journalctl -u $unit -a -o json -g 'obj=|server_args=|Req\(rid=|Hit invalid '
  marker request: >-
    curl -sf --noproxy '*' $url/generate -d '{"text": "marker", "bootstrap_host": "2.2.2.2", "bootstrap_room": 1}'
    && journalctl --sync && journalctl -u $unit -a -o json --since=-2s
  gpus: if command -v nvidia-smi; then nvidia-smi --query-gpu=name,compute_cap,driver_version --format=csv; fi
