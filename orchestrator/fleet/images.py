"""Reading a base that is an image, on a host that has it. The controller needs no engine."""

from collections.abc import Sequence

from orchestrator.errors import CannotTell, HostError
from orchestrator.fleet.hosts.hosts import Hosts
from orchestrator.fleet.model import Worker
from orchestrator.stack.bases import imagebase
from orchestrator.stack.config import ImageSource


def read_image_base(
    nodes: Sequence[Worker], hosts: Hosts, source: ImageSource, pin: str | None, engine: str | None = None
) -> None:
    """Into the cache. With no pin, it is whatever the reference names on the first host that has it."""
    if not (pin and imagebase.cached_base(source, pin)):
        pin = _read(nodes, hosts, pin or source.reference, engine)
    imagebase.note_pin(source, pin)


def _read(nodes: Sequence[Worker], hosts: Hosts, reference: str, engine: str | None) -> str:
    problems = []
    for node in {node.machine: node for node in nodes}.values():
        try:
            if read := hosts.read_image(node, engine or node.settings.container_engine, reference):
                imagebase.keep(read)
                return read.pin
        except HostError as error:
            problems.append(f"\n{node.host}: {error.message}")
    hint = "pull it on one of them; dsv4ops provision pulls dsv4_image"
    raise CannotTell(f"the base image {reference} was found on no worker's host{''.join(problems[:4])}", hint)
