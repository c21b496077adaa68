"""What a host says when it cannot do what was asked."""

from __future__ import annotations

import os


class Problem(Exception):
    """Something on the host is in the way. The message is safe to show."""


def explain(error: Exception) -> str:
    if isinstance(error, PermissionError) and os.geteuid():
        return f"this user may not read or write {error.filename or 'what is needed'}: log in as root, or with sudo"
    return str(error)
