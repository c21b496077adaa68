import json
import socket

import pytest

pytest.register_assert_rewrite("tests.compat.kit")

from tests.compat import readers  # noqa: E402
from tests.compat.kit import SAMPLES, make_workspace  # noqa: E402


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The current directory: a copy of the sample workspace, with a home, a cache and a state of its own."""
    monkeypatch.chdir(make_workspace(tmp_path / "workspace"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("DSV4OPS_INVENTORY", "DSV4OPS_WEBHOOK", "ANSIBLE_CONFIG", "ANSIBLE_VAULT_PASSWORD_FILE"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "workspace"


@pytest.fixture(scope="session")
def sample_inventory(tmp_path_factory):
    """Its hosts are never contacted."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return readers.inventory(SAMPLES / "inventory")


@pytest.fixture
def unreachable(workspace):
    """The inventory `prod`, with one host that refuses every connection."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        variables = {"ansible_host": "127.0.0.1", "ansible_port": deaf.getsockname()[1], "dsv4_decode_port": 30001}
        groups = {group: {"hosts": {"gpu1": None}} for group in ("prefill", "decode", "router")}
        folder = workspace / "inventories/prod"
        folder.mkdir(parents=True)
        (folder / "hosts.yml").write_text(json.dumps({"all": {"children": groups, "vars": variables}}))
        yield folder
