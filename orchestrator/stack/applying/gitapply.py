"""`git apply` on contents in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.paths import cache_dir
from orchestrator.stack.applying.outcome import DoesNotApply, PatchStatus
from orchestrator.stack.diffs.diff import FileDiff, encode
from orchestrator.stack.git import Git, GitFailed
from orchestrator.stack.layout import installed_path
from orchestrator.stack.tree import File


def git_apply(
    scratch: Git, diffs: Sequence[FileDiff], sources: Sequence[File], expected: Sequence[bytes]
) -> list[File]:
    """Each diff's result. Once git has made `expected` of these very inputs, it is not asked again.

    That leaves a build after a toggle with only the patches that the toggle affects to run git for.
    """
    parts = (*(encode(diff.render()) for diff in diffs), *(source.data for source in sources), *expected)
    key = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
    confirmed = cache_dir() / "applied" / f"{key[:40]}.v1"
    contents = list(expected) if confirmed.exists() else _run(scratch, diffs, sources)
    if contents == expected and not confirmed.exists():
        confirmed.parent.mkdir(parents=True, exist_ok=True)
        confirmed.touch()
    return [
        File(data, source.executable if diff.executable is None else diff.executable)
        for diff, source, data in zip(diffs, sources, contents, strict=True)
    ]


def _run(scratch: Git, diffs: Sequence[FileDiff], sources: Sequence[File]) -> list[bytes]:
    """git sees numbered files only, so no path, attribute or umask can have a say in the result."""
    slots = {index: scratch.folder / str(index) for index, diff in enumerate(diffs) if diff.hunks or diff.binary}
    text = ""
    for index, slot in slots.items():
        diff = diffs[index]
        # A binary patch names the null object for a side that does not exist, and git holds it to that.
        old, new = (None if diff.binary and not side else slot.name for side in (diff.old, diff.new))
        slot.unlink(missing_ok=True)
        if old:
            slot.write_bytes(sources[index].data)
        text += replace(diff, old=old, new=new, executable=None, copy=False).render()
    try:
        if slots:
            scratch.run("apply", "--whitespace=nowarn", stdin=encode(text))
    except GitFailed as error:
        names = ", ".join(installed_path(diff.path) for diff in diffs if diff.binary) or installed_path(diffs[0].path)
        if "corrupt" in error.said or "unrecognized" in error.said:
            raise DoesNotApply(PatchStatus.CORRUPT, f"{names}: git cannot read the change", error.said) from error
        raise DoesNotApply(PatchStatus.CONFLICT, f"{names}: not the contents that the patch was made for") from error
    contents = [source.data for source in sources]
    for index, slot in slots.items():
        contents[index] = slot.read_bytes() if slot.exists() else b""
    return contents
