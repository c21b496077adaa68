"""The demo's stories, told with the commands that a user would type."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.cli import output
from orchestrator.cli.command import Exit
from orchestrator.errors import Refused
from orchestrator.lab import conversation
from orchestrator.lab.hosts import Lab
from orchestrator.lab.load import Load
from orchestrator.lab.runtime import DEFAULT_BASE, STACKS
from orchestrator.lab.serving import HAND_PATCHES, front_url

_STACK = STACKS[DEFAULT_BASE]


@dataclass
class Teller:
    workspace: Path
    _chapters: int = 0

    def chapter(self, title: str) -> None:
        self._chapters += 1
        output.say(f"\n== {self._chapters}. {title}", "yellow")

    def type(self, line: str, expect: int = 0, if_unsure: str | None = None) -> None:
        output.say(f"$ dsv4ops {line}", "cyan")
        env = {
            name: value for name, value in os.environ.items() if name not in ("DSV4OPS_INVENTORY", "DSV4OPS_WEBHOOK")
        }
        # The audit's history belongs to this workspace, and goes with it.
        env["XDG_STATE_HOME"] = str(self.workspace / ".state")
        command = [sys.executable, "-P", "-m", "orchestrator", *shlex.split(line)]
        code = subprocess.call(command, cwd=self.workspace, env=env)
        if code != expect:
            hint = if_unsure if code == Exit.UNKNOWN else None
            raise Refused(f"the demo expected exit code {expect} from `dsv4ops {line}`, and got {code}", hint)
        if code:
            output.say(f"(exit code {code})")

    def type_under_load(self, line: str, lab: Lab) -> None:
        output.say("A gate times SGLang on this machine's cores, so leave them idle.")
        with Load(front_url(lab), pause=1) as load:
            self.type(line, if_unsure="if the timings were too noisy, stop other programs and run the demo again")
        output.say(f"clients sent {load.sent} requests, and {len(load.failures)} failed")
        if load.failures:
            raise Refused("client requests failed during the rollout", "\n".join(load.failures[:5]))

    @contextmanager
    def on(self, lab: Lab, keep: bool) -> Iterator[None]:
        try:
            yield
        finally:
            if keep and lab.folder.exists():
                self.chapter("The lab is kept")
                output.say(f"its workspace is {self.workspace}\nremove it with: dsv4ops lab down")
            else:
                self.chapter("The lab is torn down")
                self.type("lab down")


def build_a_release(teller: Teller) -> None:
    """Needs no hosts."""
    teller.chapter("A workspace, its patches, and the release that they build")
    teller.type("init .")
    teller.type(f"patch list --stack {_STACK}")
    teller.type(f"build --stack {_STACK}")


def take_a_fleet_over(teller: Teller, lab: Lab) -> None:
    teller.chapter("Two pairs, run by hand. One worker logs requests; one has a stray environment variable")
    teller.type("init .")
    teller.type("lab up --with-drift")
    teller.chapter("The audit finds both, and where stock SGLang builds the wrong prompt")
    teller.type("audit", expect=1)
    teller.chapter("The shipped patches go out behind a canary, while clients keep sending requests")
    teller.type_under_load("rollout --canary --yes", lab)
    teller.type("status")
    teller.chapter("The audit again")
    teller.type("audit")


def find_what_forgets(teller: Teller, lab: Lab) -> None:
    teller.chapter("Two servers and a router, with two patches that were applied by hand")
    teller.type("lab up --shape unified --servers 2 --with-drift --with-fault")
    (folder := teller.workspace / "my-patches").mkdir()
    for name, path in HAND_PATCHES.items():
        shutil.copy(path, folder / f"{name}.patch")
    teller.type(f"patch import my-patches --stack {_STACK} --base sglang=={DEFAULT_BASE}")

    teller.chapter("The model forgets a conversation")
    output.say("A user gives a locker's code, and asks for it two turns later. The lab's model writes nonsense,")
    output.say("so we ask with different codes, and compare the replies.")
    _ask(lab)
    teller.chapter("The log clears the client and the encoder")
    teller.type(f"trace {shlex.quote(conversation.QUESTION)} --max 1 --save forgot.json")
    teller.chapter("The server disagrees with itself about that conversation")
    teller.type("verify --request forgot.json --limit server1", expect=1)
    teller.chapter("A bisect names the patch")
    teller.type("bisect --gate replay --request forgot.json --yes")

    teller.chapter("The encoding fixes go out without it, while clients keep sending requests")
    teller.type("patch disable fast-decode")
    teller.type("patch add-shipped --all")
    teller.type_under_load("rollout --canary --yes", lab)
    _ask(lab)
    teller.chapter("The audit")
    teller.type("audit")


def _ask(lab: Lab) -> None:
    effect = conversation.effect_of_the_first_turn(front_url(lab))
    verdict = "reads the first turn" if effect else "does not read the first turn"
    output.say(f"another code moves the reply's logprobs by up to {effect:.3f} nats: the model {verdict}")
