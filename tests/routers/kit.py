"""A router's host in a folder, with no systemd and no SSH."""

import dataclasses
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import yaml

from orchestrator.observe.observation import FleetObservation, RouterObservation
from orchestrator.provision.router import plan_router
from orchestrator.remote.routers import earlier
from orchestrator.remote.routers.facts import RouterFacts
from tests.unit import kit

UNIT = "sglang-dsv4-router"
WORKERS = "--pd-disaggregation --prefill http://prefill1.example:30000 8998 --decode http://decode1.example:30000"
LAUNCH = "/venv/bin/python -m sglang_router.launch_router"
PLAIN = f"{LAUNCH} --host router1.example --port 8000 {WORKERS}"


class InventoryLoader(yaml.SafeLoader):
    pass


InventoryLoader.add_constructor("!unsafe", lambda loader, node: loader.construct_scalar(node))


def advised(error):
    """The variables that a refusal names, without their prefix."""
    lines = [line for line in error.hint.splitlines() if line.startswith("  ")]
    variables = yaml.load("\n".join(lines), InventoryLoader) or {}
    return {name.removeprefix("dsv4_"): value for name, value in variables.items()}


class RouterHost:
    def __init__(self, folder):
        self.folder = folder
        self.unit_file = folder / "units" / f"{UNIT}.service"
        self.facts = RouterFacts("active", [], None, None, [], {}, None, False)
        self.calls = []

    def systemctl(self, *arguments):
        self.calls.append(arguments[0])
        return f"ActiveState={self.facts.active}\nSubState=" if arguments[0] == "show" else ""

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def unit(self, command=PLAIN, more="User=sglang"):
        self.write(self.unit_file, f"[Service]\nExecStart={command}\n{more}\n")

    def script(self, text, more="User=sglang"):
        self.unit(f"/bin/bash {self.write('serve.sh', text)}", more)

    def drop_in(self, text, owner=f"{UNIT}.service"):
        return self.write(f"units/{owner}.d/override.conf", f"[Service]\n{text}\n")

    def stop(self, members=None):
        self.facts = dataclasses.replace(self.facts, active="inactive", members=members)

    def plan(self, replace_unread=False, **settings):
        router = kit.router(**{"root": str(self.folder / "root"), "router_python": "/venv/bin/python", **settings})
        inventory = kit.inventory(kit.worker("prefill1"), kit.worker("decode1"))
        observation = FleetObservation([], [RouterObservation(router, self.facts, None, None)])
        sessions = defaultdict(lambda: SimpleNamespace(call=lambda function, *arguments: function(*arguments)))
        return plan_router(router, inventory, observation, sessions, replace_unread)

    def fence(self, holds=True):
        return SimpleNamespace(folder=str(self.folder / "root/fleets" / UNIT), holds=lambda: holds)

    def carry_out(self, work):
        """As the playbook does."""
        unit, comparison, fence = work.unit, work.comparison, self.fence()
        paths = [unit.path, unit.env_path, *comparison.overriding]
        earlier.keep(fence, UNIT, earlier.last_number(fence.folder) + 1, paths, comparison.fingerprint)
        for path in paths:
            Path(path).unlink(missing_ok=True)
        self.write(unit.path, unit.text)
        self.write(unit.env_path, unit.env_text)

    def preview_undo(self):
        return earlier.preview_undo(self.fence().folder, UNIT)

    def undo(self, holds=True):
        preview = self.preview_undo()
        earlier.put_back(self.fence(holds), UNIT, preview.number, preview.fingerprint)
        return preview
