"""The record of a server's files, on a real Python and real files, with no lab."""

import compileall
import importlib.util
import json
import marshal
import os
import py_compile
import subprocess
import sys
import time
import venv
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.audit.checks import recorded
from orchestrator.audit.finding import Unchecked
from orchestrator.observe.observation import WorkerObservation
from orchestrator.remote.closure import fingerprints, loadable, storage
from orchestrator.remote.closure.worker import RecordableWorker
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import Server
from orchestrator.remote.releases import bytecode, install
from orchestrator.remote.releases.deploy import WorkerFolder
from tests.unit import kit

UNSAMPLED = 100_000
"""An offset in the weights that no sample covers."""


def put(path, text="x = 1\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def miscompile(source):
    compiled = Path(py_compile.compile(str(source)))
    compiled.write_bytes(compiled.read_bytes()[:16] + marshal.dumps(compile("x = 2", str(source), "exec")))


def flip(path, keep_mtime=True):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(UNSAMPLED)
        file.write(b"\1")
    if keep_mtime:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


class Host:
    def __init__(self, top):
        self.top, self.model, self.home, self.extra = top, top / "model", top / "home", top / "extra"
        venv.create(top / "venv", symlinks=True)
        self.site = next(top.glob("venv/lib/*/site-packages"))
        for name in ("sglang/__init__.py", "numpy/__init__.py", "numpy/tuning.json", "numpy-1.0.dist-info/METADATA"):
            put(self.site / name)
        for path in (self.model / "config.json", self.extra / "helper/__init__.py", self.home / "chat.jinja"):
            put(path)
        header = json.dumps({"w": {"data_offsets": [0, 9 << 20]}}).encode()
        self.weights = self.model / "model.safetensors"
        self.weights.write_bytes(len(header).to_bytes(8, "little") + header + bytes(9 << 20))
        argv = [str(top / "venv/bin/python"), "-m", "sglang.launch_server", f"--model-path={self.model}"]
        env = {"HOME": str(self.home), "PYTHONPATH": str(self.extra), "LD_LIBRARY_PATH": str(top / "lib")}
        argv += ["--chat-template", "chat.jinja"]
        self.server = Server(os.getpid(), argv, env, time.time() - 100, os.geteuid(), str(self.home), [])
        self.place = WorkerFolder(str(top / "root"), "no-such-unit")

    def deploy(self, deployment):
        self.place.deployment(deployment).mkdir(parents=True, exist_ok=True)
        self.server.env["DSV4OPS_DEPLOYMENT"] = deployment

    def record(self, occasion="accepted", is_deep=False):
        return RecordableWorker.at(self.place, None, self.server).record(occasion, is_deep)

    def outcomes(self, is_deep=False):
        facts = kit.observed().facts
        facts.closure = RecordableWorker.at(self.place, None, self.server).compare(False, True, is_deep)
        return list(recorded.check_files(WorkerObservation(kit.worker(), facts, "salt")))

    def found(self, is_deep=False):
        return [(each.id, each.severity, Path(each.subject).name) for each in self.outcomes(is_deep)]


@pytest.fixture
def host(tmp_path, monkeypatch):
    # The standard library is most of the work, and one test has it whole.
    monkeypatch.setattr(loadable, "_NEVER_IMPORTED", tuple(sys.stdlib_module_names | {"test"}))
    monkeypatch.setattr(RecordableWorker, "is_enabled", lambda self: True)
    return Host(tmp_path)


def upgrade(host):
    (host.site / "numpy-1.0.dist-info").rename(host.site / "numpy-2.0.dist-info")
    put(host.site / "numpy-2.0.dist-info/RECORD", "numpy/a.py,,\nnumpy.libs/libblas.so,,\n")
    for name in ("numpy/__init__.py", "numpy/a.py", "numpy.libs/libblas.so"):
        put(host.site / name, "x = 2\n")


def repoint(host):
    host.model.rename(host.top / "first")
    put(host.top / "second/config.json", "{}")
    (host.top / "second/model.safetensors").symlink_to(host.top / "first/model.safetensors")
    host.model.symlink_to("second")


def system_packages(host):
    settings = host.top / "venv/pyvenv.cfg"
    settings.write_text(settings.read_text() + "prompt = x\n")


CHANGES = {
    "a path file": (lambda host: put(host.site / "a.pth", "import os\n"), "code.hook", "a.pth"),
    "a hook on PYTHONPATH": (lambda host: put(host.extra / "sitecustomize.py"), "code.hook", "sitecustomize.py"),
    "a module in the working folder": (lambda host: put(host.home / "numpy.py"), "code.changed", "numpy.py"),
    "a package on PYTHONPATH": (lambda host: put(host.extra / "helper/a.py"), "code.changed", "a.py"),
    "a package's data": (lambda host: put(host.site / "numpy/tuning.json", "{}"), "code.changed", "tuning.json"),
    "bytecode with no source": (lambda host: put(host.site / "a.pyc"), "code.changed", "a.pyc"),
    "a tool of the runtime": (lambda host: put(host.top / "venv/bin/nvcc"), "code.changed", "nvcc"),
    "the environment's settings": (system_packages, "code.changed", "pyvenv.cfg"),
    "SGLang itself": (lambda host: put(host.site / "sglang/a.py"), "code.changed", "a.py"),
    "an upgrade, in one line": (upgrade, "code.package", "numpy"),
    "SGLang's bytecode": (
        lambda host: miscompile(host.site / "sglang/__init__.py"),
        "code.bytecode",
        f"__init__.{sys.implementation.cache_tag}.pyc",
    ),
    "a dependency's bytecode": (
        lambda host: miscompile(host.site / "numpy/__init__.py"),
        "code.changed",
        f"__init__.{sys.implementation.cache_tag}.pyc",
    ),
    "a new template": (lambda host: put(host.model / "chat_template.jinja"), "code.model", "chat_template.jinja"),
    "a closed file": (lambda host: host.weights.chmod(0o600), "code.model", "model.safetensors"),
    "one byte of the weights": (lambda host: flip(host.weights), "code.model", "model.safetensors"),
    "a link that moved": (repoint, "code.model", "config.json"),
    "the file of a flag": (lambda host: put(host.home / "chat.jinja", "y"), "code.file", "chat.jinja"),
    "NCCL's settings": (lambda host: put(host.home / ".nccl.conf"), "code.file", ".nccl.conf"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_found_and_nothing_else(host, name):
    change, finding, subject = CHANGES[name]
    host.record()
    change(host)
    assert host.found() == [(finding, "fail", subject)]


def test_a_library_is_only_a_warning_since_updates_change_them(host):
    host.record()
    put(host.top / "lib/libnccl.so.2")
    assert host.found() == [("code.library", "warn", "libnccl.so.2")]


def test_the_standard_library_is_in_the_record(tmp_path):
    host = Host(tmp_path)
    sets = loadable.python_sets(host.server, loadable.Interpreter.of(host.server), str(host.site / "sglang"))
    paths = {path for files in sets for path in files.paths()}
    assert {json.__file__, os.__file__} <= paths
    assert not [path for path in paths if path.startswith(f"{Path(os.__file__).parent}/test/")]


def test_a_days_ordinary_files_are_no_finding(host):
    host.record()
    for path in ("bench.py", "notes/todo.py", "nohup.out"):
        put(host.home / path)
    for path in ("README.md", "results.json", "sync.log", "config.json.bak", ".cache/config.json"):
        put(host.model / path)
    for path in ("numpy/__init__.py~", "numpy/.a.py.swp", "numpy/cubins/a.cubin", "numpy/__pycache__/a.nbi"):
        put(host.site / path)
    (host.site / "numpy/loop").symlink_to("loop")
    (host.site / "numpy/up").symlink_to("..")
    os.mkfifo(host.site / "numpy/pipe.py")
    compileall.compile_dir(host.site, quiet=2)
    os.link(host.weights, host.top / "copy")
    (host.model / "config.json").touch()
    assert host.found() == []


def test_bytecode_that_python_would_not_use_is_no_finding(host):
    miscompile(source := host.site / "sglang/__init__.py")
    put(source, "x = 333\n")
    host.record()
    assert host.found() == []


def test_edited_bytecode_is_never_accepted(host):
    miscompile(host.site / "sglang/__init__.py")
    host.record()
    host.record()
    assert [each.id for each in host.outcomes()] == ["code.bytecode"]


def test_with_no_record_that_is_said_as_info_with_the_command(host):
    (finding,) = host.outcomes()
    assert (finding.id, finding.severity, finding.fix) == ("code.no-record", "info", "dsv4ops record")


def test_a_rollout_to_another_deployment_hides_no_drift(host):
    host.deploy("first")
    host.record("restarted")
    put(host.site / "a.pth", "import os\n")
    for deployment in ("second", "second"):
        host.deploy(deployment)
        host.record("restarted")
        assert host.found() == [("code.hook", "fail", "a.pth")]


def test_a_rollout_to_another_model_is_no_drift_and_nor_is_its_rollback(host):
    host.deploy("first")
    host.record("restarted")
    first = host.server
    put(host.top / "other/config.json")
    host.server = replace(first, argv=[*first.argv, f"--model-path={host.top}/other"], env=dict(first.env))
    assert sorted(host.found()) == [("code.model", "fail", "model"), ("code.model", "fail", "other")]
    host.deploy("second")
    host.record("restarted")
    assert host.found() == []
    host.server = first
    assert host.found() == []


def test_an_accepted_change_asks_for_a_restart_until_it_has_had_one(host):
    host.record()
    put(host.model / "config.json", "{}")
    host.record()
    assert host.found() == [("code.stale-process", "warn", "recorded files")]
    host.server.started = time.time() + 100
    assert host.found() == []


def test_an_edit_that_was_undone_after_a_restart_is_still_in_the_process(host, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: host.server.started - 100)
        host.record()
    assert host.found() == []
    put(host.site / "numpy/__init__.py")
    assert host.found() == [("code.stale-process", "warn", "recorded files")]


@pytest.fixture
def large_weights(monkeypatch):
    """Too large to be hashed whole unasked."""
    init = fingerprints.Hasher.__init__
    monkeypatch.setattr(fingerprints.Hasher, "__init__", lambda self, is_deep, _=0: init(self, is_deep, 0))


@pytest.mark.usefixtures("large_weights")
@pytest.mark.parametrize(("keep_mtime", "severity"), [(True, "warn"), (False, "fail")])
def test_times_tell_of_an_edit_between_the_samples(host, keep_mtime, severity):
    host.record()
    time.sleep(0.02)
    flip(host.weights, keep_mtime)
    assert host.found() == [("code.model", severity, "model.safetensors")]


@pytest.mark.usefixtures("large_weights")
def test_deep_finds_what_no_time_tells_and_says_when_it_has_nothing_to_compare(host):
    host.record()
    (gap,) = host.outcomes(is_deep=True)
    assert isinstance(gap, Unchecked)
    assert "record --deep" in gap.reason
    host.record(is_deep=True)
    host.record()
    assert host.found(is_deep=True) == []

    flip(host.weights)
    closure = storage.Closure.load(host.place.records.parent)
    for entries in closure.sets.values():  # as after a disk's own fault
        for path, stored in entries["files"].items():
            stored[2] = os.stat(path).st_ctime_ns
    closure.save(host.place.records.parent)
    assert host.found() == []
    assert host.found(is_deep=True) == [("code.model", "fail", "model.safetensors")]


def test_only_weights_that_a_start_loads_count_as_cut_short(host):
    put(host.model / "original/consolidated.safetensors", "version git-lfs")
    put(host.model / "spare.safetensors", "version git-lfs")
    put(host.model / "model.safetensors.index.json", '{"weight_map": {"w": "model.safetensors"}}')
    host.record()
    assert host.found() == []
    os.truncate(host.weights, 1000)
    host.record()
    assert ("code.model", "fail", "model.safetensors") in host.found()


def test_a_model_whose_files_are_not_found_is_unchecked(host):
    host.server.argv.append("--model-path=someone/elsewhere")
    host.record()
    assert [type(each) for each in host.outcomes()] == [Unchecked]


def test_a_damaged_record_is_an_error_until_it_is_taken_anew(host):
    host.record()
    path = host.place.records.with_name(storage.NAME)
    assert path.stat().st_mode & 0o077 == 0
    path.write_bytes(path.read_bytes()[:50])
    for use in (host.found, lambda: host.record("restarted")):
        with pytest.raises(Problem, match="damaged; dsv4ops record"):
            use()
    host.record()
    assert host.found() == []


def test_edited_bytecode_does_not_pass_into_the_next_release(tmp_path):
    def staged(name):
        folder = tmp_path / name
        put(folder / "sglang/a.py")
        put(folder / "manifest.json", json.dumps({"format": 1, "files": {"sglang/a.py": {"sha256": "same"}}}))
        install._compile(folder, sys.executable, None)
        return folder

    first = staged("first")
    assert list(bytecode.intact(first).values()) == [True]
    compiled = Path(importlib.util.cache_from_source(first / "sglang/a.py"))
    compiled.write_bytes(compiled.read_bytes()[:16] + marshal.dumps(compile("x = 2", "a.py", "exec")))
    assert list(bytecode.intact(first).values()) == [False]
    show = [sys.executable, "-B", "-c", "import a; print(a.x)"]
    outputs = [subprocess.check_output(show, cwd=folder / "sglang") for folder in (first, staged("second"))]
    assert outputs == [b"2\n", b"1\n"]
