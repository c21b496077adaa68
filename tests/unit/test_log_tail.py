"""`logs` shows no prompt and no key, wherever a poll happens to cut the journal."""

from types import SimpleNamespace

import pytest

from orchestrator.remote.logs import tail
from orchestrator.remote.process.server import ServerRef
from orchestrator.remote.systemd import journal, units

LOG = [
    "ready",
    "Receive: obj=GenerateReqInput(text='my diary " + "x" * 3000,
    "the rest of my diary')",
    "bad key hunter2hunter2",
    "Decode batch",
]


@pytest.fixture
def logged(monkeypatch):
    lines = []

    def entries(unit, option):
        name, _, number = option.partition("=")
        start = max(len(lines) - int(number), 0) if name == "--lines" else int(number) + 1
        return [journal.JournalEntry(0, "", lines[at], str(at)) for at in range(start, len(lines))]

    monkeypatch.setattr(journal, "entries", entries)
    monkeypatch.setattr(units, "unit_files", lambda name: ["/unit"])
    server = SimpleNamespace(keys=[], env={"HF_TOKEN": "correct-horse"}, output_file=None, container=None)
    monkeypatch.setattr(tail, "find_server", lambda ref: server)
    return lines


def is_clean(shown):
    return not any(word in line for line in shown for word in ("diary", "hunter2"))


@pytest.mark.parametrize("count", range(7))
def test_the_last_lines(logged, count):
    logged += LOG
    shown = tail.read(ServerRef("unit"), count, None, ["hunter2hunter2"]).lines
    assert len(shown) == min(count, len(LOG))
    assert is_clean(shown)


def test_following_shows_each_line_once(logged):
    shown, bookmark = [], None
    for line in LOG:
        logged.append(line)
        for _ in range(2):
            page = tail.read(ServerRef("unit"), 10, bookmark, ["hunter2hunter2"])
            shown, bookmark = [*shown, *page.lines], page.end
    assert (len(shown), shown[0], shown[-1]) == (len(LOG), "ready", "Decode batch")
    assert is_clean(shown)


def test_a_file_is_followed_through_a_half_written_line_and_a_truncation(tmp_path, monkeypatch):
    path = tmp_path / "nohup.out"
    monkeypatch.setattr(
        tail, "find_server", lambda ref: SimpleNamespace(keys=["hunter2hunter2"], env={}, output_file=str(path))
    )
    shown, bookmark = [], None
    for mode, text in [("w", "\n".join(LOG)), ("a", " done\n"), ("a", ""), ("w", "anew\n")]:
        with path.open(mode) as file:
            file.write(text)
        page = tail.read(ServerRef("unit"), 10, bookmark, [])
        shown, bookmark = [*shown, *page.lines], page.end
    assert (len(shown), shown[-2:]) == (len(LOG) + 1, ["Decode batch done", "anew"])
    assert is_clean(shown)
    path.write_text("Receive: obj=" + "my diary " * 5000 + "\nlast\n")
    shown = tail.read(ServerRef("unit"), 2, None, []).lines
    assert (len(shown), is_clean(shown)) == (2, True)


def test_a_scripts_trace_and_the_servers_own_secrets_are_withheld_but_not_its_counts(logged):
    logged += ["+ export OTHER_TOKEN=hunter2hunter2", "401 for correct-horse", "Decode batch, #token: 1234567"]
    assert tail.read(ServerRef("unit"), 2, None, []).lines == ["401 for <secret>", logged[-1]]
    assert is_clean(tail.read(ServerRef("unit"), 3, None, []).lines)
