"""A crontab outlives an upgrade: the line that 0.1.0 installed still runs, and is still ours to replace."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.compat.kit import SAMPLES, path_digest, put_on_path, run

OTHER_LINE = "0 4 * * * /usr/local/bin/backup"
AUDIT_OPTIONS = ("--", "--only", "env", "--html", "audit.html")


@pytest.fixture
def released_line(tmp_path, workspace, unreachable):
    """The sample, as 0.1.0 would have written it for this workspace."""
    line = (SAMPLES / "crontab").read_text().strip()
    places = {"/srv/fleet": workspace, "/srv/venv/bin/python": sys.executable, "/home/ops": tmp_path}
    for neutral, actual in places.items():
        line = line.replace(neutral, str(actual))
    return re.sub(r"[0-9a-f]{8}$", path_digest(unreachable, 8), line)


@pytest.fixture
def crontab(tmp_path, monkeypatch, released_line):
    """The file behind a stand-in `crontab` program."""
    table = tmp_path / "table"
    table.write_text(f"{released_line}\n{OTHER_LINE}\n")
    script = f'if [ "$1" = -l ]; then cat "{table}"; else cat > "{table}"; fi'
    put_on_path(tmp_path / "bin", "crontab", script, monkeypatch)
    return table


def words(line):
    """Without the search path, which depends on where this machine keeps ssh and git."""
    return [re.sub(r"^PATH=.*", "PATH=", word) for word in shlex.split(line)]


def test_the_line_keeps_every_word_in_its_order(released_line):
    released = words(released_line)
    today = words(run("cron", *AUDIT_OPTIONS).stdout)
    assert [word for word in today if word in released] == released


def test_the_command_in_an_installed_line_still_audits(released_line, workspace):
    command = released_line.split(maxsplit=5)[5]
    result = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
    assert result.returncode == 3, result.stderr
    assert "gpu1" in result.stdout
    assert "gpu1" in (workspace / "audit.html").read_text()


def test_a_second_install_replaces_an_installed_line(crontab):
    new_line = run("cron", "--install", "--schedule", "5 1 * * *").stdout.strip()
    assert crontab.read_text().splitlines() == [new_line, OTHER_LINE]


def test_an_installed_line_can_be_removed(crontab):
    run("cron", "--remove")
    assert crontab.read_text().splitlines() == [OTHER_LINE]
