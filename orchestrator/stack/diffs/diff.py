"""A unified diff as data, and as the text that git and quilt read."""

import io
from dataclasses import dataclass, field
from functools import cached_property

NO_NEWLINE = "\\ No newline at end of file\n"


def decode(data: bytes) -> str:
    """Lossless: sources need not be UTF-8."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def split_lines(data: bytes) -> list[str]:
    """Lines with their ends. As for git, only a line feed ends one."""
    return io.StringIO(decode(data), newline="\n").readlines()


@dataclass(frozen=True)
class Hunk:
    old_start: int
    new_start: int
    lines: tuple[str, ...]  # each with its sign and, unless the file ends without one, its newline
    heading: str = ""

    @cached_property
    def before(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]

    @cached_property
    def after(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "-"]

    @property
    def at_start(self) -> bool:
        return self.old_start <= 1

    @property
    def at_end(self) -> bool:
        return self.lines[-1][0] != " "

    def reversed(self) -> "Hunk":
        signs = {"+": "-", "-": "+", " ": " "}
        return Hunk(self.new_start, self.old_start, tuple(signs[line[0]] + line[1:] for line in self.lines))

    def render(self) -> str:
        head = f"@@ -{self.old_start},{len(self.before)} +{self.new_start},{len(self.after)} @@{self.heading}\n"
        return head + "".join(line if line.endswith("\n") else f"{line}\n{NO_NEWLINE}" for line in self.lines)


@dataclass(frozen=True)
class FileDiff:
    """Paths are relative to the repository's root. `old` is None for a new file, and `new` for a deleted one."""

    old: str | None
    new: str | None
    hunks: tuple[Hunk, ...] = ()
    executable: bool | None = None  # None keeps the mode
    copy: bool = False
    blobs: str = ""  # "old..new" object ids, by which git checks a binary patch
    binary: str | None = None  # git's payload; empty where the diff says only that the files differ
    is_link: bool = False  # its text is then where the symlink leads
    repair: str = field(default="", compare=False)  # what had to be put right to read it

    @property
    def path(self) -> str:
        return self.new or self.old or ""

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for path in (self.old, self.new) if path))

    @property
    def vacates(self) -> bool:
        """Whether the old path is gone afterwards."""
        return self.old is not None and self.old != self.new and not self.copy

    @property
    def may_create(self) -> bool:
        """A bare diff need not say /dev/null: adding to nothing is also its way to make a file."""
        return self.old is None or (not self.blobs and len(self.hunks) == 1 and self.hunks[0].old_start == 0)

    def render(self) -> str:
        old, new = _quoted(f"a/{self.old or self.new}"), _quoted(f"b/{self.path}")
        mode, other = ("100755", "100644") if self.executable else ("100644", "100755")
        lines = [f"diff --git {old} {new}"]
        if self.old is None or self.new is None:
            lines.append(f"{'new' if self.old is None else 'deleted'} file mode {mode}")
        else:
            if self.executable is not None:
                lines += [f"old mode {other}", f"new mode {mode}"]
            if self.old != self.new:
                verb = "copy" if self.copy else "rename"
                lines += [f"{verb} from {_quoted(self.old)}", f"{verb} to {_quoted(self.new)}"]
        if self.blobs:
            lines.append(f"index {self.blobs}")
        old, new = old if self.old else "/dev/null", new if self.new else "/dev/null"
        if self.binary is not None:
            lines.append(f"GIT binary patch\n{self.binary}" if self.binary else f"Binary files {old} and {new} differ")
        elif self.hunks:
            lines += [f"{sign} {name}" + ("\t" if " " in name else "") for sign, name in (("---", old), ("+++", new))]
        return "\n".join(lines) + "\n" + "".join(hunk.render() for hunk in self.hunks)


def _quoted(path: str) -> str:
    return '"' + path.replace('"', '\\"') + '"' if '"' in path else path
