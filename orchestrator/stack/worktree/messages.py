"""A patch's description as a commit message, and back.

The commit's author names the patch. Unlike a trailer, that survives amending, rewording, squashing and reordering.
"""

import re
from typing import NamedTuple

from orchestrator.stack.series.header import fields
from orchestrator.stack.series.patchfile import Patch

_AUTHOR = re.compile(r"^author patch <(.+)> ", re.MULTILINE)
_SUBJECT_OR_ENVELOPE = re.compile(r"^(Subject:.*\n([ \t]+\S.*\n)*|From \S+ \w{3} \w{3} .*\n)", re.MULTILINE | re.I)
_DIFFSTAT = re.compile(r"^---\n( \S.*\|.*\n)+( .*\n)*", re.MULTILINE)


class PatchDescription(NamedTuple):
    message: str
    patch: str | None  # None for a commit of the user's own


def author(patch: Patch) -> str:
    return f"patch <{patch.name}>"


def describe(commit_object: str) -> PatchDescription:
    head, _, message = commit_object.partition("\n\n")
    return PatchDescription(message, next(iter(_AUTHOR.findall(head)), None))


def commit_message(patch: Patch) -> str:
    subject = patch.header.subject or patch.name
    body = _SUBJECT_OR_ENVELOPE.sub("", _DIFFSTAT.sub("", patch.preamble)).strip().removeprefix(subject).strip()
    return "\n\n".join(filter(None, (subject, body))) + "\n"


def is_reworded(patch: Patch, message: str) -> bool:
    """git itself tidies a message's spacing and drops its # lines."""

    def words(text: str) -> list[str]:
        return re.sub(r"(?m)^#.*", "", text).split()

    return words(message) != words(commit_message(patch))


def preamble(message: str, original: Patch | None) -> str:
    if original and not is_reworded(original, message):
        return _DIFFSTAT.sub("", original.preamble)
    subject, _, body = (part.strip() for part in message.strip().partition("\n"))
    # `git commit --amend -m` replaces the whole message, and must not cost a patch its Env: or Pinned:.
    given = {key.capitalize() for key in re.findall(r"(?m)^(\w+):", body)} | {"Subject"}
    old_fields = fields(original.preamble.split("\n")) if original else ()
    kept = "".join(f"{key}: {value}\n" for _, key, value in old_fields if key not in given)
    gap = "" if re.match(r"\w+: ", body) else "\n"
    return f"Subject: {subject}\n{kept}{gap}{body}"
