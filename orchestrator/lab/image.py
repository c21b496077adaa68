"""A host's /etc and its allow-list of systemd units."""

import shutil
import uuid
from pathlib import Path

from orchestrator.lab.system import run

_TARGETS = "basic sysinit multi-user sockets paths slices timers local-fs swap network network-online shutdown umount"
_STOCK_UNITS = [
    *(f"{name}.target" for name in [*_TARGETS.split(), "final", "exit", "halt", "poweroff"]),
    *(f"systemd-{name}.service" for name in ("exit", "halt", "poweroff", "journald", "journal-flush")),
    *("systemd-journald.socket", "systemd-journald-dev-log.socket", "dbus.service", "dbus.socket"),
]
_WANTED = {
    "multi-user": ["ssh.service", "dbus.service"],
    "sockets": ["dbus.socket"],
    "sysinit": ["systemd-journald.service", "systemd-journal-flush.service"],
}
_USERS = {
    "root": (0, "/root", "/bin/bash"),
    "sshd": (100, "/run/sshd", "/bin/false"),
    "messagebus": (101, "/", "/bin/false"),
    "sglang": (900, "/var/lib/sglang", "/bin/false"),
    "ops": (1000, "/home/ops", "/bin/bash"),
    "nobody": (65534, "/", "/bin/false"),
}


def write_image(folder: Path, name: str, authorized_key: str) -> str:
    """Fill a host's folder and return its public host key."""
    etc = folder / "etc"
    groups = {"tty": 5, "systemd-journal": 102, **{user: uid for user, (uid, _, _) in _USERS.items()}}
    files = {
        "hostname": [name],
        "hosts": [f"127.0.0.1 localhost {name}"],
        "machine-id": [uuid.uuid4().hex],
        "passwd": [f"{user}:x:{uid}:{uid}::{home}:{shell}" for user, (uid, home, shell) in _USERS.items()],
        "group": [f"{group}:x:{gid}:" for group, gid in groups.items()],
        "shadow": [f"{user}:*:19000::::::" for user in _USERS],
        "nsswitch.conf": [f"{table}: files" for table in ("passwd", "group", "shadow", "hosts")],
        "pam.d/other": [f"{step} required pam_permit.so" for step in ("auth", "account", "session")],
        "sudoers": [f"{user} ALL=(ALL:ALL) NOPASSWD: ALL" for user in ("root", "ops")],
        "systemd/journald.conf": ["[Journal]", "Storage=persistent", "SystemMaxUse=256M", "ReadKMsg=no", "Audit=no"],
        "ssh/authorized_keys": [authorized_key.strip()],
        "ssh/sshd_config": [
            "HostKey /etc/ssh/host_key",
            "AuthorizedKeysFile /etc/ssh/authorized_keys",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "MaxStartups 100",
            "Subsystem sftp internal-sftp",
        ],
    }
    for path, lines in files.items():
        (etc / path).parent.mkdir(parents=True, exist_ok=True)
        (etc / path).write_text("\n".join(lines) + "\n")
    (etc / "systemd/system").mkdir()
    shutil.copytree("/etc/alternatives", etc / "alternatives", symlinks=True)
    for path in ("ld.so.cache", "os-release"):
        shutil.copy(f"/etc/{path}", etc)
    _write_units(folder / "units")
    run("chmod", "-R", "u=rwX,go=rX", folder)
    run("chmod", "440", etc / "shadow", etc / "sudoers")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", etc / "ssh/host_key")
    return (etc / "ssh/host_key.pub").read_text().strip()


def _write_units(units: Path) -> None:
    units.mkdir()
    for unit in _STOCK_UNITS:
        shutil.copy(f"/usr/lib/systemd/system/{unit}", units)
    (units / "ssh.service").write_text(
        "[Service]\nType=notify\nExecStart=/usr/sbin/sshd -D\nRuntimeDirectory=sshd\nKillMode=process\n"
    )
    (units / "default.target").symlink_to("multi-user.target")
    for target, wanted in _WANTED.items():
        (units / f"{target}.target.wants").mkdir()
        for unit in wanted:
            (units / f"{target}.target.wants" / unit).symlink_to(f"../{unit}")
