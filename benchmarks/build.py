"""Build speed on a real wheel, beside unzip, git apply and zip."""

import difflib
import os
import shutil
import zipfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from benchmarks.kit import DSV4OPS, Row, faster, medians, run, scratch, within
from orchestrator.paths import cache_dir
from orchestrator.stack import Platform, fetch_base

VERSION = "0.5.13.post1"
BY_HAND = """
rm -rf tree out.whl && mkdir tree && cd tree && unzip -q "$1"
for name in $(grep -v '^#' ../patches/s/series); do git apply -p2 "../patches/s/$name"; done
zip -qr ../out.whl .
"""


def write_stack(workspace: Path, wheel: Path, count: int) -> Path:
    """Patches of three hunks each, in turn on the 26 largest files, which are those that real stacks patch."""
    folder = workspace / "patches" / "s"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(wheel) as archive:
        sources = [entry for entry in archive.infolist() if entry.filename.endswith(".py")]
        largest = sorted(sources, key=lambda entry: -entry.file_size)[:26]
        files = {entry.filename: archive.read(entry).decode().splitlines(keepends=True) for entry in largest}
    for number, path in zip(range(count), cycle(files)):
        old, new = files[path], list(files[path])
        for third in (3, 2, 1):
            new.insert(len(old) * third // 4 + number // 26 * 12, f"# patch {number}\n")
        diff = difflib.unified_diff(old, new, f"a/python/{path}", f"b/python/{path}")
        (folder / f"p{number}.patch").write_text("".join(diff))
        files[path] = new
    (folder / "series").write_text("".join(f"p{number}.patch\n" for number in range(count)))
    (folder / "stack.yaml").write_text(f"base: {{pypi: sglang=={VERSION}}}\n")
    return workspace


def after_one_toggle(workspace: Path, wheel: Path) -> Iterator[Row]:
    hand, ours, with_wheel = medians(
        lambda _: run(["sh", "-ec", BY_HAND, "sh", wheel], workspace).seconds,
        lambda number: run([DSV4OPS, "build", f"--without=p{number}"], workspace).seconds,
        lambda number: run([DSV4OPS, "build", f"--without=p{number + 10}", "--wheel=out"], workspace).seconds,
        runs=7,
    )
    yield faster("build after one toggle, 26 patches", ours, "unzip, git apply, zip", hand, 5)
    yield faster("the same with --wheel", with_wheel, "unzip, git apply, zip", hand, 5)


def growth(root: Path, wheel: Path) -> Row:
    small, large = (write_stack(root / str(count), wheel, count) for count in (70, 700))

    def first_build(workspace: Path) -> float:
        for memo in ("applied", "releases"):
            shutil.rmtree(cache_dir() / memo)
        return run([DSV4OPS, "build"], workspace).seconds

    few, many = medians(lambda _: first_build(small), lambda _: first_build(large), runs=3)
    return within("first build, 700 patches", many, "70 patches", few, 11)


def rows() -> Iterator[Row]:
    downloaded = fetch_base(VERSION, Platform.local())
    with scratch() as root:
        wheel = Path(shutil.copy(downloaded, root))
        # A cache of its own, so that every release is new.
        os.environ |= {"XDG_CACHE_HOME": str(root / "cache"), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(root)}
        yield from after_one_toggle(write_stack(root / "26", wheel, 26), wheel)
        yield growth(root, wheel)
