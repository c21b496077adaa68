"""Which inventory is meant."""

from pathlib import Path

from orchestrator.errors import BadInput, did_you_mean

EXAMPLE = "example"


def all_inventories(workspace: Path) -> dict[str, Path]:
    entries = sorted(path for path in (workspace / "inventories").glob("[!.]*") if not path.name.endswith(("~", ".md")))
    return {path.name if path.is_dir() else path.stem: path for path in entries if not path.name.endswith("_vars")}


def own_inventories(workspace: Path) -> dict[str, Path]:
    """The examples that `init` leaves behind are no candidates: their hosts do not exist."""
    return {name: path for name, path in all_inventories(workspace).items() if not name.startswith(EXAMPLE)}


def find_inventory(workspace: Path, name: str | None) -> Path:
    known, own = all_inventories(workspace), own_inventories(workspace)
    if name is None:
        if len(own) == 1:
            return next(iter(own.values()))
        if own:
            raise BadInput(f"there are several inventories: {', '.join(own)}", "name one with -i")
        hint = "name one with -i NAME|PATH, or start a test fleet: dsv4ops lab up"
        raise BadInput("there is no inventory under inventories/, the examples aside", hint)
    if name in known or (name and (workspace / name).exists()):
        return known.get(name, workspace / name)
    raise BadInput(f'no inventory "{name}"', did_you_mean(name, known) or "give a name under inventories/, or a path")
