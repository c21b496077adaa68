"""Which workers a router sends traffic to: now, and after it restarts."""

from __future__ import annotations

import contextlib
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.remote import files
from orchestrator.remote.files import read_text
from orchestrator.remote.masking import mask
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.flags import split_flags
from orchestrator.remote.systemd import units
from orchestrator.remote.web import Endpoint

_HELD_KEY = "X-Dsv4opsHeld"
_PATIENCE = 60


@dataclass
class RouterAccess:
    unit: str
    url: str
    declared_key: str | None = field(default=None, repr=False)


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


def _drop_in(unit: str) -> Path:
    return units.UNIT_FOLDER / f"{unit}.service.d" / "zz-dsv4ops-held.conf"


def _read(access: RouterAccess) -> tuple[units.Unit | None, list[str], Endpoint]:
    """The router retitles itself, so its flags come from its unit."""
    unit = units.read_unit(access.unit, without=str(_drop_in(access.unit)))
    commands = units.shell_commands(units.command(access.unit, unit)) if unit else [[]]
    argv = max(commands, key=lambda words: sum(word.startswith("--") for word in words))
    keys = [flag.values[0] for flag in split_flags(argv) if flag.name == "--api-key" and flag.values]
    return unit, argv, Endpoint(access.url, keys[-1] if keys else access.declared_key)


def _plain(url: str) -> str:
    """A data-parallel worker is listed once for each rank, as URL@RANK."""
    return re.sub(r"/?(@\d+)?$", "", url, count=1)


def _listed(endpoint: Endpoint) -> dict[str, Member]:
    reply = endpoint.get("/workers")
    if not reply.ok or not isinstance(reply.body, dict):
        raise Problem(f"the router's /workers: {reply.problem}")
    return {
        each["id"]: Member(_plain(each["url"]), each["worker_type"], each.get("bootstrap_port"), each["is_healthy"])
        for each in reply.body["workers"]
    }


def _held(unit: str) -> list[str]:
    text = read_text(_drop_in(unit)) if _drop_in(unit).exists() else ""
    return "".join(re.findall(rf"(?m)^{_HELD_KEY}=(.*)", text)).split()


def _command_line(unit: units.Unit | None) -> str | None:
    line = unit.service["ExecStart"].value if unit and "ExecStart" in unit.service else ""
    return line if re.search(r"""--(prefill|decode)["']?[ =]+["']?http""", line) else None


def describe(access: RouterAccess, salt: str) -> RouterFacts:
    unit, argv, endpoint = _read(access)
    members, problem = None, None
    try:
        members = list(_listed(endpoint).values())
    except Problem as error:
        problem = str(error)
    flags = [flag for flag in split_flags(argv) if flag.name != "--model-path" or flag.name in argv]
    listed = [_plain(flag.values[0]) for flag in flags if flag.name in ("--prefill", "--decode") and flag.values]
    return RouterFacts(
        active=units.state(access.unit).active,
        members=members,
        problem=problem,
        starts_with=listed if _command_line(unit) else None,
        held=_held(access.unit),
        flags={flag.name: [mask(flag.name.replace("-", "_"), value, salt) for value in flag.values] for flag in flags},
        python=next((word for word in argv[:2] if "python" in os.path.basename(word)), None),
        key_in_unit=bool(
            endpoint.key and unit and endpoint.key in unit.service.get("ExecStart", units.UnitSetting("", "")).value
        ),
    )


def without_workers(line: str, urls: list[str]) -> str:
    for url in urls:
        worker = rf"""\s+(["']?)--(?:prefill|decode)\1[ =]+(["']?){re.escape(url)}/?\2(?![\w.:/])"""
        line = re.sub(worker + r"""(?:\s+(["']?)(?:\d+|[Nn]one)\3(?![\w>]))?""", "", line)
    return line


def _persist(name: str, unit: units.Unit | None, held: list[str]) -> None:
    """The router forgets API calls when it restarts. So while workers are held, a drop-in starts it without them."""
    path, line = _drop_in(name), _command_line(unit)
    if held and unit and line:
        text = (
            "# Written by dsv4ops while these workers are out of the router, and removed when they are back.\n"
            f"[Service]\n{_HELD_KEY}={' '.join(held)}\nExecStart=\nExecStart={without_workers(line, held)}\n"
        )
        if path.exists() and read_text(path) == text:
            return
        files.replace(path, text.encode(), os.stat(unit.service["ExecStart"].source).st_mode & 0o777)
    elif path.exists():
        path.unlink()
        with contextlib.suppress(OSError):
            path.parent.rmdir()
    else:
        return
    units.systemctl("daemon-reload")


def hold_at_start(access: RouterAccess, urls: list[str]) -> None:
    """Make these the held workers, and tell the live router nothing."""
    _persist(access.unit, _read(access)[0], urls)


def change(
    access: RouterAccess, hold: list[str], admit: list[Member], release: list[str], worker_key: str | None
) -> bool:
    """Take out `hold`, then put in `admit`; `release` is only no longer held. False if the router is stopped."""
    unit, _, endpoint = _read(access)
    held = {*_held(access.unit), *hold} - {member.url for member in admit} - set(release)
    _persist(access.unit, unit, sorted(held))
    deadline, asked = time.monotonic() + _PATIENCE, 0.0
    while True:
        try:
            listed = _listed(endpoint)
            leaving = [identifier for identifier, member in listed.items() if member.url in hold]
            in_place = {(member.url, member.role) for member in listed.values() if member.healthy}
            joining = [member for member in admit if (member.url, member.role) not in in_place]
            if not leaving and not joining:
                return True
            # The router would take minutes to notice that a worker it marked unhealthy is well again.
            stale = {member.url for member in joining}
            if time.monotonic() - asked > 10:
                leaving += [identifier for identifier, member in listed.items() if member.url in stale]
            for identifier in leaving:
                endpoint.call("DELETE", f"/workers/{identifier}")
            if not leaving and time.monotonic() - asked > 10:
                asked = time.monotonic()
                for member in joining:
                    body = {"url": member.url, "worker_type": member.role, "bootstrap_port": member.bootstrap_port}
                    endpoint.post("/workers", {**body, "api_key": worker_key})
            waiting_for = "the router did not " + (f"take in {', '.join(sorted(stale))}" if stale else "let go")
        except Problem as problem:
            waiting_for = str(problem)
            if units.state(access.unit).active in ("inactive", "failed"):
                return False
        if time.monotonic() > deadline:
            raise Problem(f"after {_PATIENCE} s: {waiting_for}")
        time.sleep(0.1)
