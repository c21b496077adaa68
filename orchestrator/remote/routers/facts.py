"""What any router says of itself, and of a change to its workers."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Member:
    url: str
    role: str
    bootstrap_port: int | None = None
    healthy: bool = True


@dataclass
class RouterFacts:
    active: str
    members: list[Member] | None
    problem: str | None
    starts_with: list[str] | None
    """The workers in its unit's command; None if a script or a variable hides them."""
    held: list[str]
    flags: dict[str, list[str]]
    python: str | None
    key_in_unit: bool
    unread: list[str] = field(default_factory=list)
    """Lines of its script that could not be followed, which may give it more flags."""
    is_foreign: bool = False
    """What answers at its address is neither sglang-router nor smg."""
    env: dict[str, str] = field(default_factory=dict)
    """What its unit and its scripts give it, but for the variable that holds its key."""
    is_provisioned: bool = False

    @property
    def is_unit_down(self) -> bool:
        return self.active in ("inactive", "failed")

    @property
    def is_stopped(self) -> bool:
        """One that answers was started by hand, whatever its unit says."""
        return self.is_unit_down and self.members is None and not self.is_foreign


@dataclass
class MembershipChange:
    """Workers by their URLs. A held worker stays out when the router restarts."""

    hold: list[str] = field(default_factory=list)
    admit: list[Member] = field(default_factory=list)
    let_go: list[str] = field(default_factory=list)
    """Not admitted, but no longer held."""


@dataclass
class ChangeReceipt:
    has_lease: bool = True
    """If not, the router was left alone from then on."""
    is_running: bool = True
    """If not, the change takes effect when it starts."""
    failures: dict[str, str] = field(default_factory=dict)
    """By URL."""
