"""Reading git diffs and bare unified diffs, however an editor saved them."""

import codecs
import re
from dataclasses import replace

from orchestrator.stack.diffs.diff import FileDiff, Hunk, decode
from orchestrator.stack.diffs.paths import both_installed, git_names, marker_name, strip_prefix, unquote

MAX_BINARY_BYTES = 256 << 20

_CONTEXT = 3
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@(.*)")
_GIT_FIELD = re.compile(
    r"((?:old|new|deleted file|new file) mode|(?:rename|copy) (?:from|to)|(?:dis)?similarity index|index) (.*)"
)
_LINK = re.compile(r"(^| )120000$")
_STRUCTURE = re.compile(r"^(?:diff --git |\+\+\+ [^\s]|@@ -\d).*", re.MULTILINE)
_BINARY_NOTICE = re.compile(r"Binary files (.+) and (.+) differ")
_TOOL_LINE = re.compile(r"Index: |={10,}$|diff -|$")


class CorruptDiff(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def clean_text(data: bytes) -> str:
    """Undo a BOM, CRLF and padded lines.

    A diff's content may rightly end in a space or a CR. Its structural lines never do, so what all of those end in
    was added to every line.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    text = decode(data).lstrip("\ufeff")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if any(line.endswith("\r") for line in _STRUCTURE.findall(text)):
        text = text.replace("\r\n", "\n").removesuffix("\r")
    padding = min((line[len(line.rstrip()) :] for line in _STRUCTURE.findall(text)), key=len, default="")
    return "\n".join(line.removesuffix(padding) for line in text.split("\n")) if padding else text


def parse_diff(text: str, strip: int | None = None, takes_links: bool = False) -> tuple[str, tuple[FileDiff, ...]]:
    """The text above the diff, and each file's changes."""
    parser = _Parser(text, strip, takes_links)
    try:
        return parser.parse()
    except ValueError as error:
        raise CorruptDiff(min(parser.at + 1, len(parser.lines)), str(error)) from error


class _Parser:
    def __init__(self, text: str, strip: int | None, takes_links: bool) -> None:
        self.lines = text.removesuffix("\n").split("\n")
        self.ends_in_a_line = not text.endswith("\n")
        self.takes_links = takes_links
        self.strip = strip
        self.at = 0
        self.repair = ""

    def peek(self, ahead: int = 0) -> str:
        return self.lines[self.at + ahead] if self.at + ahead < len(self.lines) else ""

    def at_markers(self, ahead: int = 0) -> bool:
        return self.peek(ahead).startswith("--- ") and self.peek(ahead + 1).startswith("+++ ")

    def is_doubled(self) -> bool:
        return (self.peek(), self.peek(1)) == (self.peek(2), self.peek(3))

    def pass_over_header(self, lines: int) -> None:
        self.repair = f"line {self.at + 1}, a header with no changes under it, was passed over"
        self.at += lines

    def parse(self) -> tuple[str, tuple[FileDiff, ...]]:
        above: list[str] = []
        diffs = []
        while self.at < len(self.lines):
            line = self.peek()
            if line.startswith("diff --git ") and (self.peek(1).startswith("diff --git ") or self.is_doubled()):
                self.pass_over_header(1 if self.peek(1).startswith("diff --git ") else 2)
            elif line.startswith("diff --git ") or self.at_markers():
                diff = self.bare_file() if self.at_markers() else self.git_file()
                diffs.append(replace(diff, repair=self.repair))
                self.repair = ""
            elif notice := _BINARY_NOTICE.fullmatch(line.rstrip()):
                path = strip_prefix(notice[2], self.strip)
                diffs.append(FileDiff(path, path, binary=""))
                self.at += 1
            elif line.startswith(("@@ -", "@@@ ")):
                raise ValueError("a hunk with no file header, or after a hunk whose line counts are wrong")
            elif diffs and line.startswith("--- ") and self.at == len(self.lines) - 1:
                raise ValueError("the patch ends within a file header")
            else:
                if not diffs:
                    above.append(line)
                self.at += 1
        if not diffs:
            raise CorruptDiff(1, "holds no unified diff")
        while above and _TOOL_LINE.match(above[-1].strip()):
            above.pop()
        return "".join(f"{line}\n" for line in above), tuple(diffs)

    def bare_file(self) -> FileDiff:
        if self.is_doubled():
            self.pass_over_header(2)
        names = both_installed(marker_name(self.peek()), marker_name(self.peek(1)))
        old, new = (name and strip_prefix(name, self.strip) for name in names)
        if not (old or new):
            raise ValueError("neither side names a file")
        if old and new:
            # `diff x.py.orig x.py` and `diff x.py x.py.new` both mean x.py.
            old = new = old if new.startswith(old) else new
        self.at += 2
        return FileDiff(old, new, self.hunks())

    def git_file(self) -> FileDiff:
        names = git_names(self.peek())
        self.at += 1
        fields = {}
        while field := _GIT_FIELD.fullmatch(self.peek().rstrip()):
            fields[field[1]] = field[2]
            if re.search(r"(^| )160000$", field[2]):
                raise ValueError(f'"{names[1]}" is a submodule, which could escape the tree')
            if _LINK.search(field[2]) and not self.takes_links:
                way = "`dsv4ops patch import` makes copies for one that stays inside the package"
                raise ValueError(f'"{names[1]}" is a symlink, which no release can hold; {way}')
            self.at += 1
        source, target = (fields.get(f"rename {end}") or fields.get(f"copy {end}") for end in ("from", "to"))
        if source and target:
            source, target = (strip_prefix(unquote(name), max((self.strip or 0) - 1, 0)) for name in (source, target))
        else:
            source, target = (strip_prefix(name, self.strip) for name in names)
            if source != target:
                source = target
        mode = fields.get("new mode") or fields.get("new file mode") or fields.get("deleted file mode")
        diff = FileDiff(
            None if "new file mode" in fields else source,
            None if "deleted file mode" in fields else target,
            executable=mode.endswith("755") if mode else None,
            copy="copy from" in fields,
            blobs=fields.get("index", "").split(" ")[0],
            is_link=any(map(_LINK.search, fields.values())),
        )
        return self.git_body(diff)

    def git_body(self, diff: FileDiff) -> FileDiff:
        if not diff.path:
            raise ValueError("the file is both new and deleted")
        if self.at_markers():
            bare = self.bare_file()
            if bare.path not in diff.paths:
                raise ValueError(f'the headers name both "{diff.path}" and "{bare.path}"')
            return replace(diff, old=bare.old and diff.old, new=bare.new and diff.new, hunks=bare.hunks)
        if self.peek().rstrip() == "GIT binary patch":
            return replace(diff, binary=self.binary_payload())
        if _BINARY_NOTICE.fullmatch(self.peek().rstrip()):
            self.at += 1
            return replace(diff, binary="")
        # Without hunks, the only contents that an index line may speak of are none and those of an empty file.
        ids = [blob for blob in diff.blobs.split("..") if blob.strip("0") and not blob.startswith("e69de29")]
        allowed = 1 if diff.old is not None and diff.new is not None else 0
        changes_nothing = diff.old == diff.new and diff.executable is None
        if len(set(ids)) > allowed or changes_nothing:
            raise ValueError(f'the changes to "{diff.path}" are missing')
        return diff

    def binary_payload(self) -> str:
        self.at += 1
        blocks = []
        while head := re.fullmatch(r"(?:literal|delta) (\d+)", self.peek().rstrip()):
            if int(head[1]) > MAX_BINARY_BYTES:
                raise ValueError(f"a binary file over the limit of {MAX_BINARY_BYTES >> 20} MiB")
            block = ""
            while line := self.peek().rstrip():
                block += f"{line}\n"
                self.at += 1
            blocks.append(block)
            self.at += 1
        if not blocks:
            raise ValueError("a binary patch with no data")
        return "\n".join(blocks)

    def hunks(self) -> tuple[Hunk, ...]:
        hunks = []
        while True:
            blanks = 0
            while self.at + blanks < len(self.lines) and not self.peek(blanks).strip():
                blanks += 1
            if not self.peek(blanks).startswith("@@"):
                break
            self.at += blanks
            hunks.append(self.hunk())
        if not hunks:
            raise ValueError("a file header with no hunk")
        return tuple(hunks)

    def hunk(self) -> Hunk:
        head = _HUNK.fullmatch(self.peek().rstrip())
        if not head:
            raise ValueError("not a hunk header")
        old, new = int(head[2] or 1), int(head[4] or 1)
        self.at += 1
        lines: list[str] = []
        while old or new:
            if self.at >= len(self.lines):
                # As patch(1) does. Were these lines anything but blank, the hunk would fit nowhere.
                if old != new or old > _CONTEXT or self.ends_in_a_line:
                    raise ValueError("the patch ends within a hunk")
                self.repair = "its last hunk ends early; the missing lines were taken as blank"
            line = self.peek() or " "  # editors strip the space off an empty context line
            old, new = old - (line[0] in " -"), new - (line[0] in " +")
            if line[0] not in " +-" or old < 0 or new < 0:
                raise ValueError("the hunk does not have the lines that its header counts")
            unterminated = self.peek(1).startswith("\\ ")
            lines.append(line if unterminated else line + "\n")
            self.at += 1 + unterminated
        if self.at_markers(-2) and self.peek().startswith("@@"):
            self.at -= 2
            raise ValueError("the hunk does not have the lines that its header counts, and runs into the next file")
        if all(line[0] == " " for line in lines):
            raise ValueError("the hunk changes nothing")
        self.refuse_uncounted_lines()
        return Hunk(int(head[1]), int(head[3]), tuple(lines), head[5])

    def refuse_uncounted_lines(self) -> None:
        """git drops changes that lie past a hunk's counted end without a word."""
        ahead = 0
        while self.peek(ahead).startswith(" "):
            ahead += 1
        line = self.peek(ahead)
        if line.startswith(("+", "-")) and line.rstrip() not in ("--", "---") and not self.at_markers(ahead):
            self.at += ahead
            raise ValueError("the hunk has more lines than its header counts")
