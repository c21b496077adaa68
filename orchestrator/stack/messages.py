"""A patch's description as a commit message, and back. A `Patch:` trailer ties the commit to its file."""

import re

from orchestrator.stack.patchfile import Patch

_TRAILER = re.compile(r"^Patch: (\S+)[ \t]*$\n?", re.MULTILINE)
_SUBJECT_OR_ENVELOPE = re.compile(r"^(Subject:.*\n([ \t]+\S.*\n)*|From \S+ \w{3} \w{3} .*\n)", re.MULTILINE | re.I)
_DIFFSTAT = re.compile(r"^---\n( \S.*\|.*\n)+( .*\n)*", re.MULTILINE)


def commit_message(patch: Patch) -> str:
    subject = patch.header.subject or patch.name
    body = _SUBJECT_OR_ENVELOPE.sub("", _DIFFSTAT.sub("", patch.preamble)).strip().removeprefix(subject).strip()
    return "\n\n".join(filter(None, (subject, body, f"Patch: {patch.name}"))) + "\n"


def patch_name(message: str) -> str | None:
    """Commits that were squashed go to the first one's patch."""
    return next(iter(_TRAILER.findall(message)), None)


def is_reworded(patch: Patch, message: str) -> bool:
    """git itself tidies a message's spacing and drops its # lines."""

    def words(text: str) -> list[str]:
        return re.sub(r"(?m)^#.*", "", text).split()

    return words(message) != words(commit_message(patch))


def preamble(message: str, original: Patch | None) -> str:
    if original and not is_reworded(original, message):
        return _DIFFSTAT.sub("", original.preamble)
    subject, _, body = _TRAILER.sub("", message).strip().partition("\n")
    starts_with_field = re.match(r"\w+: ", body.strip())
    return f"Subject: {subject}\n{'' if starts_with_field else chr(10)}{body.strip()}"
