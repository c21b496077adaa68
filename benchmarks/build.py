"""Build speed on a real wheel, beside unzip, git apply and zip. Needs those three, and the package index once."""

import difflib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path

from orchestrator.paths import cache_dir
from orchestrator.stack import Platform, build_release, fetch_base, open_stack

VERSION = "0.5.13.post1"
RUNS = 5
DSV4OPS = str(Path(sys.executable).with_name("dsv4ops"))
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


def seconds(command: Sequence[str | Path], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def medians(*trials: Callable[[int], float], runs: int = RUNS) -> list[float]:
    """Interleaved, so that a busy moment weighs on all alike. The first round warms the caches."""
    rounds = [[trial(run) for trial in trials] for run in range(runs + 1)]
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def report(work: str, figure: str, beside: str, ratio: str, holds: bool) -> bool:
    print(f"{'ok  ' if holds else 'MISS'} {work:<44} {figure:>9}  {beside:<34} {ratio}")
    return holds


def after_one_toggle(workspace: Path, wheel: Path) -> list[bool]:
    hand, *ours = medians(
        lambda run: seconds(["sh", "-ec", BY_HAND, "sh", wheel], workspace),
        lambda run: seconds([DSV4OPS, "build", f"--without=p{run}"], workspace),
        lambda run: seconds([DSV4OPS, "build", f"--without=p{run + 10}", "--wheel=out"], workspace),
    )
    return [
        report(
            work,
            f"{took:.2f} s",
            f"unzip, git apply, zip: {hand:.2f} s",
            f"{hand / took:.1f}x faster",
            hand >= 5 * took,
        )
        for work, took in zip(("build after one toggle, 26 patches", "the same with --wheel"), ours, strict=True)
    ]


def overlay_size(workspace: Path, wheel: Path) -> bool:
    size, whole = build_release(open_stack(workspace, None)).overlay.stat().st_size, wheel.stat().st_size
    beside = f"the wheel: {whole / 1e6:.1f} MB"
    return report(
        "bytes to stage that release", f"{size / 1e3:.1f} kB", beside, f"{size / whole:.2%}", size < whole / 50
    )


def start_up(workspace: Path) -> bool:
    typer, listing = medians(
        lambda run: seconds([sys.executable, "-c", "import typer"], workspace),
        lambda run: seconds([DSV4OPS, "patch", "list"], workspace),
        runs=21,
    )
    beside = f"import typer: {typer * 1e3:.0f} ms"
    return report(
        "patch list, 26 patches", f"{listing * 1e3:.0f} ms", beside, f"{listing / typer:.1f}x", listing <= 2 * typer
    )


def growth(root: Path, wheel: Path) -> bool:
    small, large = (write_stack(root / str(count), wheel, count) for count in (70, 700))

    def first_build(workspace: Path) -> float:
        for memo in ("applied", "releases"):
            shutil.rmtree(cache_dir() / memo)
        return seconds([DSV4OPS, "build"], workspace)

    few, many = medians(lambda run: first_build(small), lambda run: first_build(large), runs=3)
    return report(
        "first build, 700 patches", f"{many:.2f} s", f"70 patches: {few:.2f} s", f"{many / few:.1f}x", many <= 11 * few
    )


def main() -> int:
    downloaded = fetch_base(VERSION, Platform.local())
    with tempfile.TemporaryDirectory(prefix="dsv4ops-bench-") as name:
        # A cache of its own, so that every release is new.
        root = Path(name)
        wheel = Path(shutil.copy(downloaded, root))
        os.environ |= {"XDG_CACHE_HOME": str(root / "cache"), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": name}
        # As after an install, the modules are compiled already.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(root / "bytecode")
        workspace = write_stack(root / "26", wheel, 26)
        held = [
            *after_one_toggle(workspace, wheel),
            overlay_size(workspace, wheel),
            start_up(workspace),
            growth(root, wheel),
        ]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
