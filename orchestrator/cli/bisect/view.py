"""A bisect's progress and its end, as the operator reads them."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.bisect.driver import seconds_left
from orchestrator.bisect.journal import BisectState, Trial
from orchestrator.bisect.scope import Scope
from orchestrator.bisect.search.space import GOOD_END, Ask, Chosen, Conclusion
from orchestrator.cli import output
from orchestrator.cli.command import Exit
from orchestrator.errors import Dsv4Error
from orchestrator.fleet.inventory.locate import own_inventories
from orchestrator.stack import open_stack
from orchestrator.stack.layout import installed_path
from orchestrator.userfiles import shown
from orchestrator.wording import count

_EXITS = {"found": Exit.OK, "ends-agree": Exit.NO, "inconclusive": Exit.UNKNOWN}

_IF_OUTPUTS_CHANGE = (
    "note: if it changes the model's outputs, the gate parity rejects the fix too; "
    "then add --baseline with an earlier release, or --accept parity --reason TEXT"
)


@dataclass(frozen=True)
class Commentary:
    say: Callable[[str], None]

    def begin(self, state: BisectState) -> None:
        scope = state.scope
        self.say(f"bisecting {count(len(scope.needs), 'candidate')} of {scope.stack}")
        for note in scope.notes:
            self.say(f"note: {note}")
        if state.trials:
            self.say(f"resuming after {count(len(state.trials), 'trial')}; dsv4ops bisect reset forgets them")

    def asked(self, state: BisectState, ask: Ask, width: int) -> None:
        sets = " and ".join(_named(state.scope, chosen) for chosen in ask.sets)
        self.say(f"{_standing(state, ask, width)}; trying {sets}")

    def judged(self, state: BisectState) -> None:
        for line in f"trial {len(state.trials)}, {_told(state.scope, state.trials[-1])}".splitlines():
            self.say(line)


def _told(scope: Scope, trial: Trial) -> str:
    first, *rest = trial.evidence.splitlines() or [""]
    return "\n    ".join([f"{_named(scope, trial.chosen)}: {trial.verdict}{first and f' ({first})'}", *rest])


def _named(scope: Scope, chosen: Chosen) -> str:
    ends = {GOOD_END: "the good end", scope.space.bad_end: "the bad end"}
    return ends.get(chosen) or f"{len(chosen)} of {len(scope.needs)} candidates"


def _standing(state: BisectState, ask: Ask, width: int) -> str:
    text = f"{count(len(state.trials), 'trial')} done, about {ask.left} left"
    if (seconds := seconds_left(state, ask, width)) is None:
        return text
    return f"{text}, about {f'{seconds / 60:.0f} min' if seconds > 90 else f'{max(seconds, 1):.0f} s'}"


def _grid(state: BisectState) -> None:
    scope, columns = state.scope, [trial.chosen for trial in state.trials]
    rows = [[name, *("x" if scope.is_on(name, chosen) else "." for chosen in columns)] for name in scope.needs]
    if state.trials:
        rows.append(["verdict", *(trial.verdict for trial in state.trials)])
    output.table(["CHANGE" if scope.settings else "PATCH", *map(str, range(1, len(columns) + 1))], rows)


def _remedy(state: BisectState, end: Conclusion) -> str:
    scope, inventory = state.scope, state.method.inventory
    with_, without = scope.toggles(scope.space.without(name for names in end.culprits for name in names))
    words = ["dsv4ops", "rollout", "--canary", "--stack", scope.stack]
    words += ["--allow-downtime"] if state.needs_downtime else []
    if inventory and [path.absolute() for path in own_inventories(Path.cwd()).values()] != [Path(inventory)]:
        words += ["-i", shown(Path(inventory))]
    words += [
        word for flag, names in (("--with", with_), ("--without", without)) for name in names for word in (flag, name)
    ]
    return shlex.join(words)


def _about(scope: Scope, names: list[str]) -> list[tuple[str, str, list[str]]]:
    """Each patch's name, subject and files, as far as the workspace still has it."""
    try:
        patches = {patch.name: patch for patch in open_stack(Path.cwd(), scope.stack).patches}
    except Dsv4Error:
        patches = {}
    found = (patches[name] for name in names if name in patches)
    return [(patch.name, patch.header.subject, sorted(map(installed_path, patch.paths))) for patch in found]


def _explain(state: BisectState, end: Conclusion) -> None:
    scope = state.scope
    for names in end.culprits:
        labels = [f"turning off {name}" if name in scope.good else name for name in names]
        output.say(f"culprit: {' + '.join(labels)}{', only together' if len(names) > 1 else ''}", "red")
        for name, subject, files in _about(scope, list(names)):
            output.say("\n    ".join([f"  {name}: {subject}".rstrip(": "), *files]))
        for name in filter(scope.settings.__contains__, names):
            output.say("  {} was {}, and is now {}".format(name, *scope.settings[name]))
        if needed := scope.space.with_needs(names).difference(names):
            output.say(f"  tried with what it needs: {', '.join(scope.space.listed(needed))}")
    if end.confidence is not None:
        output.say(f"confidence: {end.confidence:.1%}")
    if end.outcome == "found":
        if end.reason:
            output.say(f"not fully confirmed: {end.reason}", "yellow")
        settings = [name for names in end.culprits for name in names if name in scope.settings]
        first = f"Put {', '.join(settings)} back in the inventory. Then, to" if settings else "To"
        if state.method.gate is None:
            output.say(_IF_OUTPUTS_CHANGE)
        output.say(f"found in {count(len(state.trials), 'trial')}. {first} roll the fleet without it:")
        output.say(f"  {_remedy(state, end)}")


def _why_not(state: BisectState, end: Conclusion) -> str:
    if end.suspects:
        return f"suspects: {', '.join(end.suspects)}"
    ends = {trial.chosen: trial for trial in state.trials if trial.chosen in (GOOD_END, state.scope.space.bad_end)}
    lines = [_told(state.scope, trial) for trial in ends.values()]
    verdicts = {trial.verdict for trial in ends.values()}
    if any(trial.verdict == "skip" and trial.release is None and trial.evidence for trial in ends.values()):
        lines.append("if a set that does not build or boot is the regression, pass --on-broken bad")
    elif verdicts == {"good"} and not state.flaky:
        lines.append("the test does not see the regression; if it sees it only at times, pass --flaky")
    elif verdicts == {"good"} and state.method.inventory and not state.relaunch:
        lines.append("the test does not see the regression; if only some starts have it, add --relaunch")
    elif ends[GOOD_END].verdict == "bad":
        lines.append(
            "the fault is in the good end or in the test; choose another good end with --good RELEASE or ROLLOUT"
        )
    return "\n".join(lines)


def as_json_object(state: BisectState, step: Ask | Conclusion) -> dict[str, object]:
    scope = state.scope
    log = [
        {
            "patches": scope.patches(trial.chosen),
            "settings": [name for name in scope.settings if name in trial.chosen],
            **trial.model_dump(exclude={"chosen"}),
        }
        for trial in state.trials
    ]
    settings = [{"name": name, "good": good, "bad": bad} for name, (good, bad) in scope.settings.items()]
    result = {"culprits": [], "trials": len(log), "candidates": list(scope.needs), "settings": settings, "log": log}
    if isinstance(step, Ask):
        return {**result, "outcome": "unfinished", "next": scope.patches(step.sets[0]), "left": step.left}
    about = _about(scope, list(dict.fromkeys(name for names in step.culprits for name in names)))
    return {
        **result,
        "outcome": step.outcome,
        "culprits": step.culprits,
        "patches": [{"name": name, "subject": subject, "files": files} for name, subject, files in about],
        "reason": step.reason or None,
        "suspects": step.suspects,
        "confidence": step.confidence,
        "command": _remedy(state, step) if step.outcome == "found" else None,
    }


def report(state: BisectState, step: Ask | Conclusion, as_json: bool) -> Exit:
    if as_json:
        output.emit_json(as_json_object(state, step))
    else:
        _grid(state)
        if isinstance(step, Ask):
            output.say(_standing(state, step, 1))
        else:
            _explain(state, step)
    if isinstance(step, Ask):
        return Exit.OK
    if step.outcome != "found":
        output.error(
            f"{'inconclusive: ' if step.outcome == 'inconclusive' else ''}{step.reason}", _why_not(state, step)
        )
    return _EXITS[step.outcome]
