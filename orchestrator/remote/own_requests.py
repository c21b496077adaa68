"""What marks the requests that dsv4ops sends."""

from __future__ import annotations

OWN_RID = "dsv4ops-"
"""Starts the id of every request that dsv4ops sends, so that none is taken for a user's."""
OWN_USER = "dsv4ops-audit"
"""Marks a request of ours that goes through a router, which drops its rid."""
FAKE_BOOTSTRAP_HOST = "2.2.2.2"
"""SGLang's sentinel for "no partner": it selects a transfer that does nothing, and is never contacted."""
