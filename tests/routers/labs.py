"""Stand-in workers on lab hosts, behind smg, nginx or HAProxy. The last two are set up as the manual says."""

import re
from contextlib import contextmanager
from pathlib import Path

import yaml

from orchestrator.lab import serving
from orchestrator.lab.hosts import Lab
from orchestrator.lab.serving import MODEL, Layout
from orchestrator.remote.waiting import wait_until
from orchestrator.remote.web import Endpoint
from tests.fleetkit import Fleet
from tests.routers.packages import debian_balancers, smg_venv
from tests.standin.build import SOURCE

SMG, DEBIAN = "/opt/smg", "/opt/balancers"
MANUAL = Path(__file__).parents[2] / "docs/balancers.md"
_NGINX = """\
user nobody nobody;
pid /run/nginx.pid;
error_log stderr;
events {}
http { access_log off; include conf.d/*.conf; }
"""
_SERVICES = {
    "nginx": "ExecStart=/usr/sbin/nginx -g 'daemon off;'",
    "haproxy": "Type=notify\nExecStart=/usr/sbin/haproxy -Ws -f /etc/haproxy/haproxy.cfg\n"
    "ExecReload=/bin/sh -c 'kill -USR2 $MAINPID'",
}


@contextmanager
def hand_run(name, workspace, runtime, layout: Layout, routers=("router1",), env=None):
    """The workers run, the routers' hosts are bare, and the workspace is empty."""
    lab = Lab(name)
    lab.down()
    shares = {runtime.venv: serving.venv_of(runtime), runtime.model: MODEL, smg_venv(): SMG, debian_balancers(): DEBIAN}
    lab.up([*layout.workers, *routers], shares)
    try:
        fleet = Fleet(lab, workspace, SOURCE)
        for host, role in layout.workers.items():
            serving._start_worker(lab, host, role, [runtime], {}, env or {}, by_hand=False)
        assert wait_until(lambda: all(fleet.worker(host).get("/health").ok for host in layout.workers), 60)
        yield fleet
    finally:
        lab.down()


def adopt(fleet):
    """As the inventory `lab`, with settings that keep a rollout short."""
    result = fleet.run("adopt", *fleet.login(*fleet.lab.addresses), "-i", "lab", "--yes")
    fleet.declare(dsv4_soak_seconds=2, dsv4_start_timeout=60, dsv4_parity_max_tokens=600, dsv4_latency_max_ratio=10)
    return result.stdout


def listed(fleet, router):
    reply = Endpoint(f"http://{fleet.lab.addresses[router]}:8000").get("/workers")
    return sorted(each["url"] for each in reply.body["workers"] if each["is_healthy"]) if reply.ok else []


def start_smg(fleet, router, layout, command, more=""):
    urls = {fleet.worker(host).url: role for host, role in layout.workers.items()}
    arguments = " ".join(serving.router_arguments(fleet.lab.addresses[router], 8000, urls))
    service = f"[Service]\nUser=sglang\nExecStart={SMG}/bin/{command} {arguments} {more}\nRestart=always\n"
    # Its script names the Python of the folder in which it was built.
    fleet.sh(router, f"sed -i '1s|.*|#!{SMG}/bin/python|' {SMG}/bin/smg")
    serving.start_unit(fleet.lab, router, "router", f"{service}[Install]\nWantedBy=multi-user.target\n")
    assert wait_until(lambda: {url.partition("@")[0] for url in listed(fleet, router)} == set(urls), 60, 0.2)


def start_balancer(fleet, program):
    """Returns the inventory variables that drive it."""
    config, variables = re.search(rf"(?s)```{program}\n(.*?)```\s*```yaml\n(.*?)```", MANUAL.read_text()).groups()
    for number in "12":
        config = config.replace(f"10.0.0.1{number}", fleet.lab.addresses[f"server{number}"])
    folders = "/etc/nginx/conf.d /etc/haproxy /var/lib/nginx /var/log/nginx"
    fleet.sh("router1", f"mkdir -p {folders} && cp -an {DEBIAN}/usr/sbin {DEBIAN}/usr/lib /usr/")
    fleet.lab.write("router1", "/etc/nginx/nginx.conf", _NGINX)
    path = "/etc/nginx/conf.d/sglang.conf" if program == "nginx" else "/etc/haproxy/haproxy.cfg"
    fleet.lab.write("router1", path, config)
    fleet.lab.write("router1", f"/etc/systemd/system/{program}.service", f"[Service]\n{_SERVICES[program]}\n")
    fleet.sh("router1", f"systemctl daemon-reload && systemctl start {program}")
    assert wait_until(lambda: fleet.router.get("/health").ok, 20), fleet.sh("router1", f"journalctl -u {program}")
    return yaml.safe_load(variables)
