"""Each kind of drift: how to plant it on a host, and what an audit must then find there, and nothing else."""

import json
import shlex
from dataclasses import dataclass, field

from orchestrator.lab.serving import MODEL
from tests.fleetkit import KERNEL

PROMPT, KEY, TOKEN = "my-private-diagnosis", "planted-api-key", "hf_plantedTOKEN0123"
CHECKS = ("env", "logging", "code", "fleet")
PRELUDE = """set -e
F=/etc/systemd/system/$U.service; SITE=$(echo /opt/sglang/0.5*/lib/*/site-packages); REL=$(echo /opt/dsv4ops/releases/*)
var() { echo "$1" >> /etc/default/sglang; }
flag() { sed -i "s|--device cpu|--device cpu $1|" $F; }
dropin() { mkdir -p $F.d; printf '[Service]\\n%s\\n' "$1" > $F.d/debug.conf; }
gpu() { printf '#!/bin/sh\\necho "%s"\\n' "$1" > /usr/bin/nvidia-smi; chmod +x /usr/bin/nvidia-smi; }
listens() { (: </dev/tcp/$A/30000) 2>/dev/null; }
restart() { systemctl daemon-reload; systemctl restart $U; for _ in {1..300}; do listens && break; sleep .2; done; }
is_waiting() { systemctl show -p SubState $U | grep -q auto-restart; }
crash() { systemctl daemon-reload; systemctl restart $U; for _ in {1..300}; do is_waiting && break; sleep .2; done; }
POST='import sys, urllib.request as web; web.urlopen(sys.argv[1], sys.argv[2].encode())'
post() { python3 -c "$POST" http://$A:30000$1 "$2"; }
PYTHON=$(echo /opt/sglang/0.5*/bin/python)
server() { pgrep -of "^$PYTHON -m sglang"; }
package() { mkdir $SITE/$1 $SITE/$1-$2.dist-info; touch $SITE/$1/__init__.py $SITE/$1-$2.dist-info/METADATA; }
MISCOMPILE='import importlib.util, marshal, sys
path = importlib.util.cache_from_source(sys.argv[1])
code = compile(open(sys.argv[1]).read() + "EDITED = 1", sys.argv[1], "exec")
data = open(path, "rb").read()[:16] + marshal.dumps(code)
open(path, "wb").write(data)'
miscompile() { $PYTHON -B -c "$MISCOMPILE" $1; }
second() {
  systemd-run -q --unit=trial $PYTHON -m sglang.launch_server --model-path /m --host $A --port 31000 $1
  for _ in {1..300}; do (: </dev/tcp/$A/31000) 2>/dev/null && break; sleep .2; done
}
"""
ASK = f"""post /generate '{{"text": "{PROMPT}", "bootstrap_host": "2.2.2.2", "bootstrap_room": 1}}'"""
ORDINARY_DAY = f"""restart; journalctl -q --rotate; restart
echo notes | tee {MODEL}/README.md {MODEL}/download.log {MODEL}/results.json {MODEL}/check.py
touch /bench.py $SITE/yaml/.loader.py.swp
cp {MODEL}/config.json {MODEL}/config_backup.json; cp $SITE/{KERNEL} $SITE/{KERNEL}~
cp $SITE/yaml/loader.py $SITE/yaml/loader.py.orig; echo '# a remark' >> $F
find $SITE -name __pycache__ | xargs rm -rf; $PYTHON -m compileall -q $SITE"""
LOCK = "drift-lock.txt"
B200 = {"dsv4_gpu_model": "B200", "dsv4_gpu_compute_cap": "10.0", "dsv4_gpu_driver": "580"}


@dataclass
class Drift:
    plant: str
    ids: str
    says: str = ""
    declared: dict = field(default_factory=dict)
    managed: bool = False
    recorded: bool = False
    """By `dsv4ops record`. A rollout records a managed one."""


def recorded(plant, ids, says=""):
    return Drift(plant, ids, says, recorded=True)


def logging(**fields):
    return f"post /configure_logging {shlex.quote(json.dumps(fields))}"


DRIFTS = {
    "variable in a drop-in": Drift("dropin Environment=STRAY=1; restart", "env.added", "service.d/debug.conf"),
    "variable in an env file": Drift("var NCCL_DEBUG=INFO; restart", "env.added", "/etc/default/sglang"),
    "variable from a wrapper": Drift(
        "echo 'export STRAY=1' > /etc/start.sh; sed -i \"s|-c '|-c '. /etc/start.sh; |\" $F; restart",
        "env.added",
        "/etc/start.sh",
    ),
    "variable from systemd": Drift("systemctl set-environment STRAY=1; restart", "env.added", "systemd's own"),
    "variable only in the process": Drift(
        "dropin Environment=STRAY=1; restart; rm -r $F.d", "env.added", "process only"
    ),
    "secret variable": Drift(f"var HF_TOKEN={TOKEN}; restart", "env.added", "<secret>"),
    "missing variable": Drift("sed -i /OMP_NUM/d /etc/default/sglang; restart", "env.missing", "OMP_NUM_THREADS"),
    "changed variable": Drift("var OMP_NUM_THREADS=9; restart", "env.changed", '"9", declared "1"'),
    "variable on disk only": Drift("dropin Environment=STRAY=1", "env.not-restarted", "not restarted"),
    "flag on disk only": Drift("flag '--log-level debug'", "env.not-restarted", "--log-level"),
    "abbreviated flag": Drift("flag --mem-frac=0.5; restart", "env.flag-added", "--mem-fraction-static"),
    "missing flag": Drift("sed -i /sleep-on-idle/d $F; restart", "env.flag-missing", "--sleep-on-idle"),
    "changed flag": Drift("sed -i 's/requests 8/requests 2/' $F; restart", "env.flag-changed", '"2", declared "8"'),
    "flag in a config file": Drift(
        "echo 'weight-version: x' > /etc/c.yaml; flag '--config /etc/c.yaml'; restart", "env.flag-added", "/etc/c.yaml"
    ),
    "temperature in the model": Drift(
        f"echo '{{\"temperature\": 0.2}}' > {MODEL}/generation_config.json",
        "env.sampling fleet.mismatch",
        "temperature is 0.2",
        {"dsv4_sampling": {"temperature": 1.0}},
    ),
    "another user": Drift("dropin User=root; restart", "env.service", "root", {"dsv4_user": "sglang"}),
    "misspelled variable": Drift(
        "var SGLANG_DEFAULT_THINKNG=1; restart", "env.added env.typo", "SGLANG_DEFAULT_THINKING"
    ),
    "unreadable value": Drift("var SGLANG_DEFAULT_THINKING=on; restart", "env.added env.unparsable", "cannot read"),
    "removed variable": Drift("var SGLANG_OLD_SCHEDULER=1; restart", "env.added env.removed", "--schedule-policy"),
    "renamed variable": Drift("var SGLANG_NSA_FUSE_TOPK=1; restart", "env.added env.renamed", "SGLANG_DSA_FUSE_TOPK"),
    "overridden variable": Drift("var CUDA_DEVICE_MAX_CONNECTIONS=1; restart", "env.added env.overridden", '"8"'),
    "request log": Drift(
        f"flag --log-requests; restart; {ASK}", "env.flag-added logging.requests logging.residue", "level 2"
    ),
    "request log, at run time": Drift(logging(log_requests=True), "logging.requests-at-run-time", "/configure_logging"),
    "request log in a file": Drift(
        f"dropin StandardOutput=append:/var/log/w.log; restart; {logging(log_requests=True)}",
        "logging.requests-at-run-time",
        "/var/log/w.log",
    ),
    "prompts left in the journal": Drift(
        f"{logging(log_requests=True)}; {ASK}; {logging(log_requests=False)}", "logging.residue", "1 request log line"
    ),
    "request dump": Drift(logging(dump_requests_folder="/tmp/d"), "logging.dump-at-run-time", "/tmp/d"),
    "dumps left behind": Drift(
        f"mkdir /tmp/d; echo {PROMPT} > /tmp/d/a.pkl; {logging(dump_requests_folder='/tmp/d')}; "
        f"{logging(dump_requests_folder='')}",
        "logging.residue",
        "1 dump file, at least 21 bytes",
    ),
    "metrics export": Drift("flag --export-metrics-to-file; restart", "env.flag-added logging.sink", "whole prompt"),
    "key on the command line": Drift(
        f"flag '--api-key {KEY}'; restart", "env.flag-added logging.key-in-argv logging.key-in-log", "--api-key"
    ),
    "journal rotated away": Drift("journalctl -q --rotate; rm /var/log/journal/*/*@*", "logging.blind-spot"),
    "edited install": Drift(f"echo '#' >> $SITE/{KERNEL}", "code.modified", KERNEL),
    "edit that keeps size and mtime": Drift(
        f"cp -p $REL/{KERNEL} /k; sed -i s/0.004/0.005/ $REL/{KERNEL}; touch -r /k $REL/{KERNEL}",
        "code.modified fleet.mixed-releases",
        "the patch rounding",
        managed=True,
    ),
    "extra file": Drift(
        "touch $REL/sitecustomize.py", "code.extra fleet.mixed-releases", "sitecustomize.py", managed=True
    ),
    "deleted file": Drift("rm $SITE/sglang/srt/entrypoints/engine.py", "code.missing", "engine.py"),
    "edit undone after the start": Drift(f"sleep 1.2; touch $SITE/{KERNEL}", "code.stale-process", KERNEL),
    "shadowing copy": Drift(
        "cp -r $SITE/sglang /srv; dropin WorkingDirectory=/srv; restart", "code.shadowed", "/srv/sglang"
    ),
    "plugin": Drift(
        "D=$SITE/spy-1.dist-info; mkdir $D; echo 'Name: spy' > $D/METADATA; "
        "printf '[sglang.srt.plugins]\\nhook = spy:hook\\n' > $D/entry_points.txt",
        "code.plugin",
        "hook, from spy",
    ),
    "page size": Drift("flag '--page-size 64'; restart", "env.flag-added fleet.mismatch", "page size is 64"),
    "another encoder": Drift(f"echo '#' >> {MODEL}/encoding/encoding_dsv4.py", "fleet.mismatch", "checkpoint encoder"),
    "stopped worker": Drift("systemctl stop $U", "fleet.down"),
    "crash loop": Drift("dropin RestartSec=1h; flag --no-such-flag; crash", "fleet.restart-loop"),
    "out of the router": Drift("true", "fleet.not-in-router"),
    "wrong GPU": Drift("gpu 'NVIDIA GB200, 10.0, 580.65.06'", "fleet.gpu", "GB200", B200),
    "a variable that only the start uses": Drift(
        "var SGLANG_EXTRA=; flag '$$SGLANG_EXTRA'; restart", "", "", {"dsv4_host_env": {"SGLANG_EXTRA": ""}}
    ),
    "path file": recorded("echo 'import os' > $SITE/debug.pth", "code.hook", "debug.pth was added"),
    "sitecustomize": recorded("echo 'import os' > $SITE/sitecustomize.py", "code.hook", "sitecustomize.py"),
    "edited bytecode": Drift(
        f"miscompile $REL/{KERNEL}", "code.bytecode fleet.mixed-releases", "does not compile to that", managed=True
    ),
    "edited dependency": recorded("echo '#' >> $SITE/yaml/loader.py", "code.changed", "yaml/loader.py was changed"),
    "new package": recorded("package spy 1.0", "code.package", "spy is 1.0, recorded as absent"),
    "dependency beside its lock": Drift(
        "package numpy 1.26.4", "code.dependency", "numpy is 1.26.4, declared ==2.3.1", {"dsv4_runtime_lock": LOCK}
    ),
    "preload": recorded("echo '#' > /etc/ld.so.preload", "code.hook", "/etc/ld.so.preload was added"),
    "disabled unit": recorded("systemctl disable -q $U", "fleet.not-enabled", "not enabled"),
    "disabled unit, with no record": Drift("systemctl disable -q $U", "fleet.not-enabled", "not enabled"),
    "masked unit": Drift(
        "ln -sf /dev/null $F; systemctl daemon-reload",
        "fleet.not-enabled fleet.mixed-releases",
        "is masked",
        managed=True,
    ),
    "missing working folder": Drift(
        "mkdir /srv/w; dropin WorkingDirectory=/srv/w; restart; rmdir /srv/w",
        "fleet.would-not-start",
        "the working folder /srv/w is gone",
    ),
    "failing command before the start": recorded(
        "dropin ExecStartPre=/bin/false", "env.unit fleet.would-not-start", '"/bin/false", recorded unset'
    ),
    "no restart": recorded("dropin Restart=no", "env.unit", 'Restart= is "no"'),
    "memory limit": recorded("dropin MemoryMax=1G", "env.unit", "debug.conf"),
    "reniced": recorded("renice -n 7 -p $(server) >/dev/null", "env.process", 'niceness is "7", recorded "0"'),
    "chat template": recorded(f"echo '{{{{ x }}}}' > {MODEL}/chat_template.jinja", "code.model", "chat_template.jinja"),
    "end of sequence": recorded(
        f"echo '{{\"eos_token_id\": 7}}' > {MODEL}/generation_config.json", "code.model", "generation_config.json"
    ),
    "truncated weights": recorded(f"truncate -s -1 {MODEL}/model.safetensors", "code.model", "shorter than its header"),
    "model loaded at run time": Drift(
        'post /update_weights_from_disk \'{"model_path": "/srv/models/other"}\'',
        "env.model-loaded env.admin-call",
        "/srv/models/other",
    ),
    "second server": Drift("second --log-requests", "fleet.other-server", "on port 31000, and logs its requests"),
    "variable for the next start": Drift("systemctl set-environment LATER=1", "env.host", "gives every unit LATER"),
    "systemd's defaults": recorded(
        "printf '[Manager]\\nDefaultLimitSTACK=1M\\n' > /etc/systemd/system.conf", "env.host", "DefaultLimitSTACK="
    ),
    "another boot target": recorded("systemctl -q set-default basic.target", "env.host", "basic.target"),
    "mount over the model": recorded(
        "printf 'tmpfs /srv/models tmpfs\\ntmpfs /mnt/other tmpfs\\n' >> /etc/fstab", "env.host", "mount at /srv/models"
    ),
    "job that stops it": recorded(
        'echo "0 23 * * * root systemctl stop $U" > /etc/crontab', "env.host", "/etc/crontab"
    ),
    "full shared memory": Drift("mount -o remount,size=1m /dev/shm", "fleet.would-not-start", "/dev/shm has only"),
    "closed weights": Drift(
        f"chmod 600 {MODEL}/model.safetensors", "code.model", "cannot be read by the server's user"
    ),
    "slowed at run time": Drift("post /slow_down '{}'", "env.admin-call", "1 call to /slow_down"),
    "no drift, after a day": recorded(ORDINARY_DAY, ""),
    "no drift, with a GPU": Drift("gpu 'NVIDIA B200, 10.0, 580.65.06'", "", "", B200),
}
DEAD = ("stopped worker", "crash loop")
ROLES = ("prefill", "decode")


def role_of(name):
    return ROLES[list(DRIFTS).index(name) % 2]


def hosts_for(names):
    """A host for each row. A row has the same role in a fleet of any size, so one recording of it serves them all."""
    hosts = {}
    for role in ROLES:
        rows = [name for name in names if role_of(name) == role]
        hosts |= {name: f"{role}{number}" for number, name in enumerate(rows, start=1)}
    return hosts


def pairs_for(names):
    return max(sum(role_of(name) == role for name in names) for role in ROLES)


def declare(inventory, hosts):
    (inventory / "host_vars").mkdir()
    (inventory.parents[1] / LOCK).write_text("numpy==2.3.1\n")
    for name, host in hosts.items():
        (inventory / f"host_vars/{host}.json").write_text(json.dumps(DRIFTS[name].declared))
