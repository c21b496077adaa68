"""The operator's own gates: commands that run here, against an OpenAI endpoint that reaches just the candidate."""

from orchestrator.fleet.declared import keys
from orchestrator.fleet.settings import Settings
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.candidate import Candidate
from orchestrator.gates.gate import Inspection
from orchestrator.probes.relay import forwarded
from orchestrator.probes.shell import run_line

_CANNOT_TELL = (125, 126, 127)
Ending = tuple[int | None, str]
"""The exit code, None if it had to be killed, and the last line of its output."""


class OwnCommand(Inspection[Ending]):
    fails_if = "A command in `dsv4_gate_commands` exits non-zero. Exit 125 to 127, or a timeout, is inconclusive"

    def __init__(self, name: str, line: str) -> None:
        self.name = name
        self._line = line

    def measure(self, candidate: Candidate) -> Ending:
        timeout = candidate.group.settings.gate_timeout
        with forwarded(candidate.channel, candidate.measured.model) as client:
            variables = {**client, "DSV4OPS_RELEASE": candidate.release}
            return run_line(self._line, variables, timeout, candidate.stop, keys(candidate.group.responder).values())

    def judge(self, measured: Ending, settings: Settings) -> GateResult:
        code, last = measured
        if code is None:
            late = f"no end after {settings.gate_timeout:.0f} s (dsv4_gate_timeout)"
            return self.says("inconclusive", f"{late}: {last}".rstrip(": "))
        evidence = f"exit {code}: {last}".rstrip(": ")
        if code in _CANNOT_TELL:
            return self.says("inconclusive", evidence)
        return self.says("pass" if code == 0 else "fail", evidence)
