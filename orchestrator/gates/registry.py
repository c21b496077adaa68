"""Every gate. A rollout, its preflight, a bisect and the manual all read this list."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.encoding import Case
from orchestrator.fleet.settings import Settings
from orchestrator.gates.builtin import (
    check,
    command,
    encoding,
    env,
    generation,
    identity,
    latency,
    logging,
    mixed_pairs,
    parity,
    recall,
    replay,
    reply,
    soak,
)
from orchestrator.gates.gate import Gate

# Within a phase they run in this order, and stop at the first that blocks: so the cheapest come first.
GATES: tuple[Gate, ...] = (
    check.PatchChecks(),
    identity.LiveIdentity(),
    env.DeclaredEnv(),
    logging.PromptLogging(),
    generation.Generation(),
    encoding.PromptEncoding(),
    reply.ReplyParsing(),
    parity.Parity(),
    replay.SavedRequests(),
    recall.Recall(),
    latency.Latency(),
    mixed_pairs.MixedPairs(),
    soak.Soak(),
)
START = "start"
CAPACITY = "capacity"
"""These two are recorded as gates are. But no run can go on past either, so neither can be overridden."""
WAY_BACK = "way-back"
"""What --accept calls the preflight's check that a rollback would work."""


@dataclass(frozen=True)
class Suite:
    """What a command tests with."""

    cases: Sequence[Case] = ()
    gates: Sequence[Gate] = GATES

    @property
    def names(self) -> list[str]:
        return [gate.name for gate in self.gates]

    def for_worker(self, settings: Settings) -> list[Gate]:
        """With the operator's own commands last."""
        return [*self.gates, *(command.OwnCommand(name, line) for name, line in settings.gate_commands.items())]
