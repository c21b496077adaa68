"""Two `wheel:` bases of one version are two releases, and a stack that 0.1.0 locked keeps its ids."""

import hashlib
import json

import pytest

from orchestrator.remote.releases import staging
from tests.stack.kit import BASE, make_wheel, write_files

REBUILT = {**BASE, "sglang/srt/b.py": "fixed = True\n"}
ID_OF_THE_VERSION = hashlib.sha256(json.dumps([staging.FORMAT, "1.0", []]).encode()).hexdigest()[:12]


def release(ws):
    return ws.json("build")["release"]


def lock_by_bare_name(ws, *wheels):
    pins = {wheel.name: hashlib.sha256(wheel.read_bytes()).hexdigest() for wheel in wheels}
    write_files(ws.stack, {"stack.lock": json.dumps({"format": 1, "pins": pins})})


def point_at(ws, wheel):
    write_files(ws.stack, {"stack.yaml": f"base: {{wheel: {wheel}}}\n"})


@pytest.fixture(params=["locked now", "locked by 0.1.0"])
def first(ws, request):
    if request.param == "locked by 0.1.0":
        lock_by_bare_name(ws, ws.wheel)
    return release(ws)


def test_the_id_stays_while_the_wheel_does(ws, first):
    assert release(ws) == ws.json("patch", "check")["release"] == first
    ws.run("patch", "rebase", ws.wheel)
    assert release(ws) == first


def test_a_replaced_wheel_is_refused_and_once_pinned_anew_is_another_release(ws, first):
    make_wheel(ws.wheel.parent, REBUILT)
    assert "wrong hash" in ws.refuses("build")
    (ws.stack / "stack.lock").unlink()
    assert release(ws) == release(ws) != first


def test_a_wheel_of_another_name_is_another_release_and_going_back_is_the_first(ws, first):
    point_at(ws, make_wheel(ws.wheel.parent, REBUILT, tag="py2.py3-none-any"))
    assert release(ws) != first
    point_at(ws, ws.wheel)
    assert release(ws) == first


def test_a_rebase_onto_a_wheel_of_the_same_name_is_another_release(ws, first, tmp_path):
    rebased = ws.json("patch", "rebase", make_wheel(tmp_path / "rebuilt", REBUILT))
    assert rebased["release"] == release(ws) != first


def test_a_wheel_that_0_1_0_locked_keeps_its_id_and_its_lock(ws):
    lock_by_bare_name(ws, ws.wheel)
    lock = (ws.stack / "stack.lock").read_bytes()
    assert release(ws) == ID_OF_THE_VERSION
    assert (ws.stack / "stack.lock").read_bytes() == lock


def test_two_wheels_that_0_1_0_locked_in_one_stack_are_two_releases(ws):
    other = make_wheel(ws.wheel.parent, REBUILT, tag="py2.py3-none-any")
    lock_by_bare_name(ws, ws.wheel, other)
    one = release(ws)
    point_at(ws, other)
    assert len({one, release(ws), ID_OF_THE_VERSION}) == 3
