"""Which workers sglang-router or smg sends traffic to: now, and after it restarts."""

from __future__ import annotations

import contextlib
import math
import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.remote import files, store
from orchestrator.remote.files import read_text
from orchestrator.remote.masking import mask, masked_values
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.flags import Flag, split_flags
from orchestrator.remote.process.shellsyntax import UNKNOWN
from orchestrator.remote.process.start import Start
from orchestrator.remote.process.unitstart import read_start
from orchestrator.remote.routers import balancers
from orchestrator.remote.routers.facts import ChangeReceipt, Member, MembershipChange, RouterFacts
from orchestrator.remote.routers.start import ROUTER
from orchestrator.remote.sglang import front
from orchestrator.remote.systemd import units
from orchestrator.remote.web import Endpoint

_OUR_MARK = "# Written by dsv4ops."
_HELD_KEY = "X-Dsv4opsHeld"
_PATIENCE = 60
_ASK_AGAIN = 10
_HEALTH_TIMEOUT = 25
_AT_ONCE = 32
_NO_SUCH_API = (404, 405, 501)


@dataclass
class RouterAccess:
    unit: str
    url: str
    declared_key: str | None = field(default=None, repr=False)


def held_drop_in(unit: str) -> Path:
    return units.UNIT_FOLDER / f"{unit}.service.d" / "zz-dsv4ops-held.conf"


def own_unit(name: str) -> units.Unit | None:
    """As it is while no worker is held."""
    return units.read_unit(name, without=str(held_drop_in(name)))


def is_provisioned(unit: units.Unit) -> bool:
    return read_text(unit.path).startswith(_OUR_MARK)


def _command(name: str, unit: units.Unit | None) -> tuple[str | None, list[Flag]]:
    """The router's Python and flags, as far as they can be read."""
    if unit is None:
        return None, []
    start = read_start(ROUTER, name, unit)
    if start.arguments is not None:
        return start.python, start.flags
    # A launcher that is not understood most likely passes its flags on.
    commands = units.shell_commands(units.command(name, unit))
    argv = max(commands, key=lambda words: sum(word.startswith("--") for word in words))
    python = next((word for word in argv[:2] if "python" in os.path.basename(word)), None)
    return python, [flag for flag in split_flags(argv) if flag.name != "--model-path" or flag.name in argv]


def _endpoint(access: RouterAccess, flags: list[Flag]) -> Endpoint:
    keys = [flag.values[0] for flag in flags if flag.name == "--api-key" and flag.values]
    return Endpoint(access.url, keys[-1] if keys else access.declared_key)


def _plain(url: str) -> str:
    """A data-parallel worker is listed once for each rank, as URL@RANK."""
    return re.sub(r"/?(@\d+)?$", "", url, count=1)


@dataclass
class _Listing:
    identifier: str
    url: str
    """As the router spells it."""
    member: Member
    status: str | None
    """Only smg gives one. A worker that it is removing stays listed for some seconds, as "draining"."""
    ranks: int
    """How many listings a whole worker has, if the router says."""


class _Foreign(Problem):
    pass


def _listed(endpoint: Endpoint) -> list[_Listing]:
    reply = endpoint.get("/workers")
    if reply.status in _NO_SUCH_API:
        raise _Foreign(f"it answers /workers with HTTP {reply.status}")
    if not reply.ok:
        raise Problem(f"the router's /workers: {reply.problem}")
    listings = []
    try:
        for each in reply.body["workers"]:
            member = Member(_plain(each["url"]), each["worker_type"], each.get("bootstrap_port"), each["is_healthy"])
            listings.append(_Listing(each["id"], each["url"], member, each.get("status"), each.get("dp_size") or 1))
    except (KeyError, TypeError):
        raise _Foreign("its answer to /workers is no list of workers") from None
    return listings


def _in_place(listed: list[_Listing]) -> set[tuple[str, str]]:
    """(URL, role). smg removes a worker rank by rank, and adds none to a worker that still has some."""
    ranks = Counter(listing.member.url for listing in listed if listing.status != "draining")
    whole = (listing.member for listing in listed if ranks[listing.member.url] >= listing.ranks)
    return {(member.url, member.role) for member in whole if member.healthy}


def _held(unit: str) -> list[str]:
    text = read_text(held_drop_in(unit)) if held_drop_in(unit).exists() else ""
    return "".join(re.findall(rf"(?m)^{_HELD_KEY}=(.*)", text)).split()


def _command_line(unit: units.Unit | None) -> str | None:
    line = unit.service["ExecStart"].value if unit and "ExecStart" in unit.service else ""
    return line if re.search(r"""--(prefill|decode|worker-urls)["']?[ =]+["']?http""", line) else None


def describe(access: RouterAccess, salt: str) -> RouterFacts:
    unit = own_unit(access.unit)
    python, flags = _command(access.unit, unit)
    endpoint = _endpoint(access, flags)
    members, problem = None, None
    try:
        members = [listing.member for listing in _listed(endpoint)]
    except Problem as error:
        problem = str(error)
        # A proxy may pass on a worker's 401, or speak only TLS.
        program = None if flags and python else balancers.listening_on(urlsplit(access.url).port)
        if program or isinstance(error, _Foreign):
            why = f"{program or 'what listens'} at {access.url} is neither sglang-router nor smg"
            why += f": {error}" if isinstance(error, _Foreign) else ""
            return RouterFacts(units.state(access.unit).active, None, why, None, [], {}, None, False, is_foreign=True)
    listed = [_plain(flag.values[0]) for flag in flags if flag.name in ("--prefill", "--decode") and flag.values]
    listed += [_plain(url) for flag in flags if flag.name == "--worker-urls" for url in flag.values]
    start = read_start(ROUTER, access.unit, unit) if unit else Start("root")
    return RouterFacts(
        active=units.state(access.unit).active,
        members=members,
        problem=problem,
        starts_with=listed if _command_line(unit) else None,
        held=_held(access.unit),
        flags={flag.name: masked_values(flag.name, flag.values, salt) for flag in flags},
        python=python,
        unread=start.doubts,
        env={
            name: mask(name, value, salt)
            for name, value in start.env.items()
            if value != endpoint.key and UNKNOWN not in value
        },
        is_provisioned=bool(unit and is_provisioned(unit)),
        key_in_unit=bool(
            endpoint.key and unit and endpoint.key in unit.service.get("ExecStart", units.UnitSetting("", "")).value
        ),
    )


def ask(
    access: RouterAccess, worker_key: str | None, model: str, requests: list[front.FrontRequest], seconds: float
) -> front.FrontAnswers:
    """A router with no key of its own hands a client's on to the workers."""
    own = _endpoint(access, _command(access.unit, own_unit(access.unit))[1])
    return front.ask(Endpoint(own.url, own.key or worker_key), model, requests, seconds)


def without_workers(line: str, urls: list[str]) -> str:
    for url in urls:
        worker = rf"""\s+(["']?)--(?:prefill|decode)\1[ =]+(["']?){re.escape(url)}/?\2(?![\w.:/])"""
        line = re.sub(worker + r"""(?:\s+(["']?)(?:\d+|[Nn]one)\3(?![\w>]))?""", "", line)
        # What is left of it is among the values of --worker-urls, which may have none.
        line = re.sub(rf"""(?:\s+(["']?)|(?<=--worker-urls)=){re.escape(url)}/?(?(1)\1)(?![\w.:/])""", "", line)
    return line


def _persist(name: str, unit: units.Unit | None, held: list[str]) -> None:
    """The router forgets API calls when it restarts. So while workers are held, a drop-in starts it without them.

    Where a script has the command, the drop-in only says who is held, so that nothing waits for those to be listed.
    """
    path, line = held_drop_in(name), _command_line(unit)
    if held and unit:
        text = (
            "# Written by dsv4ops while these workers are out of the router, and removed when they are back.\n"
            f"[Service]\n{_HELD_KEY}={' '.join(held)}\n"
        )
        mode = 0o644
        if line:
            text += f"ExecStart=\nExecStart={without_workers(line, held)}\n"
            mode = os.stat(unit.service["ExecStart"].source).st_mode & 0o777
        if path.exists() and read_text(path) == text:
            return
        files.replace(path, text.encode(), mode)
    elif path.exists():
        path.unlink()
        with contextlib.suppress(OSError):
            path.parent.rmdir()
    else:
        return
    units.systemctl("daemon-reload")


def keep_holding(unit: str) -> None:
    """After its unit has changed: the drop-in repeats the unit's command, so it would override the new one."""
    _persist(unit, own_unit(unit), _held(unit))


def hold_at_start(access: RouterAccess, urls: list[str]) -> None:
    """Make these the held workers, and tell the live router nothing."""
    _persist(access.unit, own_unit(access.unit), urls)


def change(access: RouterAccess, fence: store.Fence, wanted: MembershipChange, worker_key: str | None) -> ChangeReceipt:
    """Make the change on disk, then in the live router, and wait until it shows."""
    if not fence.holds():
        return ChangeReceipt(has_lease=False)
    unit = own_unit(access.unit)
    _, flags = _command(access.unit, unit)
    admitted = [member.url for member in wanted.admit]
    held = {*_held(access.unit), *wanted.hold} - {*admitted, *wanted.let_go}
    _persist(access.unit, unit, sorted(held))

    live = _LiveChange(_endpoint(access, flags), fence, wanted, worker_key)
    deadline = time.monotonic() + _PATIENCE
    while fence.holds():
        try:
            outstanding = live.push()
        except Problem as problem:
            if units.state(access.unit).active in ("inactive", "failed"):
                return ChangeReceipt(is_running=False)
            outstanding = dict.fromkeys([*wanted.hold, *admitted, *wanted.let_go], str(problem))
        if not outstanding or time.monotonic() > deadline:
            return ChangeReceipt(failures={url: f"after {_PATIENCE} s: {why}" for url, why in outstanding.items()})
        time.sleep(0.1)
    return ChangeReceipt(has_lease=False)


@dataclass
class _LiveChange:
    endpoint: Endpoint
    fence: store.Fence
    wanted: MembershipChange
    worker_key: str | None = field(repr=False)
    asked: float = -math.inf
    """When the router was last asked to take workers in, which it does in the background."""
    shared_ids: dict[str, str] = field(default_factory=dict)
    """By URL, the id that stands for all the ranks of a data-parallel worker."""
    unfit: dict[str, str] = field(default_factory=dict)
    """By URL, why the router was not asked to take a worker in."""

    def push(self) -> dict[str, str]:
        """Ask for what is not yet so, and return that, by URL."""
        listed = _listed(self.endpoint)
        members = [listing.member for listing in listed]
        in_place = _in_place(listed)
        joining = {member.url: member for member in self.wanted.admit if (member.url, member.role) not in in_place}
        staying = {member.url for member in members if member.url in self.wanted.hold}

        may_ask = time.monotonic() - self.asked > _ASK_AGAIN
        # The router would take minutes to notice that a worker it marked unhealthy is well again.
        unwanted = {*staying, *(joining if may_ask else ())}
        leaving = [listing for listing in listed if listing.member.url in unwanted]
        for identifier in {self._id_to_delete(listing) for listing in leaving if listing.status != "draining"}:
            self.endpoint.call("DELETE", f"/workers/{identifier}")
        if may_ask and not leaving:
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                list(pool.map(self._ask_in, joining.values()))
            self.asked = time.monotonic()

        outstanding = {url: f"the router did not let go of {url}" for url in staying}
        return outstanding | {url: self.unfit.get(url, f"the router did not take in {url}") for url in joining}

    def _id_to_delete(self, listing: _Listing) -> str:
        """sglang-router ignores a rank's id. Only a request to add the worker tells the id that removes them all."""
        url = re.sub(r"@\d+$", "", listing.url)
        if url == listing.url or listing.status:
            return listing.identifier
        if url not in self.shared_ids:
            # The router acts on this request in the background, and would wait half an hour for a worker that is down.
            # If it could succeed, it would put the worker back after the DELETE, or as soon as it restarts as a canary.
            # An external worker is given up on within seconds, and no request can be sent with a newline in its key.
            reply = self.endpoint.post("/workers", {"url": url, "runtime": "external", "api_key": "\n"})
            if not reply.ok or not isinstance(reply.body, dict) or "worker_id" not in reply.body:
                raise Problem(f"the router gave no id for {url}: {reply.problem}")
            self.shared_ids[url] = reply.body["worker_id"]
        return self.shared_ids[url]

    def _ask_in(self, member: Member) -> None:
        """The router waits half an hour for a worker that is not healthy, and no withdrawal calls that off."""
        self.unfit.pop(member.url, None)
        health = Endpoint(member.url).get("/health", _HEALTH_TIMEOUT)
        if not health.ok:
            self.unfit[member.url] = f"{member.url} is not healthy, as seen from the router: {health.problem}"
        elif self.fence.holds():
            body = {"url": member.url, "worker_type": member.role, "bootstrap_port": member.bootstrap_port}
            self.endpoint.post("/workers", {**body, "api_key": self.worker_key})
