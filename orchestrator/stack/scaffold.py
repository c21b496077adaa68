"""A new workspace, from what the package ships."""

from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.paths import shipped


def make_workspace(folder: Path) -> list[Path]:
    """Copy the shipped stacks and the example inventories into `folder`. Returns the folders that were made."""
    stacks = filter(Path.is_dir, sorted(shipped("patches").iterdir()))
    examples = sorted(shipped("inventories").glob("example*"))
    sources = {folder / "patches" / stack.name: stack for stack in stacks}
    sources |= {folder / "inventories" / example.name: example for example in examples}
    if taken := [str(target) for target in sources if target.exists()]:
        raise BadInput(f"already there: {', '.join(taken)}", "choose another folder; init overwrites nothing")
    try:
        for target, source in sources.items():
            _copy_contents(source, target)
    except OSError as error:
        raise BadInput(f"cannot make a workspace in {folder}: {error.strerror}") from error
    return list(sources)


def _copy_contents(source: Path, target: Path) -> None:
    """Not the modes: an installed package may be read-only, and a workspace must not be."""
    for file in filter(Path.is_file, source.rglob("*")):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
