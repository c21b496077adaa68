"""How long a command takes to start, in a workspace as an operator has it: two stacks and an inventory."""

import shutil
import sys
from collections.abc import Iterator

from benchmarks.kit import DSV4OPS, Row, medians, run, scratch, within


def rows() -> Iterator[Row]:
    with scratch() as workspace:
        run([DSV4OPS, "init", "."], workspace)
        shutil.copytree(workspace / "inventories/example", workspace / "inventories/prod")
        run([DSV4OPS, "patch", "check"], workspace)
        typer, helping, listing = medians(
            lambda _: run([sys.executable, "-c", "import typer"], workspace).seconds,
            lambda _: run([DSV4OPS, "--help"], workspace).seconds,
            lambda _: run([DSV4OPS, "patch", "list"], workspace).seconds,
            runs=31,
        )
    yield within("--help", helping, "import typer", typer, 2)
    yield within("patch list", listing, "import typer", typer, 2)
