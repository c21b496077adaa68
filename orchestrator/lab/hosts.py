"""Throw-away hosts, each with its own systemd, journald, sshd and address on an unrouted bridge.

They keep accidents off this machine, and are no security boundary.
"""

import contextlib
import ipaddress
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from orchestrator.errors import BadInput, CannotTell, did_you_mean
from orchestrator.lab import system
from orchestrator.lab.image import write_image
from orchestrator.lab.runtime import DATA
from orchestrator.lab.system import run
from orchestrator.remote.waiting import wait_until
from orchestrator.userfiles import write_atomic

_LABS = Path("/run/dsv4ops-lab")
_NAMESPACES = ["--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid"]


@dataclass(frozen=True)
class Lab:
    """Everything that a lab makes is named after it or its slot, so `down` finds it after any kind of crash."""

    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", self.name):
            raise BadInput(f'"{self.name}" cannot name a lab', "use lower-case letters, digits and dashes")

    @property
    def folder(self) -> Path:
        return _LABS / self.name

    @property
    def ssh_config(self) -> Path:
        return self.folder / "ssh_config"

    @property
    def cgroup(self) -> Path:
        return (system.cgroup_root() or Path("/sys/fs/cgroup")) / f"dsv4ops-lab-{self.name}"

    @property
    def addresses(self) -> dict[str, str]:
        try:
            return dict(json.loads((self.folder / "hosts.json").read_text()))
        except FileNotFoundError:
            raise CannotTell("the lab is not up", "start it with: dsv4ops lab up") from None

    def link(self, host: str) -> str:
        """This machine's end of the host's cable."""
        return f"{self._bridge()}h{list(self.addresses).index(host)}"

    def ssh_command(self, host: str, *command: str) -> list[str]:
        if host not in self.addresses:
            hint = did_you_mean(host, self.addresses) or f"it has {', '.join(self.addresses)}"
            raise BadInput(f'the lab has no host "{host}"', hint)
        return ["ssh", "-F", str(self.ssh_config), host, "--", *command]

    def sh(self, host: str, script: str, stdin: str = "") -> str:
        return run(*self.ssh_command(host, script), stdin=stdin)

    def write(self, host: str, path: str, text: str) -> None:
        self.sh(host, f"install -D -m 644 /dev/null {path} && cat > {path}", stdin=text)

    def up(self, hosts: Sequence[str], shares: Mapping[Path, str] | None = None, more: Sequence[Path] = ()) -> None:
        """Boot the hosts. `shares` maps folders of this machine to where each host sees its own copy.

        `more` are further unpacked packages.
        """
        if reason := system.obstacle():
            raise CannotTell(reason)
        packages = ":".join(f"{folder}/usr" for folder in (system.host_packages(), *more))
        # A venv is of no use without the Python that it links to.
        prefix = Path(sys.base_prefix)
        shares = {**({} if prefix.is_relative_to("/usr") else {prefix: str(prefix)}), **(shares or {})}
        network = self._claim()
        try:
            addresses = {host: str(network[10 + index]) for index, host in enumerate(hosts)}
            write_atomic(self.folder / "hosts.json", json.dumps(addresses))
            self._write_ssh_files(addresses)
            for host in hosts:
                self._boot(host, [packages, *(part for share in shares.items() for part in share)])
            for host, address in addresses.items():
                if not self._await_sshd(host, address, 30 + len(hosts)):
                    raise CannotTell(f"lab host {host} did not boot", (self.folder / host / "boot.log").read_text())
        except BaseException:
            self.down()
            raise

    def down(self) -> None:
        if self.cgroup.exists():
            if not wait_until(self._kill, 60):
                raise CannotTell(f"lab: processes in {self.cgroup} do not die")
            for folder, _, _ in os.walk(self.cgroup, topdown=False):
                os.rmdir(folder)
        if (self.folder / "slot").exists():
            # A veth outlives its host while sockets linger, so each goes by name.
            for link in json.loads(run("ip", "-json", "link")):
                if re.fullmatch(rf"{self._bridge()}(h\d+)?", link["ifname"]):
                    with contextlib.suppress(CannotTell):  # the kernel may get there first
                        run("ip", "link", "delete", link["ifname"])
        shutil.rmtree(self.folder, ignore_errors=True)

    def _await_sshd(self, host: str, address: str, seconds: float) -> bool:
        def has_died() -> bool:
            return "populated 0" in (self.cgroup / host / "cgroup.events").read_text()

        return wait_until(lambda: has_died() or _listens(address, 22), seconds) and not has_died()

    def _bridge(self) -> str:
        return f"dsv4lab{(self.folder / 'slot').read_text()}"

    def _claim(self) -> ipaddress.IPv4Network:
        _LABS.mkdir(exist_ok=True)
        with FileLock(_LABS / ".lock"):
            if self.folder.exists():
                raise BadInput("a lab is already up, or was left half up", "take it down with: dsv4ops lab down")
            routes = [route["dst"] for route in json.loads(run("ip", "-4", "-json", "route", "show", "table", "all"))]
            routed = [ipaddress.IPv4Network(route, strict=False) for route in routes if route != "default"]
            taken = {int(path.read_text()) for path in _LABS.glob("*/slot")}
            for slot in sorted(set(range(77, 99)) - taken):
                network = ipaddress.IPv4Network(f"10.213.{slot}.0/24")
                if not any(network.overlaps(other) for other in routed):
                    self.folder.mkdir(mode=0o700)
                    write_atomic(self.folder / "slot", str(slot))
                    return network
        raise CannotTell("the lab found no unused network: this machine routes all of 10.213.77.0 to 10.213.98.255")

    def _write_ssh_files(self, addresses: Mapping[str, str]) -> None:
        key = self.folder / "id_ed25519"
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key)
        known, config = [], []
        for host, address in addresses.items():
            known.append(f"{address} {write_image(self.folder / host, host, key.with_suffix('.pub').read_text())}\n")
            config.append(f"Host {host}\n  HostName {address}\n")
        (self.folder / "known_hosts").write_text("".join(known))
        self.ssh_config.write_text(
            f"{''.join(config)}Host *\n  User root\n  IdentityFile {key}\n  IdentitiesOnly yes\n"
            f"  UserKnownHostsFile {self.folder}/known_hosts\n  StrictHostKeyChecking yes\n  BatchMode yes\n"
            "  KexAlgorithms curve25519-sha256\n  ConnectTimeout 10\n"
        )

    def _boot(self, host: str, arguments: Sequence[str | Path]) -> None:
        address, bridge, link = self.addresses[host], self._bridge(), self.link(host)
        if not Path("/sys/class/net", bridge).exists():
            # A fixed address: by default a bridge's changes as links come and go.
            run("ip", "link", "add", bridge, "address", "02:d5:00:00:00:01", "type", "bridge")
            Path(f"/proc/sys/net/ipv4/conf/{bridge}/forwarding").write_text("0")
            run("ip", "address", "add", f"{address.rpartition('.')[0]}.1/24", "dev", bridge)
            run("ip", "-batch", "-", stdin=f"link set {bridge} addrgenmode none\nlink set {bridge} up\n")
        (self.cgroup / host).mkdir(parents=True)
        (self.folder / host / "scratch").mkdir()
        join = ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', self.cgroup / host]
        boot = ["bash", DATA / "boot.sh", self.folder / host, *arguments]
        with (self.folder / host / "boot.log").open("w") as log:
            process = subprocess.Popen(
                [*join, "unshare", *_NAMESPACES, "--fork", "--kill-child", *boot],  # type: ignore[list-item]
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd="/",
                env={"PATH": system.SYSTEM_PATH},
                start_new_session=True,
            )
        # Configuring eth0 before the namespace exists would configure this machine's.
        ours, theirs = os.readlink("/proc/self/ns/net"), f"/proc/{process.pid}/ns/net"
        if not wait_until(lambda: process.poll() is None and os.readlink(theirs) != ours, 20, 0.005):
            raise CannotTell(f"lab host {host} got no namespaces", (self.folder / host / "boot.log").read_text())
        outside = [f"link add {link} type veth peer name eth0 netns {process.pid}"]
        outside += [f"link set {link} addrgenmode none master {bridge}", f"link set {link} up"]
        inside = ["link set lo up", f"address add {address}/24 dev eth0", "link set eth0 addrgenmode none"]
        run("ip", "-batch", "-", stdin="\n".join(outside))
        run("nsenter", f"--net={theirs}", "ip", "-batch", "-", stdin="\n".join([*inside, "link set eth0 up"]))
        assert process.stdin
        with process.stdin:
            process.stdin.write(b"go\n")

    def _kill(self) -> bool:
        """Kill what is in the lab's cgroup, and say whether it is empty."""
        for folder, _, _ in os.walk(self.cgroup):
            with contextlib.suppress(OSError):
                for pid in Path(folder, "cgroup.procs").read_text().split():
                    with contextlib.suppress(ProcessLookupError):
                        if int(pid) > 0:
                            os.kill(int(pid), signal.SIGKILL)
        return "populated 0" in (self.cgroup / "cgroup.events").read_text()


def _listens(address: str, port: int) -> bool:
    try:
        socket.create_connection((address, port), timeout=1).close()
    except OSError:
        return False
    return True
