"""dsv4ops lab: a local fleet to try things on."""

import os
from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli import completion, output
from orchestrator.cli.command import command, group
from orchestrator.errors import BadInput, CannotTell

if TYPE_CHECKING:
    from orchestrator.lab.hosts import Lab

app = group("Run a test fleet on this machine: real systemd hosts, real SGLang, no GPU.")
_WITH_ITS_OWN_MODEL = "note: this model shows the encoding faults; to practise `verify`, use `lab up --model`"
_WITH_A_TRAINED_MODEL = "note: this model is for `verify`; to see the encoding faults, leave out --model"


class LabShape(StrEnum):
    PAIRS = "pairs"
    BOX = "box"
    UNIFIED = "unified"
    CONTAINER = "container"
    MULTINODE = "multinode"


def current_lab() -> "Lab":
    from orchestrator.lab.hosts import Lab
    from orchestrator.lab.system import obstacle

    if reason := obstacle():
        raise CannotTell(reason)
    return Lab(os.environ.get("DSV4OPS_LAB") or "lab")


@completion.completer
def _lab_hosts(context: typer.Context) -> Iterable[str]:
    return current_lab().addresses


@app.command()
@command
def up(
    shape: Annotated[
        LabShape,
        typer.Option(help="Pairs behind a router; all on one box; or one server: a unit, a container, or two nodes."),
    ] = LabShape.PAIRS,
    pairs: Annotated[int, typer.Option(min=1, max=99, help="Prefill and decode pairs. A worker takes 2 GB.")] = 2,
    servers: Annotated[
        int, typer.Option(min=1, max=99, help="For the shape unified. Several are replicas behind a router.")
    ] = 1,
    base: Annotated[str, typer.Option(metavar="VERSION", help="The SGLang to serve.")] = "0.5.13.post1",
    also: Annotated[
        list[str] | None, typer.Option(metavar="VERSION", help="Install this SGLang's runtime too, to roll out to.")
    ] = None,
    with_drift: Annotated[
        bool, typer.Option("--with-drift", help="One worker logs requests; one has a stray environment variable.")
    ] = False,
    with_fault: Annotated[
        bool, typer.Option("--with-fault", help="Patch the workers by hand, so that decode forgets its context.")
    ] = False,
    by_hand: Annotated[bool, typer.Option("--by-hand", help="Start the workers from a shell, with no unit.")] = False,
    model: Annotated[
        str | None, typer.Option(metavar="HUB_ID", help="A trained Llama, such as HuggingFaceTB/SmolLM2-135M-Instruct.")
    ] = None,
) -> None:
    """Start hosts that serve a hand-run SGLang, and write inventories/lab/. The box gets no inventory."""
    from orchestrator.lab import box, containers
    from orchestrator.lab.runtime import DEFAULT_BASE, ensure_runtime
    from orchestrator.lab.serving import Layout, bring_up, front_url

    lab = current_lab()
    if shape not in (LabShape.PAIRS, LabShape.UNIFIED) and (also or with_drift or with_fault or by_hand):
        raise BadInput(f"--also, --with-drift, --with-fault and --by-hand are not for the {shape}")
    if servers > 1 and shape is not LabShape.UNIFIED:
        raise BadInput("--servers is for --shape unified")
    if with_fault and base != DEFAULT_BASE:
        raise BadInput(f"the patches of --with-fault are for SGLang {DEFAULT_BASE}", "leave out --base")
    if shape is LabShape.BOX:
        box.bring_up(lab, ensure_runtime(base, output.progress, model), output.progress)
        output.say(f"up: {box.HOST}; clients come in at {front_url(lab)}")
        output.say(f"try: dsv4ops adopt -F {lab.ssh_config} root@{box.HOST}")
        return
    layout = Layout.of_pairs(pairs) if shape is LabShape.PAIRS else Layout.of_servers(servers)
    runtimes = [ensure_runtime(version, output.progress, model) for version in dict.fromkeys([base, *(also or [])])]
    inventory = Path("inventories/lab")
    if shape in (LabShape.CONTAINER, LabShape.MULTINODE):
        containers.bring_up(lab, runtimes[0], inventory, output.progress, spans=shape is LabShape.MULTINODE)
    else:
        bring_up(lab, replace(layout, by_hand=by_hand), runtimes, inventory, output.progress, with_drift, with_fault)
    output.say(f"up: {', '.join(lab.addresses)}; clients come in at {front_url(lab)}")
    output.say(f"try: dsv4ops {'verify' if model else 'audit'} -i lab")
    logins = " ".join(f"root@{host}" for host in lab.addresses)
    output.say(f"or, in another folder, as with hosts of your own: dsv4ops audit -F {lab.ssh_config} {logins}")
    output.say(_WITH_A_TRAINED_MODEL if model else _WITH_ITS_OWN_MODEL)
    output.say("note: long prompts are slow on a CPU: after `adopt`, set dsv4_parity_max_tokens: 512 in the inventory")


@app.command(context_settings={"allow_interspersed_args": False})
@command
def ssh(
    host: Annotated[str, typer.Argument(autocompletion=_lab_hosts)],
    words: Annotated[list[str] | None, typer.Argument(metavar="[CMD]...", show_default=False)] = None,
) -> None:
    """Run a command, or a shell, on a lab host."""
    words = words or []
    os.execvp("ssh", current_lab().ssh_command(host, *(words[1:] if words[:1] == ["--"] else words)))


@app.command()
@command
def down() -> None:
    """Remove the lab: every process, mount, link and cgroup, and its inventory."""
    from orchestrator.lab.serving import take_down

    take_down(current_lab())
    output.say("the lab is down")
