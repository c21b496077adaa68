"""A rollout's progress: a live line for each worker on a terminal, plain lines in a log."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from orchestrator.cli import output
from orchestrator.fleet.model import Worker, names
from orchestrator.fleet.store.record import GateResult
from orchestrator.gates.probed import FAULTY
from orchestrator.rollout.run.progress import DrainChoice

_ANSWER_SECONDS = 60
_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def gate_lines(result: GateResult) -> list[str]:
    first, *rest = result.evidence.splitlines() or [""]
    accepted = [f"accepted: {' '.join(result.accepted.split())}"] if result.accepted else []
    return [f"  {result.verdict:<14} {result.name:<11} {first}", *(f"{'':29}{line}" for line in [*rest, *accepted])]


def _summary_line(result: GateResult) -> list[str]:
    """A fault that passes only because the baseline has it too must still be seen."""
    first, *rest = gate_lines(result)
    return [first, *(line for line in rest if FAULTY in line)]


class Display:
    def __init__(self, verbose: bool = False) -> None:
        self._verbose = verbose
        self._told: set[tuple[str, str, bool]] = set()
        self._started = time.monotonic()
        self._states: dict[Worker, tuple[str, float]] = {}
        self._asides: dict[Worker, str] = {}
        self._lock = threading.Lock()
        self._live: Live | None = None

    @contextlib.contextmanager
    def shown(self) -> Iterator["Display"]:
        try:
            yield self
        finally:
            if self._live:
                with contextlib.suppress(OSError):
                    self._live.stop()

    def at_drain_deadline(self, situation: str, default: DrainChoice) -> DrainChoice:
        if not output.can_ask():
            return default
        answers: list[DrainChoice] = ["wait", "cut"] if default == "cut" else ["wait", "cut", "undo"]
        if self._live:
            self._live.stop()
            self._live = None
        self._line(situation, "yellow")
        typed = output.ask(f"{', '.join(answers)}? In {_ANSWER_SECONDS} s: {default}.", _ANSWER_SECONDS)
        return next((answer for answer in answers if typed in (answer, answer[0])), default)

    def step(self, text: str) -> None:
        output.activity.note(text.partition("\n")[0].strip())
        self._line(text)

    def gate(self, result: GateResult) -> None:
        """Unless verbose, a gate that has nothing against the release gets one line, the first time it says so."""
        gist = (result.name, result.verdict, FAULTY in result.evidence)
        is_repeat = gist in self._told
        self._told.add(gist)
        if self._verbose or result.verdict in ("fail", "inconclusive"):
            lines = gate_lines(result)
        else:
            lines = [] if is_repeat else _summary_line(result)
        for line in lines:
            self._line(line, _COLOURS.get(result.verdict))

    def workers(self, workers: Iterable[Worker], status: str, detail: str = "") -> None:
        workers, aside = list(workers), f" ({detail})" if detail else ""
        with self._lock:
            self._asides = {**self._asides, **dict.fromkeys(workers, aside)}
            changed = [worker for worker in workers if self._states.get(worker, ("",))[0] != status]
            self._states = {**self._states, **dict.fromkeys(changed, (status, time.monotonic()))}
            # Started late, so that it does not draw over the question that asks for consent.
            if self._live is None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
                self._live = Live(console=Console(stderr=True), get_renderable=self._table, refresh_per_second=2)
                self._live.start()
        if changed and not self._live:
            self.step(f"  {names(changed)}: {status}")
        if detail:
            output.activity.doing = f"{names(workers)}: {status}{aside}"

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 2))
        # Its timers run while any worker is not serving, which is sign enough.
        if any(status != "serving" for status, _ in self._states.values()):
            output.activity.note()
        for worker, (status, since) in sorted(self._states.items(), key=lambda item: item[1][0] == "serving"):
            waiting = "" if status == "serving" else f"{time.monotonic() - since:.0f} s"
            doing = Text(status + self._asides[worker], "green" if status == "serving" else "yellow")
            table.add_row(Text(output.printable(worker.name)), doing, waiting)
        return table

    def _line(self, text: str, colour: str | None = None) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        line = f"[{minutes:2}:{seconds:02}] {text}"
        # A terminal or a pipe that has gone must not stop a rollback.
        with contextlib.suppress(OSError):
            if self._live:
                self._live.console.print(Text(output.printable(line), colour or ""), soft_wrap=True)
            else:
                output.progress(line, colour)
