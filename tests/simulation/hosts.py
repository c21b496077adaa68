"""What simulated hosts say when they are asked, in the types that real hosts answer with."""

from collections import Counter

from orchestrator.encoding import CaseResult
from orchestrator.encoding.replies import ReplyResult
from orchestrator.errors import HostError
from orchestrator.gates.builtin import encoding, reply
from orchestrator.remote import collect
from orchestrator.remote.closure.boot import Boot
from orchestrator.remote.closure.router import RouterClosure
from orchestrator.remote.facts import Process, WorkerFacts
from orchestrator.remote.logs.marker import Marker
from orchestrator.remote.logs.sinks import Sinks
from orchestrator.remote.process.processors import Processors
from orchestrator.remote.releases.code import Code, Location, PatchInfo
from orchestrator.remote.releases.readiness import HostSurvey, PythonRuntime, StagedRelease
from orchestrator.remote.sglang.activity import Counters
from orchestrator.remote.sglang.launch import Launch
from orchestrator.remote.sglang.registry import EnvRules
from orchestrator.remote.systemd.units import Unit, UnitSetting, UnitState
from tests.simulation import model

_IDLE_SECONDS = 1.2
_PACKAGE = "/venv/sglang"


class SimulatedHosts:
    def __init__(self, connection):
        self._call = connection.call
        self._world = connection.world

    def facts(self, worker, query, deadline):
        with self._call("facts", worker.host) as host:
            facts = WorkerFacts(_state(host), _unit(host), gpus=[])
            env = (host.process.launch if host.process else host.unit).env
            facts.cache = env["TRITON_CACHE_DIR"].split("/")[-2] if "DSV4OPS_RELEASE" in env else None
            if host.process is None:
                facts.unread["process"] = f"the unit {worker.unit} is {facts.state.active} and runs no SGLang server"
                return facts
            _describe_process(host, facts)
            if worker.is_follower:
                _describe_files_and_logs(host, facts)
            elif host.is_ready:
                _describe_server(host, facts)
                _describe_files_and_logs(host, facts)
            else:
                facts.unread["effective"] = "/server_info: no answer"
                problem = "timed out" if host.is_hung else "Connection refused"
                facts.health_problem = problem if "health" in query.parts else None
            return facts

    def router_closure(self, router, is_deep, deadline):
        with self._call("closure", router.host):
            return RouterClosure(Boot(is_enabled=True), None)

    def record(self, place, occasion, is_deep=False):
        with self._call("record", place.host):
            return 0

    def survey(self, worker, python, runtime):
        with self._call("survey", worker.host):
            listed = {each for router in self._world.routers.values() for each in router.members}
            self._world.served_before = Counter(each.worker.role for each in listed if each.serves)
            free = 0 if worker.host in self._world.full else 2**40
            return HostSurvey(PythonRuntime("3.11", "x86_64", "2.36", {}, ["mooncake", "nixl"]), True, True, free)

    def staged(self, worker, release):
        with self._call("staged", worker.host) as host:
            return StagedRelease(has_base=bool(host.releases), intact=release.id in host.releases)

    def manifest(self, worker, release):
        with self._call("manifest", worker.host):
            return

    def processors(self, worker):
        with self._call("cpu", worker.host):
            return Processors(0, 0.01)

    def await_idle(self, worker, seconds, must_answer):
        with self._call("await-idle", worker.host) as host:
            if host.is_hung:
                self._world.advance(10)
                if must_answer:
                    raise HostError("/v1/loads: timed out")
                return 0
            if self._world.wait_for(lambda: not host.in_flight, seconds):
                self._world.advance(_IDLE_SECONDS)
            return host.in_flight

    def counters(self, worker):
        with self._call("counters", worker.host) as host:
            if host.process is None:
                raise HostError(f"the unit {worker.unit} runs no SGLang server")
            if not host.is_ready:
                return None
            responses = host.process.responses
            return Counters(str(host.process.pid), responses.total(), responses["error"])

    def exchange(self, responder, route, requests, at_once, timeout):
        world = self._world
        with self._call("exchange", responder.host) as host:
            if host.process is None:
                raise HostError(f"the unit {responder.unit} runs no SGLang server")
            group = [*(each for each in world.workers.values() if each.worker.url == route.prefill_url), host]
            answers = [model.answer(group, request, world.random.uniform(0.95, 1.05)) for request in requests]
            world.advance(sum(answer.seconds for answer in answers) / at_once)
            return answers

    def exchange_with_each(self, relay, route, responders, request, timeout):
        world = self._world
        with self._call("exchange", relay.host):
            (prefill,) = (each for each in world.workers.values() if each.worker.url == route.prefill_url)
            answers = [model.answer([prefill, world.host(each.host)], request, 1) for each in responders]
            world.advance(sum(answer.seconds for answer in answers) / 4)
            return answers

    def case_results(self, worker):
        with self._call("cases", worker.host) as host:
            if not host.is_ready:
                return None
            status = "fail" if "misencodes" in host.process.launch.patches else "pass"
            return [CaseResult("history", "rule", status), CaseResult("known-fault", "rule", "fail")]

    def reply_results(self, worker):
        with self._call("replies", worker.host) as host:
            if not host.is_ready:
                return [ReplyResult("call", "unknown", "/server_info: no answer")]
            wrong = ("whole",) if "misreads" in host.process.launch.patches else ()
            return [ReplyResult("call", "fail" if wrong else "pass", wrong=wrong)]


class SimulatedReplies(reply.ReplyParsing):
    observes = ()

    def measure(self, candidate, baseline):
        return reply.misreads(candidate.fleet.hosts.reply_results(candidate.group.responder))


class SimulatedEncoding(encoding.PromptEncoding):
    """The real judgement, of prompts that need no tokenizer."""

    observes = ()

    def measure(self, candidate, baseline):
        results = candidate.fleet.clock.each(candidate.group.workers, candidate.fleet.hosts.case_results)
        return encoding.summarise(
            [
                encoding.WorkerCases(name=worker.name, role=worker.role, results=found, gap="/server_info: no answer")
                for worker, found in results.items()
            ]
        )


def _state(host):
    if host.process:
        return UnitState("active", "running", host.restarts, host.process.pid, str(host.process.pid), "", True)
    if host.restart_at is not None:
        return UnitState("activating", "auto-restart", host.restarts, 0, "", "", True)
    return UnitState("inactive", "dead", 0, 0, "", "", True)


def _unit(host):
    env = {name: UnitSetting(value, "/unit") for name, value in host.unit.env.items()}
    return Unit("/unit", host.unit.deployment or "by hand", env=env)


def _describe_process(host, facts):
    process, launch = host.process, host.process.launch
    age = host.world.now - process.started
    user = host.worker.settings.user
    facts.process = Process(
        process.pid, process.started, age, user, launch.python, launch.release, launch.deployment, owns_port=True
    )
    facts.process.rank = host.nodes.index(host)
    facts.patches = [PatchInfo(name, {}) for name in launch.patches]
    dests = {flag.name: dest for dest, flag in launch.flags.items()}
    facts.launch = Launch(dict(launch.env), launch.flags, host.unit.flags, dests, {}, EnvRules(), wrapped=False)
    is_shadowed = "shadowed" in launch.patches or process.lacks_files
    facts.location = Location("/elsewhere/sglang" if is_shadowed else _PACKAGE)
    facts.code = Code(_PACKAGE, True, [], [])


def _describe_server(host, facts):
    launch = host.process.launch
    version, page_size = launch.wire
    facts.effective = {
        "version": version,
        "page_size": page_size,
        "kv_cache_dtype": "auto",
        "served_model_name": "deepseek-v4-flash",
        "max_req_input_len": 8186,
    }


def _describe_files_and_logs(host, facts):
    facts.model = collect.Model("/model", ["DeepseekV4ForCausalLM"], {})
    leaks = ["the journal"] if "logs-prompts" in host.process.launch.patches else []
    facts.sinks = Sinks(Marker(leaks, leaks), saw_startup=True)
