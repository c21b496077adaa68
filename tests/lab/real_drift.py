"""The drift whose detection depends on what real SGLang does."""

import json

from tests.fleetkit import unit

PROMPT, ADMIN_KEY = "my-private-diagnosis", "planted-admin-key"


def found(report, host):
    return {
        (each["id"], each["subject"]): each
        for each in report["findings"]
        if each["host"] == host and each["severity"] != "info"
    }


def plant_at_launch(fleet, host, variables, flags):
    """Restart the worker with more variables and flags, whoever wrote its unit."""
    path = f"/etc/systemd/system/{unit(host)}.service"
    fleet.lab.write(
        host, f"{path}.d/debug.conf", "[Service]\n" + "".join(f"Environment={each}\n" for each in variables)
    )
    text = fleet.sh(host, f"cat {path}")
    fleet.lab.write(host, path, text.replace("--device cpu", f"--device cpu {flags}".rstrip()))
    fleet.sh(host, f"systemctl daemon-reload && systemctl restart {unit(host)}")


def plant_launch_drift(fleet, host):
    """Variables and flags whose meaning only SGLang's source can tell, for a worker that is run by hand."""
    # Quoted for the shell that the hand-written unit runs, and each backslash again for systemd.
    sampling = r'"{\\"temperature\\": 0.2}"'
    variables = [
        "SGLANG_DEFAULT_THINKNG=1",
        "SGLANG_LOG_GC=on",
        "SGLANG_ENABLE_THINKING=0",
        "CUDA_MODULE_LOADING=EAGER",
        "SGLANG_HEALTH_CHECK_TIMEOUT=25",
    ]
    flags = [
        f"--preferred-sampling {sampling}",
        f"--admin={ADMIN_KEY}",
        "--crash /tmp/crashes",
        "--export-metrics-to-file",
        "--export-metrics-to-file-dir /tmp/m",
    ]
    plant_at_launch(fleet, host, variables, " ".join(flags))


def check_launch_drift(audit_json, host, also=()):
    assert ADMIN_KEY not in audit_json
    findings = found(json.loads(audit_json), host).keys()
    assert {key for key in findings if key[0] not in ("env.added", "logging.residue", "fleet.router-entry")} == {
        ("env.typo", "SGLANG_DEFAULT_THINKNG"),
        ("env.unparsable", "SGLANG_LOG_GC"),
        ("env.renamed", "SGLANG_ENABLE_THINKING"),
        ("env.overridden", "CUDA_MODULE_LOADING"),
        ("env.flag-added", "--preferred-sampling-params"),
        ("env.flag-added", "--admin-api-key"),
        ("env.flag-added", "--crash-dump-folder"),
        ("env.flag-added", "--export-metrics-to-file"),
        ("env.flag-added", "--export-metrics-to-file-dir"),
        ("logging.sink", "--crash-dump-folder"),
        ("logging.sink", "--export-metrics-to-file"),
        ("logging.key-in-argv", "--admin-api-key"),
        ("logging.key-in-log", "the journal"),
        ("fleet.mismatch", "sampling defaults"),
        *also,
    }


def check_run_time_logging(fleet, host, key=None):
    """/server_info says that logging is off throughout."""

    def configure(**fields):
        assert fleet.worker(host, key).post("/configure_logging", fields).ok

    def audit(expect):
        report = fleet.json("audit", "--only", "logging", "--limit", host, expect=expect)
        assert PROMPT not in json.dumps(report)
        assert not report["unchecked"]
        return {identifier: each for (identifier, _), each in found(report, host).items()}

    # Above info, not even the line that tells of the call is logged: only the marker shows it.
    configure(log_requests=True, log_requests_level=0, log_level="warning")
    findings = audit(1)
    assert "logging.residue" not in findings
    assert "logging.requests-at-run-time" in findings
    configure(
        log_requests_level=3,
        log_requests_format="json",
        log_level="info",
        dump_requests_folder="/tmp/dumps",
        dump_requests_threshold=1,
    )
    chat = {"model": "deepseek-v4-flash", "messages": [{"role": "user", "content": PROMPT}], "max_tokens": 1}
    assert (
        fleet.worker(host).post("/v1/chat/completions", {**chat, "bootstrap_host": "2.2.2.2", "bootstrap_room": 5}).ok
    )
    findings = audit(1)
    assert "level 3" in findings["logging.requests-at-run-time"]["message"]
    assert "/tmp/dumps" in findings["logging.dump-at-run-time"]["message"]
    assert fleet.worker(host).get("/server_info").body["log_requests"] is False

    configure(log_requests=False, log_requests_format="text", dump_requests_folder="")
    report = fleet.json("audit", "--only", "logging", "--limit", host)
    residue = {
        subject: each["message"]
        for (identifier, subject), each in found(report, host).items()
        if identifier == "logging.residue"
    }
    assert "3 request log lines" in residue["request log in the journal"]
    assert "dump file in /tmp/dumps" in residue
