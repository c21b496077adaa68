from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.stack.kit")

from tests.stack.kit import BASE, Workspace, make_wheel, write_files  # noqa: E402


@pytest.fixture
def ws(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Workspace:
    """A workspace with an empty stack on a small wheel, and a cache of its own."""
    workspace = Workspace(tmp_path / "ws", make_wheel(tmp_path / "wheels", BASE))
    write_files(workspace.stack, {"stack.yaml": f"base: {{wheel: {workspace.wheel}}}\n", "series": ""})
    monkeypatch.chdir(workspace.root)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("DSV4OPS_INVENTORY", raising=False)
    return workspace
