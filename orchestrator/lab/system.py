"""What the lab needs of this machine."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from orchestrator.errors import CannotTell
from orchestrator.lab.runtime import built_once

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_FOR_HOSTS = ("openssh-server", "sudo", "numactl")
_PROGRAMS = {
    "ip": "iproute2",
    "unshare": "util-linux",
    "ssh": "openssh-client",
    "dbus-daemon": "dbus",
    "systemctl": "systemd",
    "python3": "python3",
    "apt-get": "apt",
}


def run(*command: str | Path, stdin: str = "") -> str:
    environment = {**os.environ, "PATH": SYSTEM_PATH}
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment)
    if result.returncode:
        raise CannotTell(f"lab: {' '.join(map(str, command))[:200]} failed: {result.stderr.strip()[-500:]}")
    return result.stdout


def cgroup_root() -> Path | None:
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)


def obstacle() -> str | None:
    """Why the lab cannot run here, in one line."""
    if sys.platform != "linux":
        return f"the lab needs Linux namespaces, and this is {sys.platform}"
    if os.geteuid():
        return "the lab needs root to create its hosts' namespaces"
    missing = [package for program, package in _PROGRAMS.items() if not shutil.which(program, path=SYSTEM_PATH)]
    if missing:
        return f"the lab needs Debian's {', '.join(missing)} (make setup installs them)"
    root = cgroup_root()
    if root is None or not os.access(root, os.W_OK):
        return "the lab needs a writable cgroup2 file system"
    try:
        run("unshare", "--net", "--mount", "--pid", "--fork", "true")
    except CannotTell:
        return "the lab needs to create namespaces, which this machine forbids (an unprivileged container?)"
    return None


def host_packages(name: str = "sshd", packages: Sequence[str] = _FOR_HOSTS) -> Path:
    """Debian's packages, unpacked and not installed, so that this machine does not start their services."""

    def build(folder: Path) -> None:
        (folder / "usr").mkdir()
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "lists/partial").mkdir(parents=True)
            Path(scratch, "archives/partial").mkdir(parents=True)
            apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
            apt += ["-oAPT::Sandbox::User=root", "-oDebug::NoLocking=1"]
            run(*apt, "update")
            run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
            for package in Path(scratch, "archives").glob("*.deb"):
                run("dpkg", "--extract", package, folder)

    return built_once(name, [run("dpkg-query", "--show", "openssh-client", "libc6"), *packages], build)
