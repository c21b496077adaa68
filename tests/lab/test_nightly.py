"""The audit as cron runs it."""

import json
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from orchestrator.remote.waiting import wait_until
from tests.fleetkit import CLI, unit

pytestmark = pytest.mark.lab


@pytest.fixture
def webhook():
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook%20a", posts
        server.shutdown()


def test_the_entry_works_in_crons_bare_environment(standin, webhook):
    url, posts = webhook
    line = standin.run("cron", "--", "--only", "env,fleet", "--webhook", url, "--timeout", "6").stdout
    command = line.split(maxsplit=5)[5]
    assert "%" not in command.replace("\\%", "")

    def night(wait=True):
        process = subprocess.Popen(
            ["/usr/bin/env", "-i", "/bin/sh", "-c", command.replace("\\%", "%")],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            text=True,
            start_new_session=True,
        )
        return (process.communicate()[0], process.returncode) if wait else process

    assert (night(), posts) == (("", 0), [])
    drop_in = f"/etc/systemd/system/{unit('decode2')}.service.d/debug.conf"
    standin.lab.write("decode2", drop_in, "[Service]\nEnvironment=STRAY=1\n")
    (first, code), (second, _) = night(), night()
    assert code == 1
    assert "[env.not-restarted, new]" in first
    assert "[env.not-restarted, since 20" in second
    assert [[each["host"] for each in post["new"]] for post in posts] == [["decode2"]]

    # A frozen host: it accepts connections and says nothing.
    standin.sh("decode2", f"rm {drop_in}")
    freeze = standin.lab.cgroup / "decode2/cgroup.freeze"
    freeze.write_text("1")
    try:
        hung = night(wait=False)
        locks = standin.workspace / ".state"
        assert wait_until(
            lambda: any(f":{path.stat().st_ino} " in Path("/proc/locks").read_text() for path in locks.rglob("*.lock")),
            60,
        )
        os.killpg(hung.pid, signal.SIGSTOP)
        assert night() == ("error: another audit of this inventory is still running\n", 3)
        os.killpg(hung.pid, signal.SIGCONT)
        said = hung.communicate()[0]
    finally:
        freeze.write_text("0")
    assert hung.returncode == 3
    assert "UNCHECKED env,fleet  decode2" in said
    assert "RESOLVED" not in said
    assert night() == ("", 0)
    assert len(posts[-1]["resolved"]) >= 3


GENERATORS = "/lib/systemd/system-generators"
SCHEDULERS = {
    "cron": "cp /bin/sleep ./cron; ./cron 600 &",
    "systemd-cron": f"mount -t tmpfs none {GENERATORS}; touch {GENERATORS}/systemd-crontab-generator",
    "nothing": "",
}


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_installing_warns_if_nothing_would_run_the_entry(tmp_path, scheduler):
    (tmp_path / "inventories/prod").mkdir(parents=True)
    script = f"""set -e
    mount -t tmpfs none /var/spool/cron && mkdir /var/spool/cron/crontabs
    {SCHEDULERS[scheduler]}
    "$@" --install"""
    alone = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
    result = subprocess.run(
        [*alone, "sh", "-c", script, "sh", *CLI, "cron"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.returncode, "no cron daemon runs here" in result.stderr) == (0, scheduler == "nothing")


def test_installing_twice_leaves_one_entry_and_the_rest_of_the_crontab(tmp_path):
    (tmp_path / "inventories/prod").mkdir(parents=True)
    script = """set -e
    mount -t tmpfs none /var/spool/cron && mkdir /var/spool/cron/crontabs
    printf 'MAILTO=ops@example.com\\n1 1 * * * backup\\n' | crontab -
    "$@" --install; "$@" --install; "$@" --install --schedule '5 4 * * mon-fri'; echo ==; crontab -l
    "$@" --remove; echo ==; crontab -l"""
    result = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "sh", *CLI, "cron"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert [line for line in result.stderr.splitlines() if not line.startswith(("note", "warning"))] == [
        "installed",
        "the crontab is already so",
        "installed",
        "removed",
    ]
    _, installed, removed = result.stdout.split("==\n")
    assert removed == "MAILTO=ops@example.com\n1 1 * * * backup\n"
    assert installed.startswith(f"{removed}5 4 * * mon-fri cd ")
    assert installed.count("\n") == 3
