"""Runs in SGLang's runtime: `python ARGUMENTS` in one patched tree after another, importing `sglang` only once.

Each JSON line on stdin has a `tree` and the `arguments`. A fork runs them, and leaves `stdout` and `stderr` in the
tree. The answer is its exit code. Whatever is run in a tree imports `sglang` first, so the fork skips nothing else.
"""

import filecmp
import gc
import json
import os
import runpy
import sys
import traceback
from pathlib import Path

import sglang

SITE = Path(sglang.__file__).parents[1]


def move_into(tree):
    """From here on, SGLang's modules come from the tree."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] != "sglang":
            continue
        if file := vars(module).get("__file__"):
            copy = tree / "python" / Path(file).relative_to(SITE)
            assert filecmp.cmp(file, copy, shallow=False), f"{name} is patched, but was imported from stock SGLang"
        if "__path__" in vars(module):
            module.__path__ = [str(tree.joinpath("python", *name.split(".")))]
    os.chdir(tree)


def run(tree, arguments):
    """The exit code."""
    for stream, name in ((sys.stdout, "stdout"), (sys.stderr, "stderr")):
        os.dup2(os.open(tree / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream.fileno())
    try:
        move_into(tree)
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = arguments
            runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as end:
        if not isinstance(end.code, str):
            return int(end.code or 0)
        print(end.code, file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def main():
    gc.freeze()  # or each fork would walk, and so copy, all that was imported
    for line in sys.stdin:
        job = json.loads(line)
        if not (child := os.fork()):
            code = run(Path(job["tree"]), job["arguments"])
            sys.stdout.flush()
            os._exit(code)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
