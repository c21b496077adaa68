"""Running every `--json` command that needs no fleet. Each function yields the answers under their pinned names."""

from pathlib import Path

from tests.compat.kit import NEEDS_NO_LIMITS, SAMPLES, ask, base_files, run, write_wheel

STACK = ("--stack", "sample")


def patches_and_builds():
    yield "patch check", ask("patch", "check", *STACK)
    yield "patch check failing", ask("patch", "check", *STACK, "--with", "sm120-tiles", "--without", "limits", code=1)
    yield "patch list", ask("patch", "list", *STACK)
    yield "build", ask("build", *STACK)
    yield "build wheel", ask("build", *STACK, "--wheel", "dist")
    yield "error", ask("build", *STACK, "--with", "baner", code=2)


def rebases():
    changes = {"EnvBool(True)": "EnvBool(False)", "ROUNDING = 0.0": "ROUNDING = 0.5"}
    files = base_files()
    for old, new in changes.items():
        files = {name: text.replace(old, new) for name, text in files.items()}
    conflicting = write_wheel(Path.cwd(), files, "2.0")
    rebase = ("patch", "rebase", *STACK)
    yield "patch rebase dry-run", ask(*rebase, conflicting, "--dry-run", code=1)
    yield "patch rebase stopped", ask(*rebase, conflicting, code=1)
    yield "patch rebase aborted", ask(*rebase, "--abort")
    yield "patch rebase", ask(*rebase, write_wheel(Path.cwd(), base_files(), "3.0"))


def bisects():
    local = ("bisect", "--local", *STACK)
    yield "bisect local dry-run", ask(*local, "--run", NEEDS_NO_LIMITS, "--dry-run")
    yield "bisect local", ask(*local, "--run", NEEDS_NO_LIMITS)
    yield "bisect log", ask("bisect", "log")
    yield "bisect local ends-agree", ask(*local, "--run", "true", code=1)
    run("bisect", "reset")
    yield "bisect start", ask("bisect", "start", "--local", *STACK)
    yield "bisect good", ask("bisect", "good")
    yield "bisect bad", ask("bisect", "bad")
    yield "bisect skip", ask("bisect", "skip")


def traces():
    log = ("--file", SAMPLES / "requests.log")
    yield "trace file", ask("trace", "parcel", *log, "--save", "request.json")
    yield "trace file summary", ask("trace", "--summary", *log)
    yield "trace file nothing", ask("trace", "never said", *log, code=1)


SCENARIOS = (patches_and_builds, rebases, bisects, traces)
