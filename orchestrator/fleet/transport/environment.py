"""The environment that Ansible runs in."""

import os
import sysconfig

_PASSED_ON = ("HOME", "USER", "LOGNAME", "SSH_AUTH_SOCK", "TMPDIR", "KRB5CCNAME")


def ansible_environment() -> dict[str, str]:
    """Enough to work under cron, and with ansible-playbook beside this Python but not on PATH."""
    return {
        **{name: value for name, value in os.environ.items() if name in _PASSED_ON},
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
        "LC_ALL": "en_US.UTF-8" if os.uname().sysname == "Darwin" else "C.UTF-8",
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
        "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
        "ANSIBLE_HOST_PATTERN_MISMATCH": "ignore",
        "ANSIBLE_NOCOLOR": "true",
    }
