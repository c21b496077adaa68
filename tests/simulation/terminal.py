"""The real dsv4ops command, in this process, with a simulated fleet behind it."""

import json
import shlex
from dataclasses import replace
from functools import partial

from typer.testing import CliRunner

from orchestrator import workspace
from orchestrator.cli.main import make_app
from orchestrator.fleet.store.record import Run
from orchestrator.gates import registry
from tests.simulation import invariants
from tests.simulation.faults import Killed
from tests.simulation.stacks import BASE

KILLED = 137


class Terminal:
    def __init__(self, simulation, monkeypatch):
        self.simulation = simulation
        self.world = simulation.world
        self.inject, self.strike = simulation.inject, simulation.strike
        self.patches, self.base = ("checked",), BASE
        """What the workspace's stack has."""
        stacks = simulation.stacks
        monkeypatch.setattr(workspace, "open_inventory", self._open_inventory)
        monkeypatch.setattr(workspace, "optional_inventory", self._open_inventory)
        monkeypatch.setattr(workspace, "connect", simulation.connect)
        for command in ("rollout", "bisect"):
            monkeypatch.setattr(f"orchestrator.cli.{command}.commands.encoding_cases", lambda *_: [])
        monkeypatch.setattr(workspace, "release_source", lambda *_: stacks.source(self.patches, self.base))
        monkeypatch.setattr(
            "orchestrator.cli.bisect.options.trial_releases", lambda *_: stacks.trial_releases(self.patches)
        )
        monkeypatch.setattr(registry, "Suite", partial(registry.Suite, gates=simulation.suite.gates))
        monkeypatch.setattr(Run, "finish", self._noting(Run.finish))
        monkeypatch.chdir(simulation.workspace)

    def _noting(self, finish):
        def noted(run, outcome):
            finish(run, outcome)
            self._ended = run if outcome in ("done", "rolled-back") else None

        return noted

    def _open_inventory(self, name, limit=None, *_):
        inventory = self.simulation.inventory
        return replace(inventory, selected=frozenset(limit.split(","))) if limit else inventory

    def run(self, line, expect=0):
        """Returns all that it printed."""
        return self._invoke(line, expect).output if expect != KILLED else self._killed(line)

    def json(self, line, expect=0):
        return json.loads(self._invoke(f"{line} --json", expect).stdout)

    def _invoke(self, line, expect):
        words = shlex.split(line)
        self.world.say(f"$ dsv4ops {line}")
        self._ended = None
        self.world.allows_gap |= "--allow-downtime" in words
        result = CliRunner().invoke(make_app(words[0]), words, catch_exceptions=False)
        print(f"$ dsv4ops {line}\n{result.output}[exit {result.exit_code}]")
        assert "unexpected" not in result.output
        assert result.exit_code == expect
        if self._ended and expect == 0:
            invariants.on_success(self.world, self._ended)
        return result

    def _killed(self, line):
        try:
            self._invoke(line, KILLED)
        except Killed:
            return ""

    def remove(self, host, as_=None):
        """The host leaves the inventory, or stays under another name."""
        inventory = self.simulation.inventory
        workers = [replace(each, host=as_) if each.host == host else each for each in inventory.workers]
        workers = tuple(each for each in workers if each.host)
        self.simulation.inventory = replace(
            inventory, workers=workers, selected=frozenset(each.host for each in workers)
        )
        self.world.renamed[as_] = host

    def repair(self):
        self.simulation.injector.repair()
        self.world.settle()

    @property
    def old(self):
        return set(self.simulation.running.values()) == {None}

    @property
    def new(self):
        return set(self.simulation.running.values()) == {self.simulation.release(*self.patches, base=self.base)}

    @property
    def settled(self):
        """Nothing is locked, held or unfinished, and every worker serves."""
        return not list(self.simulation.disorder())

    @property
    def failures(self):
        return [*self.world.clients.failures, *self.world.violations, *self.world.mismatches]
