"""The findings that tests/drift/table.py cannot plant cheaply. Each starts from a worker on which it is quiet."""

from dataclasses import replace

import pytest

from orchestrator.audit.catalogue import CHECKS, FINDINGS
from orchestrator.audit.checks import check_worker
from orchestrator.audit.checks.code import Target, UnknownTarget
from orchestrator.audit.finding import Finding
from orchestrator.audit.run import judge
from orchestrator.encoding import CaseResult, Vectors
from orchestrator.fleet.store.record import RolloutOptions, Run, WorkerStep
from orchestrator.observe.observation import Conformance, FleetObservation, RouterObservation
from orchestrator.remote.closure.boot import Boot
from orchestrator.remote.closure.closure import ClosureFacts
from orchestrator.remote.closure.router import RouterClosure
from orchestrator.remote.logs.marker import Marker
from orchestrator.remote.process.gpus import Gpu
from orchestrator.remote.routers.facts import Member, RouterFacts
from orchestrator.remote.sglang.registry import Override
from orchestrator.remote.store import LeaseHolder
from orchestrator.remote.systemd.scripts import expanded_in
from tests.unit import kit

ALL = ["env", "logging", "code", "fleet"]
SM120 = Override("SGLANG_OPT_USE_TOPK_V2", "False", ["model_arch in ['DeepseekV4ForCausalLM']", "is_sm120_supported()"])


def ids(results):
    found = [each for each in results if isinstance(each, Finding) and each.id != "fleet.gpu-undeclared"]
    assert {each.id for each in found} <= set(FINDINGS)
    return {(each.id, each.severity) for each in found}


def logs_at(level):
    def plant(facts):
        facts.effective.update(log_requests=True, log_requests_level=level)
        facts.sinks.marker = Marker(["the journal"], ["the journal"] * (level > 1))

    return plant


def variable(name, value):
    return lambda facts: facts.launch.env.update({name: value})


def flag(**values):
    return lambda facts: facts.effective.update(values)


@pytest.mark.parametrize(
    ("check", "plant", "expected"),
    [
        ("env", flag(sampling_defaults="openai"), ("env.flag-added", "fail")),
        ("env", flag(port=1), ("env.flag-overridden", "info")),
        ("env", lambda facts: facts.launch.newer_files.append("/start.sh"), ("env.file-changed", "warn")),
        ("env", lambda facts: facts.unit.missing_env_files.append("/gone"), ("env.not-restarted", "fail")),
        ("logging", logs_at(0), ("logging.requests", "warn")),
        ("logging", logs_at(3), ("logging.requests", "fail")),
        ("logging", flag(log_requests=True), ("logging.requests-at-restart", "warn")),
        ("logging", flag(kv_events_config="{}"), ("logging.sink", "warn")),
        ("logging", flag(debug_tensor_dump_output_folder="/d"), ("logging.sink", "fail")),
        ("logging", flag(msprobe_dump_config="/c"), ("logging.sink", "fail")),
        ("logging", flag(hicache_storage_backend="file"), ("logging.sink", "warn")),
        ("logging", flag(enable_response_store=True), ("logging.sink", "info")),
        ("logging", variable("SGLANG_KERNEL_API_LOGLEVEL", "10"), ("logging.sink", "fail")),
        ("logging", variable("SGLANG_KERNEL_API_LOGLEVEL", "3"), None),
        ("logging", variable("SGLANG_CUDA_COREDUMP", "1"), ("logging.sink", "warn")),
        ("logging", variable("SGLANG_LOGGING_CONFIG_PATH", "/c"), ("logging.sink", "warn")),
        ("logging", variable("SGLANG_LOG_REQUEST_HEADERS", "Authorization"), ("logging.sink", "fail")),
        ("code", lambda facts: setattr(facts.code, "manifest_intact", False), ("code.manifest", "fail")),
        ("fleet", lambda facts: setattr(facts, "health_problem", "HTTP 503"), ("fleet.unhealthy", "fail")),
        ("fleet", lambda facts: setattr(facts.state, "restarts", 1), ("fleet.restarted", "warn")),
        ("fleet", lambda facts: setattr(facts.process, "owns_port", False), ("fleet.port-taken", "fail")),
    ],
)
def test_a_check_is_quiet_and_then_fires(check, plant, expected):
    observed = kit.observed()
    assert ids(check_worker(observed, ALL)) == set()
    plant(observed.facts)
    assert ids(check_worker(observed, [check])) == {expected} - {None}


def test_what_systemd_and_a_shell_set_is_no_drift_and_neither_is_an_ignored_name():
    observed = kit.observed(env_ignore=["DD_*"])
    observed.facts.launch.env.update(INVOCATION_ID="1", SHLVL="1", PATH="/bin", DD_ENV="prod")
    assert ids(check_worker(observed, ["env"])) == set()


def test_a_variable_that_nothing_reads_is_a_warning_unless_the_code_reads_it_directly():
    observed = kit.observed(env={"SGLANG_OF_MY_OWN": "1"})
    assert ids(check_worker(observed, ["env"])) == {("env.unknown", "warn")}
    observed.facts.launch.rules.read_directly.append("SGLANG_OF_MY_OWN")
    assert ids(check_worker(observed, ["env"])) == set()


@pytest.mark.parametrize(
    ("capability", "value", "fires"), [("12.0", "1", True), ("12.0", "0", False), ("10.0", "1", False)]
)
def test_an_override_counts_only_on_the_hardware_that_causes_it(capability, value, fires):
    observed = kit.observed(env={SM120.name: value})
    observed.facts.launch.rules.overrides.append(SM120)
    observed.facts.launch.rules.types[SM120.name] = "EnvStr"
    observed.facts.gpus.append(Gpu("card", capability, "580.1"))
    assert bool(ids(check_worker(observed, ["env"]))) == fires


@pytest.mark.parametrize("declared", [{"gpu_compute_cap": 12.0}, {"gpu_driver": "58"}, {"gpu_model": "RTX PRO 6000"}])
def test_each_gpu_property_is_compared(declared):
    observed = kit.observed(**declared)
    observed.facts.gpus.append(Gpu("NVIDIA B200", "10.0", "580.65.06"))
    assert ids(check_worker(observed, ["fleet"])) == {("fleet.gpu", "fail")}


def fleet_of(*workers, run=None, lock=None, **changes):
    members = [each.worker.member for each in workers]
    facts = RouterFacts("active", members, None, [each.url for each in members], [], {}, None, False)
    return FleetObservation(list(workers), [RouterObservation(kit.router(), replace(facts, **changes), lock, run)])


def report(observation, checks=ALL, target=None):
    return judge(kit.inventory(*(each.worker for each in observation.workers)), observation, checks, target)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, set()),
        ({"members": [kit.worker().member, Member("http://other.example:1", "decode")]}, {"fleet.stranger"}),
        ({"members": [replace(kit.worker().member, role="regular")]}, {"fleet.router-entry"}),
        ({"members": [replace(kit.worker().member, healthy=False)]}, {"fleet.router-entry"}),
        ({"starts_with": []}, {"fleet.router-unit"}),
        ({"members": None, "active": "failed"}, {"fleet.down"}),
        ({"flags": {"--history-backend": ["postgres"]}}, {"logging.sink"}),
        ({"key_in_unit": True}, {"logging.key-in-argv"}),
    ],
)
def test_the_router(changes, expected):
    assert {identifier for identifier, _ in ids(report(fleet_of(kit.observed(), **changes)).findings)} == expected


@pytest.mark.parametrize(
    ("launch", "fires"),
    [({"python": "/venv/bin/python"}, True), ({"is_foreign": True}, False), ({"active": "inactive"}, False)],
    ids=["sglang-router", "nginx", "a stopped nginx"],
)
def test_declared_router_flags_are_asked_only_of_a_unit_that_starts_a_router(launch, fires):
    (router,) = fleet_of(kit.observed(), **launch).routers
    closure = RouterClosure(Boot(is_enabled=True), ClosureFacts(is_recorded=True))
    router = replace(router, router=kit.router(router_flags={"host": "0.0.0.0"}), closure=closure)
    findings = report(FleetObservation([kit.observed()], [router])).findings
    assert (("fleet.router-launch", "fail") in ids(findings)) == fires


def test_an_advised_drain_spares_the_other_worker_on_the_box():
    on_a_box = kit.observed("box1")
    findings = report(fleet_of(on_a_box, members=[replace(on_a_box.worker.member, role="regular")])).findings
    fixes = {each.id: each.fix for each in findings}
    assert "dsv4ops drain box1/decode," in fixes["fleet.router-entry"]


def test_a_rollout_explains_a_missing_worker_only_while_someone_holds_the_lock():
    step = WorkerStep(host="decode1", role="decode", deployment="d", python="p", restart=True, stage="switching")
    run = Run(id="1", owner="ops", stack="s", release="r", patches=[], options=RolloutOptions(), steps=[step])
    live = report(fleet_of(kit.observed(), members=[], run=run, lock=LeaseHolder("ops", "a rollout", "token")))
    assert live.verdict == "clean"
    assert all(each.in_rollout for each in live.findings)
    dead = report(fleet_of(kit.observed(), members=[], run=run))
    assert ids(dead.findings) == {("fleet.not-in-router", "fail"), ("fleet.unfinished-rollout", "fail")}


def test_unknown_is_never_clean_and_a_definite_fault_wins():
    observed = kit.observed()
    assert report(fleet_of(observed)).verdict == "clean"
    assert report(fleet_of(observed), target=UnknownTarget("the base cannot be downloaded")).verdict == "incomplete"
    observed.facts.sinks.marker_problem = "no answer"
    assert report(fleet_of(observed)).verdict == "incomplete"
    observed.facts.health_problem = "HTTP 503"
    assert report(fleet_of(observed)).verdict == "drift"


def test_being_behind_fails_only_when_strict():
    behind = report(fleet_of(kit.observed()), target=Target("abc"))
    assert (ids(behind.findings), behind.verdict) == ({("code.behind", "warn")}, "clean")
    assert replace(behind, strict=True).verdict == "drift"


def conforming(host, status="pass", digest="a", **changes):
    sound = Conformance([CaseResult("case", "rule", status, digest=digest)], "preview", True, None, Vectors(4))
    return replace(kit.observed(host), conformance=replace(sound, **changes))


@pytest.mark.parametrize(
    ("changes", "expected", "verdict"),
    [
        ({}, set(), "clean"),
        ({"status": "info"}, {("encoding.deliberate", "info")}, "clean"),
        ({"status": "unknown"}, set(), "incomplete"),
        ({"vectors": Vectors(0)}, {("encoding.no-vectors", "info")}, "clean"),
        ({"vectors": Vectors(4, ("test_input_2.json",))}, {("encoding.vectors", "fail")}, "drift"),
        ({"has_encoder": False}, {("encoding.no-encoder", "info")}, "clean"),
        ({"has_encoder": False, "encoder_problem": "it crashed"}, set(), "incomplete"),
    ],
)
def test_encoding(changes, expected, verdict):
    result = report(fleet_of(conforming("decode1", **changes)), ["encoding"])
    assert (ids(result.findings), result.verdict) == (expected, verdict)


def test_of_workers_that_disagree_the_wrong_ones_are_named_even_if_they_are_more():
    workers = [conforming("prefill1"), conforming("decode1", "fail", "b"), conforming("decode2", "fail", "b")]
    found = report(fleet_of(*workers), list(CHECKS)).findings
    assert [each.host for each in found if each.id == "encoding.workers-disagree"] == ["decode1", "decode2"]


def test_a_variable_that_the_start_itself_uses_is_not_one_to_remove():
    script = "exec python -m x $SGLANG_EXTRA\nexport SGLANG_PASSED=${SGLANG_PASSED:-1}\n# $SGLANG_OLD\n"
    observed = kit.observed(env=dict.fromkeys(["SGLANG_EXTRA", "SGLANG_PASSED", "SGLANG_OLD"], "1"))
    observed.facts.launch.expanded = expanded_in(script)
    assert [each.subject for each in check_worker(observed, ["env"])] == ["SGLANG_OLD", "SGLANG_PASSED"]


def test_flags_are_unchecked_where_the_source_does_not_tell_them():
    observed = kit.observed()
    observed.facts.launch.flag_dests = {}
    (outcome,) = check_worker(observed, ["env"])
    assert "cannot tell" in outcome.reason
