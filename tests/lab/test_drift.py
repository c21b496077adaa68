"""One kind of drift on each host of a large fleet, and one audit, which must find just that on each."""

import json
import shlex
from dataclasses import dataclass, field

import pytest

from orchestrator.lab.hosts import wait_until
from orchestrator.lab.serving import MODEL
from tests.conftest import lab_name
from tests.fleetkit import KERNEL, standin_fleet, unit

pytestmark = pytest.mark.lab

PROMPT, KEY, TOKEN = "my-private-diagnosis", "planted-api-key", "hf_plantedTOKEN0123"
CHECKS = ("--only", "env,logging,code,fleet")
PRELUDE = """set -e
F=/etc/systemd/system/$U.service; SITE=$(echo /opt/sglang/0.5*/lib/*/site-packages); REL=$(echo /opt/dsv4ops/releases/*)
var() { echo "$1" >> /etc/default/sglang; }
flag() { sed -i "s|--device cpu|--device cpu $1|" $F; }
dropin() { mkdir -p $F.d; printf '[Service]\\n%s\\n' "$1" > $F.d/debug.conf; }
gpu() { printf '#!/bin/sh\\necho "%s"\\n' "$1" > /usr/bin/nvidia-smi; chmod +x /usr/bin/nvidia-smi; }
listens() { (: </dev/tcp/$A/30000) 2>/dev/null; }
restart() { systemctl daemon-reload; systemctl restart $U; for _ in {1..300}; do listens && break; sleep .2; done; }
POST='import sys, urllib.request as web; web.urlopen(sys.argv[1], sys.argv[2].encode())'
post() { python3 -c "$POST" http://$A:30000$1 "$2"; }
"""
ASK = f"""post /generate '{{"text": "{PROMPT}", "bootstrap_host": "2.2.2.2", "bootstrap_room": 1}}'"""
B200 = {"dsv4_gpu_model": "B200", "dsv4_gpu_compute_cap": "10.0", "dsv4_gpu_driver": "580"}


@dataclass
class Drift:
    plant: str
    ids: str
    says: str = ""
    declared: dict = field(default_factory=dict)
    managed: bool = False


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
    "crash loop": Drift(
        "dropin RestartSec=1h; flag --no-such-flag; systemctl daemon-reload; systemctl restart $U", "fleet.restart-loop"
    ),
    "out of the router": Drift("true", "fleet.not-in-router"),
    "wrong GPU": Drift("gpu 'NVIDIA GB200, 10.0, 580.65.06'", "fleet.gpu", "GB200", B200),
    "no drift, with a GPU": Drift("gpu 'NVIDIA B200, 10.0, 580.65.06'", "", "", B200),
}
PAIRS = (len(DRIFTS) + 1) // 2
HOSTS = dict(zip(DRIFTS, (f"{role}{n}" for n in range(1, PAIRS + 1) for role in ("prefill", "decode")), strict=False))


def faults(report, host=None):
    """All but info, and the warning that an unmanaged worker is behind the workspace."""
    findings = (each for each in report["findings"] if each["severity"] != "info" and each["id"] != "code.behind")
    return [each for each in findings if host in (None, each["host"])]


@pytest.fixture(scope="module")
def audits(request, tmp_path_factory, standin_runtime):
    with standin_fleet(lab_name(request), tmp_path_factory.mktemp("drift"), standin_runtime, PAIRS) as fleet:
        clean = fleet.json("audit", *CHECKS)
        fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01")
        fleet.run("rollout", "--yes", "--limit", ",".join(HOSTS[name] for name, each in DRIFTS.items() if each.managed))
        folder = fleet.workspace / "inventories/lab/host_vars"
        folder.mkdir()
        for name, drift in DRIFTS.items():
            host = HOSTS[name]
            (folder / f"{host}.json").write_text(json.dumps(drift.declared))
            fleet.lab.sh(host, "bash", stdin=f"U={unit(host)} A={fleet.lab.addresses[host]}\n{PRELUDE}{drift.plant}\n")
        outcast = HOSTS["out of the router"]
        listed = fleet.router.get("/workers").body["workers"]
        fleet.router.call(
            "DELETE", "/workers/" + next(each["id"] for each in listed if each["url"] == fleet.worker(outcast).url)
        )
        assert wait_until(lambda: outcast not in fleet.members(), 10)
        before = fleet.fingerprint()
        files = ("--html", "audit.html", "--junit", "audit.xml", "--prometheus", "audit.prom")
        drifted = fleet.json("audit", *CHECKS, *files, expect=1)
        assert fleet.fingerprint() == before
    return clean, drifted, fleet.workspace


def test_the_clean_fleet_has_no_finding(audits):
    clean = audits[0]
    assert (faults(clean), clean["unchecked"]) == ([], [])


@pytest.mark.parametrize("name", DRIFTS)
def test_the_drift_is_found_and_nothing_else(audits, name):
    drift, found = DRIFTS[name], faults(audits[1], HOSTS[name])
    assert {each["id"] for each in found} == set(drift.ids.split())
    assert drift.says in " ".join(each[key] for each in found for key in ("message", "source", "fix", "detail"))
    assert all(each["new"] for each in found)


def test_only_the_dead_workers_are_unchecked(audits):
    assert {gap["host"] for gap in audits[1]["unchecked"]} == {HOSTS["stopped worker"], HOSTS["crash loop"]}


def test_no_secret_and_no_prompt_is_in_any_output_or_stored_file(audits):
    _, drifted, workspace = audits
    stored = [*workspace.glob("audit.*"), *workspace.glob(".state/**/*.json")]
    assert len(stored) == 4
    for text in (json.dumps(drifted), *(path.read_text() for path in stored)):
        assert not [secret for secret in (PROMPT, KEY, TOKEN, "<secret:") if secret in text]
