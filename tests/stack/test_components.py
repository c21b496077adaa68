"""Git bases and compiled components, on the small repository in upstream/."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from orchestrator.fleet.model import Machine
from orchestrator.fleet.transport.ssh import Sessions
from orchestrator.remote.releases import staging
from orchestrator.stack import build_release, open_stack
from tests.stack.kit import CLI, commit, diff, git, make_repository, make_wheel, snapshot, write_files

UPSTREAM = {
    name: data.decode() for name, data in snapshot(Path(__file__).with_name("upstream")).items() if "cache" not in name
}
DIRECT = '"$PYTHON" backend.py'
ASK = "import sglang; print(sglang.answer())"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="compiles a Linux extension")


def change(path, old, new, moved_to=None):
    return diff(UPSTREAM[path], UPSTREAM[path].replace(old, new), moved_to or path)


TRIPLE = change("sgl-kernel/csrc/scale.c", "* 2", "* 3")
SHOUT = change("python/sglang/__init__.py", "says", "shouts")


@pytest.fixture
def repository(ws, tmp_path):
    folder = make_repository(tmp_path / "repo", {}, UPSTREAM)
    configure(ws, folder)
    return folder


def configure(ws, repository, ref="v1.0", **kernel):
    """Without pip, which takes a second for each build."""
    components = {"sglang": {"build": DIRECT}, "sgl-kernel": {"build": DIRECT, **kernel}}
    ws.rebased_by_hand(yaml.safe_dump({"base": {"git": str(repository), "ref": ref}, "components": components}))


def answer(folder):
    return subprocess.check_output([sys.executable, "-B", "-c", ASK], cwd=folder, text=True).strip()


def built(ws, *arguments):
    """The components that a build had to compile."""
    return [line.split()[1] for line in ws.run("build", *arguments).stderr.splitlines() if line.startswith("building")]


def test_only_a_new_source_command_or_target_compiles(ws, repository):
    ws.put(triple=TRIPLE, shout=SHOUT)
    assert built(ws) == ["sglang", "sgl-kernel"]
    assert built(ws, "--without", "shout") == []
    assert built(ws, "--without", "triple") == ["sgl-kernel"]
    assert built(ws, "--gpu", "12.0") == ["sgl-kernel"]
    assert built(ws, "--gpu", "sm120") == []
    release = build_release(open_stack(ws.root, None))
    assert answer(release.tree()) == "python shouts 63"
    assert release.id == ws.json("patch", "check")["release"] != ws.json("build", "--without", "triple")["release"]
    manifest = json.loads(release.manifest.read_text())
    assert manifest["files"]["sgl_kernel.abi3.so"]["patches"] == manifest["components"][0]["patches"] == ["triple"]
    assert (release.tree() / "manifest.json").read_bytes() == release.manifest.read_bytes()
    configure(ws, repository, build=f"true; {DIRECT}")
    assert built(ws) == ["sgl-kernel"]


def test_patches_to_what_the_package_is_built_from_reach_its_wheel(ws, repository):
    pins = change("python/pyproject.toml", "numpy", "numpy<9")
    ws.put(pins=pins, table=change("python/sglang/table.in", "generated", "patched"))
    release = build_release(open_stack(ws.root, None))
    assert release.base_requirements == ("numpy<9",)
    assert (release.tree() / "sglang/table.txt").read_text().startswith("PATCHED")


def test_a_folder_that_no_component_builds_is_outside_the_base(ws, tmp_path):
    folder = make_repository(tmp_path / "repo", {}, UPSTREAM | {"gateway/main.rs": "old\n"})
    (folder / "python/sglang/link.py").symlink_to("__init__.py")
    commit(folder, "Link")
    configure(ws, folder, "main")
    ws.put(gateway=diff("old\n", "new\n", "gateway/main.rs"), link=diff("x\n", "y\n", "python/sglang/link.py"))
    assert ws.statuses(code=1) == {"gateway": "outside-base", "link": "outside-base"}
    configure(ws, folder, "main", inputs=["gateway"])
    assert ws.statuses("--without", "link")["gateway"] == "applied"


def test_a_branch_stays_at_its_pinned_commit_until_a_rebase(ws, repository, tmp_path):
    configure(ws, repository, "main")
    ws.put(triple=TRIPLE)
    pinned = ws.json("patch", "check")["release"]
    commit(repository, "More", {"python/sglang/more.py": ""})
    shutil.rmtree(tmp_path / "cache")
    assert ws.json("patch", "check")["release"] == pinned
    assert ws.json("patch", "rebase", f"{repository}@main")["release"] == ws.json("patch", "check")["release"] != pinned
    assert "need a git base" in ws.refuses("patch", "rebase", ws.wheel)
    write_files(ws.stack, {"stack.lock": f"format: 1\npins: {{git main: {'f' * 40}}}"})
    assert "wrong hash" in ws.refuses("build")


def test_a_base_that_cannot_be_had_is_named(ws, repository, tmp_path):
    configure(ws, repository, git(repository, "rev-parse", "--short=10", "HEAD").strip())
    assert ws.statuses() == {}
    configure(ws, repository, "v9")
    assert 'no branch, tag or commit "v9"' in ws.refuses("build")
    configure(ws, tmp_path / "nowhere")
    assert "could not fetch" in ws.refuses("build", code=3)
    configure(ws, make_repository(tmp_path / "other", {"x": ""}))
    assert "not laid out as SGLang" in ws.refuses("build")


@pytest.mark.runtime
def test_a_build_that_goes_wrong_says_how(ws, repository, tmp_path):
    foreign = make_wheel(tmp_path, {}, tag="cp27-cp27m-win32")
    for kernel, code, cause in [
        ({"build": "echo no such header; exit 7"}, 1, "failed with status 7\n  no such header"),
        ({"build": "true"}, 1, "left no sound wheel"),
        ({"build": "sleep 60", "timeout": 1}, 3, "past its timeout"),
        ({"build": f'cp {foreign} "$OUT"'}, 1, "does not run on"),
        ({"build": f'cp {ws.wheel} "$OUT"'}, 2, "so does another part of the release"),
        ({"source": "nowhere"}, 2, "has no source"),
    ]:
        configure(ws, repository, **kernel)
        assert cause in ws.refuses("build", code=code)
    assert "not a compute capability" in ws.refuses("build", "--gpu", "blackwell")


@pytest.mark.runtime
def test_a_killed_build_and_two_at_once_leave_the_cache_sound(ws, repository, tmp_path):
    count, hold = tmp_path / "count", tmp_path / "hold"
    hold.touch()
    configure(ws, repository, build=f"echo $$ >>{count}; while [ -e {hold} ]; do sleep 0.05; done; {DIRECT}")
    ws.put(triple=TRIPLE)
    with subprocess.Popen([*CLI, "build"], env=os.environ | {"TMPDIR": str(tmp_path)}) as doomed:
        while not (count.exists() and count.read_text()):
            assert doomed.poll() is None
            time.sleep(0.02)
        doomed.kill()
    os.killpg(int(count.read_text()), signal.SIGKILL)
    hold.unlink()
    both = [subprocess.Popen([*CLI, "build", "--json"], stdout=subprocess.PIPE) for _ in range(2)]
    one, other = (json.loads(process.communicate()[0]) for process in both)
    assert one == other
    assert len(count.read_text().split()) == 2
    assert answer(build_release(open_stack(ws.root, None)).tree()) == "python says 63"


@pytest.mark.runtime
@pytest.mark.parametrize("kernel", ["sgl-kernel", "python/sglang/kernels/aot"])
def test_sglangs_own_layouts_need_no_settings_and_pip_installs_the_result(ws, tmp_path, kernel):
    files = {name.replace("sgl-kernel", kernel): text for name, text in UPSTREAM.items()}
    ws.rebased_by_hand(f"base: {{git: {make_repository(tmp_path / 'repo', {}, files)}, ref: v1.0}}")
    ws.put(triple=change("sgl-kernel/csrc/scale.c", "* 2", "* 3", f"{kernel}/csrc/scale.c"), shout=SHOUT)
    wheels = ws.run("build", "--wheel", "out").stdout.splitlines()[1:]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--target", tmp_path / "site", *wheels], check=True)
    assert answer(tmp_path / "site") == "python shouts 63"


@pytest.mark.runtime
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_cuda_file_is_compiled_for_sm_120(ws, repository):
    source = """\
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 1200
#error compiled for another GPU
#endif
extern "C" __global__ void patched_scale(float *x) { x[threadIdx.x] *= 3; }
"""
    ws.put(cuda=diff("", source, "sgl-kernel/csrc/scale.cu"))
    cubin = (build_release(open_stack(ws.root, None), gpus=["12.0"]).tree() / "scale.sm_120.cubin").read_bytes()
    assert cubin.startswith(b"\x7fELF")
    assert b"patched_scale" in cubin
    assert "compiled for another GPU" in ws.refuses("build", "--gpu", "sm100", code=1)


@pytest.mark.lab
@pytest.mark.full
def test_a_builder_host_compiles_for_the_fleet_and_a_worker_runs_the_result(ws, repository, hosts):
    lab = hosts("builder1", "worker1")
    variables = {
        "ansible_ssh_common_args": f"-F {lab.ssh_config}",
        "ansible_python_interpreter": f"{sys.base_prefix}/bin/python3",
        "dsv4_gpu_compute_cap": "12.0",
        "dsv4_decode_port": 30001,
    }
    groups = {group: {"hosts": {"worker1": None}} for group in ("prefill", "decode", "router")}
    inventory = {"all": {"vars": variables, "children": {**groups, "builder": {"hosts": {"builder1": None}}}}}
    write_files(ws.root, {"inventories/fleet.yml": yaml.safe_dump(inventory)})
    ws.put(triple=TRIPLE, shout=SHOUT)
    assert ws.run("build").stderr.count("on builder1") == 2

    release = build_release(open_stack(ws.root, None), gpus=["12.0"])
    subprocess.run(["scp", "-F", lab.ssh_config, release.base_wheel, release.overlay, "worker1:/tmp"], check=True)
    with Sessions() as sessions:
        worker = sessions[Machine("worker1", ssh_arguments=("-F", str(lab.ssh_config)))]
        worker.call(staging.stage, f"/tmp/{release.base_wheel.name}", f"/tmp/{release.overlay.name}", "/opt/release")
    assert lab.sh("worker1", f"cd /opt/release && sudo -u sglang python3 -c '{ASK}'").strip() == "python shouts 63"
    assert lab.sh("worker1", "cat /opt/release/sgl_kernel-*/built-by").strip() == "builder1 for 120"

    ws.put(broken=change("sgl-kernel/csrc/scale.c", "* 2", "* undeclared"))
    assert "undeclared" in ws.refuses("build", code=1)
    assert "dsv4ops-build" not in lab.sh("builder1", "ls /var/tmp")
