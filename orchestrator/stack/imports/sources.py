"""Reading patches from where people keep them: folders, quilt and StGit series, mailboxes and git."""

import email
import email.policy
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.stack.applying.differ import DIFF_OPTIONS
from orchestrator.stack.diffs.diff import decode, encode
from orchestrator.stack.diffs.parser import clean_text
from orchestrator.stack.git import Git, GitFailed
from orchestrator.stack.series.create import free_name
from orchestrator.stack.series.header import mail_subject
from orchestrator.stack.series.listfile import SeriesEntry, read_series
from orchestrator.userfiles import shown

_PATCH_FILE = re.compile(r"(.+)\.(?:patch|diff)(?:[._-](.+))?", re.IGNORECASE)
_HAS_DIFF = re.compile(r"^(diff --git |@@ -\d)", re.MULTILINE)
_ENVELOPE = re.compile(r"^From \S+ +\w{3} \w{3} +\d+ [\d:]+ .*\n(?=[\w-]+:)", re.MULTILINE)


@dataclass(frozen=True)
class Incoming:
    name: str
    origin: Path
    data: bytes
    enabled: bool = True
    strip: int | None = None
    comment: str = ""


@dataclass
class IncomingPatches:
    lines: list[Incoming | str] = field(default_factory=list)  # strings are a series' comments
    left_out: list[str] = field(default_factory=list)
    ordered: bool = True  # False where the order is only that of the file names
    whole_files: dict[str, Path] = field(default_factory=dict)  # of a folder that holds no patch
    folder: Path = Path()
    notes: list[str] = field(default_factory=list)

    @property
    def patches(self) -> list[Incoming]:
        return [line for line in self.lines if isinstance(line, Incoming)]

    def name(self, text: str) -> str:
        return free_name(text, {patch.name for patch in self.patches})


def read_source(source: str, repository: Path | None) -> IncomingPatches:
    path = Path(os.path.abspath(Path(source).expanduser()))
    if repository:
        return _from_git(repository, source)
    if not path.exists() and re.search(r"[^./]\.\.(?!/)", source):
        where, _, revisions = source.rpartition("@")
        return _from_git(Path(where), revisions)
    if not path.exists():
        hint = "give a folder, a series file, a mailbox, a patch, or a commit range with --repo"
        raise BadInput(f"{source} does not exist", hint)
    if path.is_file():
        return _from_series(path) if path.name == "series" else _from_file(path)
    series = next(filter(Path.is_file, (path / "series", path / "patches" / "series")), None)
    return _from_series(series) if series else _from_folder(path)


def _from_folder(folder: Path) -> IncomingPatches:
    incoming = IncomingPatches(ordered=False)
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    if not any(path.is_file() and _PATCH_FILE.fullmatch(path.name) for path in entries):
        entries = [path for path in folder.rglob("*") if path.is_file() and "/." not in f"/{path.relative_to(folder)}"]
    counts = Counter(path.name for path in entries)
    for path in sorted(entries, key=_natural):
        match = _PATCH_FILE.fullmatch(path.name) if path.is_file() else None
        if not match or (match[2] and not _HAS_DIFF.search(clean_text(path.read_bytes()))):
            count = sum(bool(_PATCH_FILE.fullmatch(inner.name)) for inner in path.rglob("*"))
            why = f"a subfolder, with {count} patch files" if path.is_dir() else "not a patch"
            incoming.left_out.append(f"{path.relative_to(folder)} ({why})")
            continue
        stem = f"{path.parent.name}-{match[1]}" if counts[path.name] > 1 else match[1]
        # An active x.patch sorts before x.patch.OLD, and so keeps the plain name.
        if match[2] and incoming.name(stem) != free_name(stem):
            stem += f"-{match[2]}"
        comment = f" # was .{free_name(match[2])}" if match[2] else ""
        incoming.lines.append(Incoming(incoming.name(stem), path, path.read_bytes(), not match[2], comment=comment))
    if not incoming.lines:
        incoming.folder, incoming.whole_files = folder, {str(path.relative_to(folder)): path for path in entries}
    return incoming


def _natural(path: Path) -> list[tuple[int, str]]:
    """2 before 10."""
    return [(int(run), "") if run.isdecimal() else (-1, run) for run in re.split(r"(\d+)", str(path))]


def _from_series(series: Path) -> IncomingPatches:
    incoming, folder = IncomingPatches(), series.parent
    others = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and path != series}
    for number, line in enumerate(read_series(series).lines, 1):
        if isinstance(line, str):
            line = _commented_out(line, folder, others) or line
        if isinstance(line, str):
            incoming.lines.append(line)
            continue
        path = folder / line.file
        if not path.is_file():
            raise BadInput(f'{shown(series)}:{number}: "{line.file}" does not exist', did_you_mean(line.file, others))
        name = incoming.name(path.name.removesuffix(".patch").removesuffix(".diff"))
        comment = f" #{line.tail.partition('#')[2]}" if "#" in line.tail else ""
        incoming.lines.append(Incoming(name, path, path.read_bytes(), line.enabled, line.strip, comment))
        others.discard(line.file)
    incoming.left_out = [f"{name} (not in the series)" for name in sorted(others) if not name.startswith(".")]
    return incoming


def _commented_out(comment: str, folder: Path, files: set[str]) -> SeriesEntry | None:
    """quilt's users turn a patch off by commenting it out."""
    match comment.strip("# \t").split():
        case [file] if file in files and _HAS_DIFF.search(clean_text((folder / file).read_bytes())):
            return SeriesEntry(file, enabled=False)
    return None


def _from_file(path: Path) -> IncomingPatches:
    incoming, data = IncomingPatches(), path.read_bytes()
    text = clean_text(data)
    starts = [match.start() for match in _ENVELOPE.finditer(text)]
    named = _PATCH_FILE.fullmatch(path.name)
    if not starts or (len(starts) == 1 and named):
        stem, suffix = named.groups() if named else (path.stem, None)
        incoming.lines.append(Incoming(free_name(stem), path, data, enabled=not suffix))
        return incoming
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        mail = _decoded(text[start:end])
        subject = mail_subject(mail)
        if _HAS_DIFF.search(mail):
            name = incoming.name(_slug(subject))
            incoming.lines.append(Incoming(name, Path(f"{path}({name})"), encode(mail)))
        else:
            incoming.left_out.append(f'"{subject}" (a mail with no diff)')
    return incoming


def _decoded(mail: str) -> str:
    """Mail that has been through a server may be in base64 or quoted-printable, or have its patch attached."""
    message = email.message_from_bytes(encode(mail), policy=email.policy.default)
    if not message.is_multipart() and message.get("Content-Transfer-Encoding", "8bit").lower() in ("7bit", "8bit"):
        return mail
    head = "".join(f"{key}: {message[key]}\n" for key in ("From", "Date", "Subject") if key in message)
    bodies = (part.get_payload(decode=True) for part in message.walk())
    return head + "".join(f"\n{decode(body)}" for body in bodies if isinstance(body, bytes))


def _from_git(repository: Path, revisions: str) -> IncomingPatches:
    if not repository.is_dir() or ".." not in revisions:
        raise BadInput(f'"{revisions}" in {repository} is not a commit range', "write it as FIRST..LAST --repo DIR")
    incoming, git = IncomingPatches(), Git(repository.absolute(), sealed=False)
    try:
        listing = git.text("rev-list", "--reverse", "--topo-order", "--parents", "--end-of-options", revisions, "--")
    except GitFailed as error:
        raise BadInput(f'"{revisions}" is not a commit range of {repository}', error.said) from error
    for commit, *parents in map(str.split, listing.splitlines()):
        layout = "--format=From: %an <%ae>%nSubject: %s%n%n%b"
        above = git.text("log", "-1", "--no-show-signature", "--encoding=UTF-8", layout, commit)
        subject = mail_subject(above)
        diff = git.run("diff-tree", "-r", "-p", "--root", "--no-commit-id", "--no-relative", *DIFF_OPTIONS, commit)
        if diff:
            name = incoming.name(_slug(subject))
            incoming.lines.append(Incoming(name, Path(commit[:12]), encode(f"{above}\n\n") + diff))
        else:
            why = "a merge" if len(parents) > 1 else "an empty commit"
            incoming.left_out.append(f'{commit[:12]} "{subject}" ({why})')
    return incoming


def _slug(subject: str) -> str:
    return free_name(subject.lower())
