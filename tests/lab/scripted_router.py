"""A router that a script starts, as operators run it before `provision`."""

import textwrap

import yaml

from orchestrator.lab.serving import ROUTER_VENV
from orchestrator.remote.waiting import wait_until
from tests.fleetkit import role, unit

ROUTER = unit("router1")
UNIT_FILE = f"/etc/systemd/system/{ROUTER}.service"
DROP_IN = f"{UNIT_FILE}.d/override.conf"
SCRIPT = "/root/serve_router.sh"
TOKEN = "planted-token-91c"


def workers(fleet):
    return [host for host in fleet.lab.addresses if role(host) != "router"]


def start_by_script(fleet, variables):
    """The router runs as root on every address, and the inventory knows it only by loopback."""
    variables = {name: value for name, value in variables.items() if not name.startswith("dsv4_router_")}
    fleet.variables_file.write_text(yaml.safe_dump(variables))
    own = fleet.variables_file.with_name("router.yml")
    own.write_text("dsv4_address: 127.0.0.1\n")

    listed = [
        f"--{role(host)} {fleet.worker(host).url}{' 8998' if role(host) == 'prefill' else ''}"
        for host in workers(fleet)
    ]
    script = f"""\
        #!/bin/bash
        set -euo pipefail
        source /root/router.env
        ulimit -n 4096
        cd /root
        exec {ROUTER_VENV}/bin/python -m sglang_router.launch_router --host 0.0.0.0 --port 8000 \\
            --policy "$POLICY" --prometheus-host 127.0.0.1 --worker-startup-check-interval 1 --pd-disaggregation \\
            {" ".join(listed)}
        """
    fleet.sh("router1", f"mkdir -p {UNIT_FILE}.d")
    for path, text in {
        SCRIPT: textwrap.dedent(script),
        "/root/router.env": "POLICY=round_robin\nexport NOTE='{{ 6 * 7 }} 100%'\n",
        UNIT_FILE: f"[Service]\nEnvironment=HF_TOKEN={TOKEN}\nExecStart=/bin/false\nRestart=on-failure\n",
        DROP_IN: f"[Service]\nExecStart=\nExecStart=/bin/bash {SCRIPT}\n",
    }.items():
        fleet.lab.write("router1", path, text)
    fleet.sh("router1", f"chmod 640 {UNIT_FILE} && systemctl daemon-reload")
    restart_and_serve(fleet)


def restart_and_serve(fleet):
    fleet.restart_router(set(workers(fleet)))
    with fleet.load(pause=0.1) as load:
        assert wait_until(lambda: load.sent >= 4, 30, 0.1)
    assert load.failures == []


def files(fleet):
    script = f"for file in {UNIT_FILE} {UNIT_FILE}.d/*; do stat -c '%n %a %U' $file; sha256sum $file; done"
    return fleet.sh("router1", f"({script}) 2>&1; true")


def shown(fleet, name):
    return fleet.sh("router1", f"systemctl show --value -p {name} {ROUTER}").strip()


def follow(fleet, refusal):
    """Paste the inventory lines that a refusal names."""
    lines = [line[4:] for line in refusal.splitlines() if line.startswith("    ") and not line.startswith(" " * 7)]
    with fleet.variables_file.with_name("router.yml").open("a") as file:
        file.write("\n".join(lines).replace("<secret>", TOKEN) + "\n")
