"""Where work trees lie. Every `patch` command asks, so this imports nothing slow."""

from pathlib import Path

WORK = ".work"
STATE_FILE = ".git/dsv4ops.json"


def work_tree_folder(workspace: Path, stack: str) -> Path:
    return workspace / WORK / stack


def enclosing_stack(path: Path) -> tuple[Path, str] | None:
    """The workspace and the stack's name, if `path` is within a work tree."""
    for folder in (path, *path.parents):
        if (folder / STATE_FILE).is_file():
            return folder.parent.parent, folder.name
    return None
