"""The scenario for real SGLang, which the tests of the real lab run."""

import contextlib


@contextlib.contextmanager
def left_as_it_was(fleet):
    """Every unit has its text again, and every worker its release and its place in the router."""

    def look():
        units = {host: lines.splitlines()[-1] for host, lines in fleet.fingerprint().items()}
        return units, fleet.members(), fleet.json("status")

    before = look()
    yield
    assert look() == before


def check_bisect(fleet):
    """The series has `short-window`, which loses context, among at least eight other patches."""
    started = fleet.fingerprint()
    with left_as_it_was(fleet), fleet.load() as load:
        answer = fleet.json("bisect", "--gate", "parity", "--yes")
    assert answer["culprits"] == [["short-window"]]
    assert answer["reason"] is None
    assert len(answer["candidates"]) >= 9
    assert answer["trials"] <= (len(answer["candidates"]) - 1).bit_length() + 4
    assert load.sent
    assert load.failures == []
    assert len([host for host, now in fleet.fingerprint().items() if now != started[host]]) == 2
