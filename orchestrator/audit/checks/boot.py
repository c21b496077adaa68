"""Whether a worker or a router would come back after a reboot."""

from collections.abc import Iterator

from orchestrator.audit.finding import CheckOutcome, Finding, Severity, Unchecked
from orchestrator.observe.observation import WorkerObservation
from orchestrator.remote.closure.boot import Boot


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    facts, unit = observed.facts, observed.worker.unit
    if "boot" in facts.unread:
        yield Unchecked("fleet", facts.unread["boot"])
    if facts.boot is None:
        return
    was_enabled = facts.closure.was_enabled if facts.closure else None
    if facts.unit or facts.boot.is_masked or facts.boot.obstacles:
        yield from of_a_unit(unit, facts.boot, was_enabled, is_ours=bool(observed.deployment))
    elif facts.process and not facts.boot.is_enabled and not facts.process.other_unit:
        message = "it has no unit and no restart policy, so nothing starts it after a reboot"
        fix = "a rollout gives it a unit; or give its container --restart=unless-stopped"
        yield Finding("fleet.would-not-start", "fail" if was_enabled else "info", unit, message, fix)


def of_a_unit(unit: str, boot: Boot, was_enabled: bool | None, is_ours: bool) -> Iterator[Finding]:
    if boot.is_masked:
        message = f"the unit {unit} is masked, so it cannot be started, by hand or at a reboot"
        fix = f"systemctl unmask {unit}, and put its file back; a rollout does that for a worker"
        yield Finding("fleet.not-enabled", "fail", unit, message, fix)
    elif not boot.is_enabled:
        severity: Severity = "fail" if was_enabled or is_ours else "warn"
        if was_enabled is False:
            severity = "info"
        message = f"the unit {unit} is not enabled, so it would not start after a reboot"
        yield Finding("fleet.not-enabled", severity, unit, message, f"systemctl enable {unit}")
    for subject, why in boot.obstacles.items():
        yield Finding(
            "fleet.would-not-start",
            "fail",
            subject,
            f"{unit} would not start again: {why}",
            "restore that, or correct the unit, before anything restarts it",
        )
