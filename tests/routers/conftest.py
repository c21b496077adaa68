import pytest

from orchestrator.remote.systemd import units
from tests.routers.kit import RouterHost


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = RouterHost(tmp_path)
    monkeypatch.setattr(units, "UNIT_FOLDER", host.unit_file.parent)
    monkeypatch.setattr(units, "_SEARCH_PATH", [str(host.unit_file.parent)])
    monkeypatch.setattr(units, "systemctl", host.systemctl)
    return host
