"""Random edits and toggles, beside plain `git apply`."""

import random
import shutil
from pathlib import Path

import pytest

from orchestrator.stack import build_release, open_stack
from tests.stack.kit import git, make_repository, make_wheel, write_files

QUICK, LONG = range(3), range(3, 200)


def random_lines(rng: random.Random, count: int) -> list[str]:
    # Repeated lines make look-alikes, and the odd ones look like the syntax of a diff.
    common = ["\n", ")\n", "    pass\n", "-- x\n", "++ y\n", "dos\r\n", "spaced \n", "\\ z\n", "@@ -1 +1 @@\n"]
    return [rng.choice(common) if rng.random() < 0.3 else f"v{rng.randrange(10**6)} = 1\n" for _ in range(count)]


def edit_at_random(rng: random.Random, package: Path) -> None:
    files = sorted(path for path in package.rglob("*") if path.is_file())
    path, fresh, roll = rng.choice(files), package / f"n{rng.randrange(10**6)}.py", rng.random()
    if roll < 0.07:
        fresh.write_text("".join(random_lines(rng, rng.randrange(12))))
    elif roll < 0.11:
        fresh.write_bytes(b"\0" + rng.randbytes(50))
    elif roll < 0.16 and len(files) > 2:
        path.unlink()
    elif roll < 0.22:
        path.rename(fresh)
    elif roll < 0.27:
        path.chmod(path.stat().st_mode ^ 0o111)
    else:
        lines = path.read_bytes().splitlines(keepends=True)
        at = rng.randint(0, len(lines))
        lines[at : at + rng.randrange(3)] = [line.encode() for line in random_lines(rng, rng.randrange(3))]
        data = b"".join(lines)
        path.write_bytes(data.removesuffix(b"\n") if roll > 0.95 else data)


def contents(package: Path) -> dict[Path, tuple[bytes, bool]]:
    files = filter(Path.is_file, package.rglob("*"))
    return {path.relative_to(package): (path.read_bytes(), bool(path.stat().st_mode & 0o100)) for path in files}


@pytest.mark.parametrize("seed", [*QUICK, *(pytest.param(seed, marks=pytest.mark.full) for seed in LONG)])
def test_whatever_toggles_allow_gives_what_git_apply_gives(ws, tmp_path, seed):
    rng = random.Random(seed)
    base = {f"sglang/f{number}.py": "".join(random_lines(rng, 60)) for number in range(3)}
    ws.rebased_by_hand(f"base: {{wheel: {make_wheel(tmp_path, base)}}}")
    repository, patches = make_repository(tmp_path / "repo", base), {}
    while len(patches) < 8:
        before = git(repository, "write-tree").strip()
        for _ in range(rng.randint(1, 3)):
            edit_at_random(rng, repository / "python/sglang")
        git(repository, "add", "--all")
        if text := git(repository, "diff", "--cached", "--binary", "--find-renames", before):
            patches[f"p{len(patches)}"] = text
    ws.put(**patches)

    for _ in range(4):
        stack = open_stack(ws.root, None)
        plain = tmp_path / "plain"
        shutil.rmtree(plain, ignore_errors=True)
        write_files(plain / "python", base)
        for patch in stack.patches:
            if patch.enabled:
                git(plain, "apply", str(patch.path))
        assert contents(build_release(stack).tree() / "sglang") == contents(plain / "python/sglang")
        patch = rng.choice(stack.patches)
        ws.run("patch", "disable" if patch.enabled else "enable", patch.name, "--cascade")
