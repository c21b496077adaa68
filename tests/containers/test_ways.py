"""Each way of starting a container is adopted, audited, rolled out, rolled back and bisected."""

import shlex

import pytest

from orchestrator.lab import containers, serving
from orchestrator.lab.containers import IMAGE, NAME
from tests.containers.labs import ALONE, HOST, MANAGED

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.timeout(900)]
KILLED = 137


def in_a_unit(fleet, service):
    text = f"[Unit]\nAfter=docker.service\n[Service]\n{service}\n[Install]\nWantedBy=multi-user.target\n"
    fleet.lab.write(HOST, "/etc/systemd/system/llm.service", text)
    fleet.sh(HOST, "systemctl daemon-reload && systemctl enable --quiet --now llm")


def write_compose_file(fleet):
    options = containers.run_options(fleet.runtime)
    service = {
        "image": IMAGE,
        "container_name": NAME,
        "network_mode": "host",
        "ipc": "host",
        "restart": "unless-stopped",
        "cap_drop": ["MKNOD"],
        "ulimits": {"nofile": 4096},
        "environment": {"TEAM": "search"},
        "volumes": [option.partition("=")[2] for option in options if option.startswith("--volume")],
        "command": fleet.server(),
    }
    fleet.write_yaml("/srv/llm/docker-compose.yml", {"version": "2.4", "services": {"sglang": service}})


def load_into_podman(fleet):
    fleet.sh(HOST, f"docker save {IMAGE} | podman load --quiet && systemctl disable --now docker")


def by_compose(fleet):
    write_compose_file(fleet)
    fleet.sh(HOST, "cd /srv/llm && docker-compose up --detach")


def by_compose_in_a_unit(fleet):
    write_compose_file(fleet)
    up, down = (f"/usr/bin/docker-compose {verb}" for verb in ("up --detach", "down"))
    in_a_unit(fleet, f"Type=oneshot\nRemainAfterExit=yes\nWorkingDirectory=/srv/llm\nExecStart={up}\nExecStop={down}")


def by_docker_in_a_unit(fleet):
    start = fleet.run_line("--rm", "--network=host")
    in_a_unit(fleet, f"ExecStart=/usr/bin/{start}\nExecStop=/usr/bin/docker stop {NAME}\nRestart=always")


def by_docker_with_rm(fleet):
    fleet.start_container("--rm")


def by_a_shell_in_the_container(fleet):
    fleet.start_container(command=f"bash -c {shlex.quote(f'export STAGE=two; {fleet.server()}; echo ended')}")


def by_podman(fleet):
    load_into_podman(fleet)
    fleet.start_container("--ulimit=nofile=4096", "--ulimit=nproc=4096", engine="podman")


def by_podman_in_a_unit(fleet):
    load_into_podman(fleet)
    in_a_unit(fleet, f"ExecStart=/usr/bin/{fleet.run_line('--rm', '--replace', '--network=host', engine='podman')}")


def with_a_published_port(fleet):
    fleet.sh(HOST, "docker network create --subnet 172.30.0.0/24 llm")
    flags = serving.worker_flags("unified", fleet.runtime, "0.0.0.0", 8080)
    command = " ".join(["python3 -m sglang.launch_server", *serving.as_words(flags)])
    fleet.sh(HOST, fleet.run_line("--detach", "--network=llm", "--publish=30000:8080", command=command))


def launch_of(described):
    options = [described["HostConfig"][key] for key in ("RestartPolicy", "IpcMode", "Ulimits", "PortBindings")]
    return described["Path"], described["Args"], sorted(described["HostConfig"]["Binds"]), options


WAYS = [
    by_compose,
    by_compose_in_a_unit,
    by_docker_in_a_unit,
    by_docker_with_rm,
    by_a_shell_in_the_container,
    by_podman,
    by_podman_in_a_unit,
    with_a_published_port,
]


@pytest.mark.parametrize("start", WAYS, ids=lambda way: way.__name__)
def test_adopt_audit_canary_rollback_and_bisect(fleet, start):
    engine = "podman" if "podman" in start.__name__ else "docker"
    start(fleet)
    fleet.await_health()
    before = fleet.described(engine=engine)

    def is_as_it_was():
        now = fleet.described(engine=engine)
        assert (fleet.running(engine), launch_of(now)) == ([NAME], launch_of(before))
        is_made_anew = "unit" in start.__name__ or before["HostConfig"]["AutoRemove"]
        assert is_made_anew or now["Id"] == before["Id"]
        return fleet.worker(HOST).get("/health").ok

    assert fleet.findings(*fleet.login(HOST)) == {}
    assert f"in the container {NAME}" in fleet.adopt()
    assert fleet.findings().keys() == {"code.behind"}
    assert fleet.variables["dsv4_env"]["TEAM"] == "search"
    fleet.run("status", "--check")
    fleet.run("verify")
    fleet.trace_a_conversation()

    fleet.add_harmless_patch()
    fleet.run("rollout", "--canary", *ALONE)
    assert (
        "unit" in start.__name__
        or start is by_docker_with_rm
        or fleet.described(engine=engine)["State"]["ExitCode"] != KILLED
    )
    (managed,) = fleet.running(engine)
    assert managed == ("dsv4ops-llm" if "unit" in start.__name__ else MANAGED)
    assert fleet.findings().keys() <= {"logging.residue"}
    fleet.run("rollback", *ALONE)
    assert is_as_it_was()

    fleet.add_forgetful_patch()
    assert fleet.json("bisect", "--gate", "parity", *ALONE)["culprits"] == [["forgetful"]]
    assert is_as_it_was()
