"""A container that `docker run` started and that was patched in every way, on a real engine."""

import shlex

import pytest

from orchestrator.lab import serving, system
from orchestrator.lab.containers import IMAGE, NAME
from orchestrator.lab.serving import start_router
from orchestrator.remote.containers.carrying import options_of
from orchestrator.remote.containers.container import Container
from orchestrator.remote.containers.engine import Engine
from orchestrator.remote.waiting import wait_until
from tests.conftest import lab_name
from tests.containers.labs import ALONE, HOST, MANAGED, PACKAGE, engine_hosts
from tests.fleetkit import KERNEL

pytestmark = [pytest.mark.lab, pytest.mark.timeout(900)]
KEY, TOKEN = "sk-of-the-lab-0123456789", "hf_abcdefghijklmnopqrstuvwxyz012345"


def rebuild(fleet, tag, line, base=IMAGE):
    fleet.lab.write(HOST, "/srv/build/Dockerfile", f"FROM {base}\n{line}\n")
    fleet.sh(HOST, f"docker build --quiet --network host --tag {tag} /srv/build")


def test_a_patched_container_is_audited_adopted_replaced_and_brought_back(fleet):
    fleet.lab.write(HOST, "/srv/kernel.py", (fleet.source / KERNEL).read_text() + "# mounted\n")
    fleet.lab.write(HOST, "/srv/hooks/sitecustomize.py", "import sglang\n")
    script = f"echo '# edited' >>{PACKAGE}/srt/worker.py; exec {fleet.server()}"
    mounts = [f"--volume=/srv/kernel.py:{PACKAGE}/srt/kernel.py:ro", "--volume=/srv/hooks:/hooks"]
    more = ["--restart=always", "--ulimit=nofile=4096", "--health-cmd=true", "--env=PYTHONPATH=/hooks"]
    fleet.start_container(*mounts, *more, command=f'sh -c "{script}"')
    fleet.sh(HOST, f"echo 'X = 1' >/srv/extra.py && docker cp /srv/extra.py {NAME}:{PACKAGE}/srt/")
    before = fleet.described()

    found = fleet.findings(*fleet.login(HOST))
    assert {each["subject"]: each["source"] for each in found["code.modified"] + found["code.extra"]} == {
        KERNEL: "mounted from /srv/kernel.py",
        "sglang/srt/worker.py": "copied in, or written by a script at its start",
        "sglang/srt/extra.py": "copied in, or written by a script at its start",
    }
    assert [each["subject"] for each in found["code.hook"]] == ["/hooks/sitecustomize.py"]

    assert "its health check" in fleet.adopt()
    edits = (fleet.stack / "hand-edits.patch").read_text()
    assert all(line in edits for line in ("+# mounted", "+# edited", "+X = 1"))
    assert not any("kernel.py" in option for option in fleet.variables["dsv4_container_args"])

    fleet.declare(dsv4_api_key=KEY, dsv4_env={"HF_TOKEN": TOKEN})
    fleet.run("rollout", *ALONE)
    managed = fleet.described(MANAGED)
    assert not [secret for secret in (KEY, TOKEN) if secret in str(managed)]
    assert fleet.process(HOST)["env"]["HF_TOKEN"] == TOKEN
    assert fleet.worker(HOST).get("/server_info").status == 401
    assert [managed["HostConfig"][key] for key in ("Ulimits", "ShmSize")] == [
        before["HostConfig"][key] for key in ("Ulimits", "ShmSize")
    ]
    assert [mount["RW"] for mount in managed["Mounts"] if mount["Destination"] == PACKAGE] == [False]
    assert fleet.findings().keys() == {"code.hook", "logging.key-in-log"}

    # What a reboot does to containers.
    fleet.sh(HOST, "systemctl stop sglang-dsv4 && systemctl restart docker && systemctl start sglang-dsv4")
    fleet.await_health()
    assert fleet.running() == [MANAGED]
    fleet.sh(HOST, f"docker update --restart=always {NAME}")
    assert [each["subject"] for each in fleet.findings()["fleet.rival-container"]] == [NAME]

    fleet.run("rollback", *ALONE)
    now = fleet.described()
    assert (fleet.running(), now["Id"], now["HostConfig"]) == ([NAME], before["Id"], before["HostConfig"])


@pytest.mark.full
def test_a_tag_that_moves_is_drift_and_no_rollout_follows_it(fleet):
    fleet.start_container()
    fleet.adopt()
    first = fleet.described()["Image"]
    fleet.lab.write(HOST, "/srv/build/kernel.py", (fleet.source / KERNEL).read_text() + "# newer\n")
    rebuild(fleet, IMAGE, f"COPY kernel.py {PACKAGE}/srt/")
    assert [each["subject"] for each in fleet.findings()["code.image-moved"]] == [IMAGE]

    fleet.add_harmless_patch()
    fleet.run("rollout", *ALONE)
    assert fleet.described(MANAGED)["Image"] == first

    fleet.run("patch", "rebase", f"image:{IMAGE}")
    fleet.run("rollout", *ALONE)
    assert fleet.described(MANAGED)["Image"] != first
    assert "# newer" in fleet.sh(HOST, f"docker exec {MANAGED} cat {PACKAGE}/srt/kernel.py")
    assert fleet.findings() == {}

    fleet.declare(dsv4_container_args=[*fleet.variables["dsv4_container_args"], "--ulimit nofile=999"])
    assert [each["subject"] for each in fleet.findings()["env.container"]] == ["--ulimit=nofile"]
    fleet.run("rollback", *ALONE)
    assert fleet.described(MANAGED)["Image"] == first


@pytest.mark.full
def test_an_image_that_changes_its_own_clone_is_reported(fleet):
    fleet.lab.write(HOST, "/srv/build/kernel.py", (fleet.source / KERNEL).read_text() + "# ours\n")
    rebuild(fleet, "ours:1", f"COPY kernel.py {PACKAGE}/srt/")
    fleet.start_container(image="ours:1")
    found = fleet.findings(*fleet.login(HOST))
    assert {key: each["detail"] for key, (each,) in found.items()} == {"code.in-image": KERNEL}


@pytest.mark.full
def test_an_image_built_from_the_context_audits_as_that_release(fleet):
    fleet.start_container()
    fleet.adopt()
    fleet.add_patch("rounding", KERNEL, "ROUNDING = 0.0", "ROUNDING = 0.01", header='Env: NOTE=a "$b" \\c')
    release = fleet.json("build", "--image", "context")["release"]
    context = fleet.workspace / "context"
    assert len([path for path in context.rglob("*.py") if path.name != "_version.py"]) == 1

    build = " ".join(fleet.lab.ssh_command(HOST, "docker build --quiet --tag patched:1 -"))
    system.run("bash", "-o", "pipefail", "-c", f"tar -C {context} -c . | {build}")
    layers = "docker image inspect --format '{{len .RootFS.Layers}}'"
    assert fleet.sh(HOST, f"{layers} {IMAGE} patched:1").split() == ["1", "2"]
    fleet.sh(HOST, f"docker rm --force {NAME}")
    fleet.start_container(image="patched:1")

    assert fleet.process(HOST)["env"]["NOTE"] == 'a "$b" \\c'
    assert (fleet.releases(), fleet.findings()) == ({HOST: release}, {})
    fleet.sh(HOST, f"docker exec {NAME} sh -c 'echo >>{PACKAGE}/srt/kernel.py'")
    assert "rounding" in fleet.findings()["code.modified"][0]["message"]


@pytest.mark.full
def test_an_image_is_pulled_while_the_old_worker_serves_and_a_toggle_pulls_none(request, tmp_path, standin_runtime):
    registry, remote = system.host_packages("registry", ["docker-registry"]), "127.0.0.1:5001/sglang:next"
    with engine_hosts(lab_name(request), tmp_path, standin_runtime, packages=[registry]) as fleet:
        storage = {"filesystem": {"rootdirectory": "/srv/registry"}}
        fleet.write_yaml("/srv/registry.yml", {"version": 0.1, "storage": storage, "http": {"addr": "127.0.0.1:5001"}})
        fleet.sh(HOST, "systemd-run --quiet --unit registry docker-registry serve /srv/registry.yml")
        fleet.start_container()
        fleet.adopt()
        rebuild(fleet, remote, "LABEL next=1")
        assert wait_until(lambda: fleet.sh(HOST, f"docker push {remote} || true").count("digest:"), 30)
        pin = fleet.sh(HOST, f"docker image inspect --format '{{{{index .RepoDigests 0}}}}' {remote}").strip()
        fleet.sh(HOST, f"docker rmi {remote} && systemctl kill --signal STOP registry")

        fleet.declare(dsv4_image=pin)
        rollout = fleet.start("rollout", *ALONE)
        assert wait_until(lambda: fleet.sh(HOST, "pgrep -f 'docker pul[l]' || true"), 120)
        assert (fleet.running(), fleet.worker(HOST).get("/health").ok) == ([NAME], True)
        fleet.sh(HOST, "systemctl kill --signal CONT registry")
        said = rollout.communicate()
        assert rollout.returncode == 0, said
        assert fleet.described(MANAGED)["Config"]["Image"] == pin

        images = fleet.sh(HOST, "systemctl stop registry; docker images --all --quiet")
        fleet.add_harmless_patch()
        fleet.run("rollout", *ALONE)
        assert (fleet.sh(HOST, "docker images --all --quiet"), fleet.findings()) == (images, {})


@pytest.mark.full
def test_replicas_in_containers_roll_with_no_failed_request_and_a_bad_release_is_undone(
    request, tmp_path, standin_runtime
):
    hosts = ("server1", "server2")
    with engine_hosts(lab_name(request), tmp_path, standin_runtime, hosts, has_router=True) as fleet:
        for host in hosts:
            fleet.start_container("--restart=always", host=host)
        start_router(fleet.lab, dict.fromkeys(hosts, "unified"))
        fleet.adopt()
        fleet.add_harmless_patch()
        fleet.add_forgetful_patch()
        fleet.add_patch("crash", "sglang/launch_server.py", "    worker = Worker(args)", "    1 / 0", on=False)
        with fleet.load(pause=0.2) as load:
            assert "parity" in fleet.run("rollout", "--canary", "--yes", expect=1).stdout
            crashed = fleet.run("rollout", "--with", "crash", "--yes", expect=1)
            assert "ZeroDivisionError" in crashed.stdout + crashed.stderr
            assert [fleet.running(host=host) for host in hosts] == [[NAME], [NAME]]
            fleet.run("rollout", "--canary", "--without", "forgetful", "--yes")
            fleet.run("restart", "server1", "--yes")
        assert (load.failures, [fleet.running(host=host) for host in hosts]) == ([], [[MANAGED], [MANAGED]])


@pytest.mark.full
def test_an_image_that_has_sglang_elsewhere_is_a_base_too(fleet):
    fleet.sh(HOST, f"mkdir -p /srv/build && id=$(docker create {IMAGE}) && docker export $id | tar -C /srv/build -x")
    move = "mkdir -p app && mv sgl-workspace/sglang/python/sglang app/ && rm -r sgl-workspace"
    python = "/usr/bin/python3 $(ldd /usr/bin/python3 | grep -o '/[^ ]*')"
    move += f" && mkdir usr/lib usr/lib64 && cp -rL --parents {python} . && cp -a /usr/lib/python3.11 usr/lib/"
    changes = f"--change 'ENV PATH={serving.venv_of(fleet.runtime)}/bin:/usr/bin' --change 'ENV PYTHONPATH=/app'"
    fleet.sh(HOST, f"cd /srv/build && {move} && tar c . | docker import {changes} - other:1")
    fleet.start_container(image="other:1")
    assert fleet.findings(*fleet.login(HOST)) == {}
    fleet.adopt()
    fleet.add_harmless_patch()
    fleet.run("rollout", "--canary", *ALONE)
    assert fleet.findings() == {}


@pytest.mark.full
def test_the_options_that_are_carried_make_the_same_container(fleet):
    """The engine takes GPUs and limits at `create`, though this host could not start with them."""
    options = """--gpus '"device=0,1"' --device /dev/infiniband --device /dev/a:/dev/b:r --ipc host --privileged
        --shm-size 32g --ulimit memlock=-1 --ulimit stack=67108864:67108865 --cap-add IPC_LOCK --group-add video
        --cpuset-cpus 0 --pids-limit 4096 -u 1000:1000 --add-host db:192.0.2.1 --sysctl kernel.shmmax=1 -h gpu
        --security-opt seccomp=unconfined --tmpfs /scratch:size=1g -v /srv:/models:ro -v cache:/root/.cache
        --mount type=bind,src=/etc,dst=/host-etc,readonly -p 127.0.0.1:30000:8080 -p 9000:9000/udp -l team=search"""
    fleet.sh(HOST, f"docker create --name one {' '.join(options.split())} {IMAGE}")
    one = Container(Engine("docker"), fleet.described("one"))
    carried, left = options_of(one, {})
    fleet.sh(HOST, f"docker create --name two {shlex.join(carried)} {IMAGE}")
    two = Container(Engine("docker"), fleet.described("two"))

    def described(container):
        mounts = [(mount["Source"], mount["Destination"], mount["RW"]) for mount in container.mounts]
        settings = {key: value for key, value in container.host_config.items() if key not in ("Binds", "Mounts")}
        settings["Ulimits"].sort(key=str)
        return mounts, settings, [container.config[key] for key in ("User", "Hostname", "Labels")]

    assert (described(two), left) == (described(one), [])


@pytest.mark.full
def test_a_server_that_was_started_with_exec_is_audited_and_not_replaced_unasked(fleet):
    fleet.sh(HOST, fleet.run_line("--detach", "--network=host", command="sleep infinity"))
    fleet.sh(HOST, f"docker exec --detach {NAME} sh -c 'exec {fleet.server()} >>/tmp/server.log 2>&1'")
    fleet.await_health()
    fleet.adopt()
    assert fleet.findings().keys() == {"code.behind"}
    fleet.trace_a_conversation()
    refused = fleet.run("rollout", *ALONE, expect=1)
    assert "would not start with it" in refused.stdout + refused.stderr
    assert fleet.running() == [NAME]
