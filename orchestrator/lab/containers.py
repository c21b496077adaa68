"""SGLang as most people run it: from an image, with `docker run`, on one machine or across two."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.errors import CannotTell
from orchestrator.lab import serving, system
from orchestrator.lab.hosts import Lab
from orchestrator.lab.runtime import DATA, Announce, LabRuntime
from orchestrator.lab.serving import Layout
from orchestrator.remote.waiting import wait_until

IMAGE, NAME = "sglang:lab", "sglang-dsv4"
LEADER, FOLLOWER = "server1", "node2"
RENDEZVOUS_PORT = 5000
_PACKAGES = ("docker.io", "docker-compose", "podman", "catatonit")
_FILES = {
    # A host may not change this machine's packet filter or its kernel's settings.
    "/etc/systemd/system/docker.service": "[Service]\nType=notify\nDelegate=yes\nKillMode=process\n"
    "ExecStart=/usr/sbin/dockerd --iptables=false --ip-forward=false --ip-masq=false --bridge=none\n"
    "[Install]\nWantedBy=multi-user.target\n",
    "/etc/containers/policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}\n',
    "/etc/containers/containers.conf": "[containers]\npids_limit = 0\ndefault_sysctls = []\n"
    '[engine]\nruntime = "runc"\n',
}
_ACROSS_NODES = {"GLOO_SOCKET_IFNAME": "eth0", "SGLANG_CPU_OMP_THREADS_BIND": "0|1"}


def engines() -> Path:
    return system.host_packages("engines", _PACKAGES)


def prepare(lab: Lab, hosts: Sequence[str], runtime: LabRuntime) -> str:
    """Start Docker on hosts that have the `engines`, and give them all one image. Returns its id."""
    script, first = (DATA / "image.sh").read_text(), hosts[0]
    for host in hosts:
        for path, text in _FILES.items():
            lab.write(host, path, text)
        lab.sh(host, "systemctl enable --quiet --now docker")
        to_build = IMAGE if host == first else ""
        lab.sh(host, f"bash -s {serving.venv_of(runtime)} {runtime.version} {to_build}", stdin=script)
    for host in hosts[1:]:
        save, load = (
            shlex.join(lab.ssh_command(*each)) for each in ((first, f"docker save {IMAGE}"), (host, "docker load"))
        )
        system.run("bash", "-o", "pipefail", "-c", f"{save} | {load}")
    return lab.sh(first, f"docker image inspect --format '{{{{.Id}}}}' {IMAGE}").strip()


def run_options(runtime: LabRuntime) -> list[str]:
    """What each container of the lab's image needs. A lab host has no right to make devices, so it can give none."""
    python = [] if Path(sys.base_prefix).is_relative_to("/usr") else [sys.base_prefix]
    mounts = ["/usr", *python, serving.venv_of(runtime), serving.MODEL]
    return ["--cap-drop=MKNOD", "--shm-size=1g", *(f"--volume={path}:{path}:ro" for path in mounts)]


def server_words(env: Mapping[str, str], flags: Mapping[str, object]) -> str:
    """The end of a `docker run`."""
    variables = shlex.join(f"--env={name}={value}" for name, value in env.items())
    return " ".join([variables, IMAGE, "python3 -m sglang.launch_server", *serving.as_words(flags)])


def bring_up(lab: Lab, runtime: LabRuntime, inventory: Path, announce: Announce, spans: bool = False) -> None:
    hosts = [LEADER, FOLLOWER] if spans else [LEADER]
    layout = Layout(dict.fromkeys(hosts, "unified"), has_router=False)
    with serving.booted(lab, layout, [runtime], inventory, announce, [engines()]):
        announce(f"making an image of SGLang {runtime.version}")
        image = prepare(lab, hosts, runtime)
        options, more_env, more_flags = (
            run_options(runtime),
            _ACROSS_NODES if spans else {},
            {"tp-size": 2} if spans else {},
        )
        declared = {"dsv4_image": image, "dsv4_container_args": options, "dsv4_env": more_env, "dsv4_flags": more_flags}
        declared |= {
            "dsv4_python": f"{serving.venv_of(runtime)}/bin/python3",
            "dsv4_working_folder": "/sgl-workspace/sglang",
        }
        serving.write_inventory(
            lab, layout.workers, [runtime], inventory, declared, {LEADER: {"dsv4_nodes": hosts[1:]}} if spans else {}
        )

        announce(f"starting SGLang on the CPU, in {'a container on each of two hosts' if spans else 'a container'}")
        for rank, host in enumerate(hosts):
            address = lab.addresses[host]
            flags = {**serving.worker_flags("unified", runtime, address, 30000), **more_flags}
            if spans:
                flags |= {
                    "nnodes": 2,
                    "node-rank": rank,
                    "dist-init-addr": f"{lab.addresses[LEADER]}:{RENDEZVOUS_PORT}",
                }
            words = server_words({**serving.worker_env([runtime], address), **more_env}, flags)
            lab.sh(
                host, f"docker run --detach --name {NAME} --restart always --network host {shlex.join(options)} {words}"
            )
        _await(lab, hosts)


def _await(lab: Lab, hosts: Sequence[str]) -> None:
    def crashed() -> list[str]:
        return [
            host for host in hosts if lab.sh(host, f"docker inspect -f '{{{{.RestartCount}}}}' {NAME}").strip() != "0"
        ]

    if not wait_until(lambda: serving.answers_soon(serving.front_url(lab), "/health") or crashed(), 600) or crashed():
        host = [*crashed(), LEADER][0]
        raise CannotTell(f"{NAME} did not start on {host}", lab.sh(host, f"docker logs --tail 20 {NAME} 2>&1"))
