"""What a worker's flags need beyond SGLang's own requirements: provision adds it, and the preflight looks for it."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from orchestrator.errors import BadInput, Refused
from orchestrator.fleet import declared, libraries
from orchestrator.provision.runtimes import with_libraries
from orchestrator.remote.process.gpus import Gpu
from orchestrator.remote.releases import readiness
from orchestrator.rollout.plan import runtime
from tests.unit import kit

CUDA_13 = ["torch==2.11.0", "cuda-python>=13.0"]
NIXL = {"disaggregation-transfer-backend": "nixl"}
DEEPEP = {"moe-a2a-backend": "deepep", **NIXL}


@pytest.mark.parametrize(
    ("settings", "pins", "added"),
    [
        ({}, CUDA_13, ["mooncake-transfer-engine-cuda13==0.3.13.post1"]),
        ({}, ["cuda-python==12.9"], ["mooncake-transfer-engine==0.3.13.post1"]),
        ({"flags": {"device": "cpu"}}, CUDA_13, ["mooncake-transfer-engine-non-cuda==0.3.13.post1"]),
        ({"packages": "Mooncake_Transfer_Engine==0.3.9"}, CUDA_13, ["Mooncake_Transfer_Engine==0.3.9"]),
        ({"flags": DEEPEP}, ["sgl-deep-ep==0.1.2"], ["nixl"]),
    ],
)
def test_provision_adds_what_the_flags_need_unless_something_names_it(settings, pins, added):
    assert with_libraries([kit.worker(**settings)], pins) == [*pins, *added]


def test_a_shared_runtime_serves_each_worker_and_one_server_transfers_nothing():
    both = [kit.worker("prefill1", flags={**NIXL, "hicache-storage-backend": "mooncake"}), kit.worker(flags=NIXL)]
    assert [each.partition("-")[0] for each in with_libraries(both[::-1], [])] == ["nixl", "mooncake"]
    assert with_libraries([replace(kit.worker(), role="unified")], []) == []


def test_deepep_that_no_index_has_is_refused_with_a_way_that_works():
    with pytest.raises(Refused, match="--moe-a2a-backend deepep needs DeepEP") as caught:
        with_libraries([kit.worker(flags=DEEPEP)], CUDA_13)
    advised = caught.value.hint.split('"')[1]
    assert len(with_libraries([kit.worker(flags=DEEPEP, packages=[advised])], CUDA_13)) == 4
    assert with_libraries([kit.worker(flags=DEEPEP)], [], built=["deep_ep"]) == ["nixl"]


def test_only_other_packages_make_another_runtime():
    def python(**settings):
        return declared.runtime_python(kit.worker(**settings), "1.0")

    assert python() == python(flags=NIXL) == "/opt/dsv4ops/runtimes/1.0/bin/python"
    assert python() != python(packages=["a", "b"]) == python(packages=["b", " a"]) != python(packages=["a==1", "b"])


@pytest.mark.parametrize("line", ["--index-url https://me:secret@index.example", "a\n-e secret", "./secret.whl"])
def test_a_package_is_a_requirement_and_never_an_option_of_pip(line):
    with pytest.raises(BadInput, match="dsv4_packages: entry 2 is not like") as caught:
        kit.worker(packages=["fine", line])
    assert "secret" not in caught.value.in_one_line


@pytest.fixture
def problems(tmp_path):
    """Of this machine's Python, with programs and modules looked for in one folder."""

    def problems(*present, gpus=(), **settings):
        (tmp_path / "bin").mkdir(exist_ok=True)
        for name in present:
            (tmp_path / "bin" / name).touch(0o755)
        env = {"PATH": f"{tmp_path}/bin", "PYTHONPATH": f"{tmp_path}/bin", "CUDA_HOME": str(tmp_path)}
        tooling = readiness.Tooling(libraries.MODULES, env)
        change = SimpleNamespace(
            worker=kit.worker(**settings),
            host=readiness.survey(str(tmp_path), sys.executable, "root", "", tooling=tooling),
            target=SimpleNamespace(
                python="/py", runtime=None, release=SimpleNamespace(base_requirements=(), components=())
            ),
            observed=SimpleNamespace(facts=SimpleNamespace(gpus=gpus)),
        )
        return list(runtime.problems(change))

    return problems


def test_the_preflight_wants_the_library_even_if_it_belongs_to_no_package(problems):
    (built,), (theirs,) = problems(flags=NIXL), problems(flags=NIXL, python="/py")
    assert built.endswith(
        "needs NIXL, which the runtime /py lacks; add nixl to dsv4_packages, then run dsv4ops provision"
    )
    assert theirs.endswith("install nixl there")
    assert problems("nixl.py", flags=NIXL) == []


def test_the_preflight_holds_a_runtime_to_the_extra_packages(problems):
    assert problems("mooncake.py", packages=["pytest", "pytest @ https://wheels.example/pytest.whl"]) == []
    assert problems(packages=["absent==1"]) == [
        "the runtime /py differs from dsv4_packages: absent is missing, needs ==1"
    ]


def test_the_preflight_wants_compilers_only_for_a_gpu(problems):
    gpus = [Gpu("B200", "10.0", "580")]
    assert problems("mooncake.py") == problems(gpus=gpus, flags={"device": "cpu"}) == []
    assert [each.split("there is no ")[1].split(";")[0] for each in problems(gpus=gpus)] == ["nvcc", "c++"]
    assert problems("nvcc", "c++", gpus=gpus) == []
