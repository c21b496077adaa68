"""Telling a chat channel or a pager what changed since it was last told."""

import http.client
import json
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.audit.finding import Report
from orchestrator.audit.history import History, Posted
from orchestrator.errors import BadInput, CannotTell
from orchestrator.fleet.model import place_name
from orchestrator.userfiles import read_text

_MOST_LINES = 30


def webhook_url(given: str) -> str:
    url = read_text(Path(given[1:])).strip() if given.startswith("@") else given
    if not url.startswith(("http://", "https://")) or not url.isprintable() or " " in url:
        raise BadInput("--webhook is not an http or https URL", "give the URL, or @FILE to read it from a file")
    return url


def post_changes(url: str, report: Report, history: History) -> None:
    current = {
        f"{each.key} {each.severity}": Posted(
            host=each.host,
            role=each.role,
            check=each.check,
            text=f"{each.severity.upper()} {each.check}: {each.message}",
        )
        for each in report.findings
        if each.severity != "info" and each.waiver is None
    }
    for gap in report.unchecked:
        current[gap.key] = Posted(
            host=gap.host, role=gap.role, check=gap.check, text=f"UNCHECKED {gap.check}: {gap.reason}"
        )
    absent = {key: each for key, each in history.posted.items() if key not in current}
    unseen = {key: each for key, each in absent.items() if not _is_covered(key, each, report)}
    changes = {
        "new": [each for key, each in current.items() if key not in history.posted],
        "resolved": [each for key, each in absent.items() if key not in unseen],
    }
    lines = [
        f"{kind}: {place_name(each.host, each.role)} {each.text}" for kind, some in changes.items() for each in some
    ]
    if lines:
        more = [f"... and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
        text = "\n".join([f"dsv4ops audit of {report.inventory}: {report.verdict}", *lines[:_MOST_LINES], *more])
        body = {kind: [each.model_dump() for each in some] for kind, some in changes.items()}
        # Chat services read <...> as a mention or a link.
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        _send(url, {"schema": 1, "inventory": report.inventory, "verdict": report.verdict, "text": text, **body})
    history.posted = {**unseen, **current}


def _is_covered(key: str, posted: Posted, report: Report) -> bool:
    finding_id = key.partition(" ")[0]
    return report.covers(posted.host, posted.role, posted.check, finding_id)


def _send(url: str, body: object) -> None:
    try:
        request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=20).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        # The rest of a webhook's URL is its password.
        cause = (
            f"HTTP {error.code}"
            if isinstance(error, urllib.error.HTTPError)
            else getattr(error, "reason", type(error).__name__)
        )
        raise CannotTell(
            f"the webhook at {urlsplit(url).hostname} failed: {cause}", "the next audit posts these changes again"
        ) from None
