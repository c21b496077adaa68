"""Finding a request in every form of log, and joining its lines."""

import bz2
import gzip
import io
import json
import lzma
import os
import zipfile

import pytest
import pyzstd

from orchestrator.encoding import render
from orchestrator.remote.logs import join, packing
from orchestrator.remote.logs import lines as loglines
from orchestrator.remote.logs.events import Cut, Damaged, parse_event
from orchestrator.remote.logs.lines import LINE_MAX
from tests.trace.kit import (
    ANSWER,
    FIRST,
    FOLLOW_UP,
    PHRASE,
    START,
    as_bytes,
    chat,
    found,
    journal_entries,
    logged,
    one,
    run,
    split,
)

BIG = chat(FIRST, {**ANSWER, "content": "é   ✓ " * 20_000}, FOLLOW_UP)


def prefixed(prefix):
    def pack(lines):
        return b"".join(prefix.format(9 + n).encode() + data + b"\n" for n, (data, _) in enumerate(split(lines)))

    return pack


def journal_json(lines, **options):
    return as_bytes(json.dumps(entry, **options) for entry in journal_entries(lines))


def export(lines):
    return b"".join(
        b"__CURSOR=c\n_LINE_BREAK=%s\nMESSAGE\n%s%s\n\n" % (b"line-max" * more, len(data).to_bytes(8, "little"), data)
        for data, more in split(lines)
    )


WHEN = "2027-01-15T08:00:09.123456789Z"


def by_an_engine(lines, size=16384):
    """Each piece, and whether it is its line's last. Docker would spoil a character that it split."""
    for line in lines:
        for start in range(0, len(line), size):
            yield line[start : start + size], start + size >= len(line)


def docker_json(lines):
    rows = []
    for text, is_last in by_an_engine(lines):
        rows += [{"log": text + "\n" * is_last, "stream": "stderr"}, {"log": "other output\n", "stream": "stdout"}]
    return as_bytes(json.dumps({**row, "time": WHEN}, separators=(",", ":")) for row in rows)


def cri(lines):
    pieces = by_an_engine([line.encode() for line in lines], 8191)
    return b"".join(b"%s stderr %s %s\n" % (WHEN.encode(), b"F" if last else b"P", data) for data, last in pieces)


def docker_to_journal(lines):
    partial = {True: {}, False: {"CONTAINER_PARTIAL_MESSAGE": "true"}}
    return as_bytes(json.dumps({"MESSAGE": text, **partial[is_last]}) for text, is_last in by_an_engine(lines))


COMPRESSORS = {"gzip": gzip.compress, "xz": lzma.compress, "bzip2": bz2.compress, "zstd": pyzstd.compress}
PACKINGS = {
    "xz": lambda lines: lzma.compress(as_bytes(lines), preset=0),
    "bzip2": lambda lines: bz2.compress(cri(lines), 1),
    "zstd, in several frames": lambda lines: b"".join(pyzstd.compress(as_bytes([line])) for line in lines),
    "docker": docker_json,
    "cri": cri,
    "docker's journald driver": docker_to_journal,
    "docker logs -t": lambda lines: "".join(
        f"{WHEN} {text}" + "\n" * last for text, last in by_an_engine(lines)
    ).encode(),
    "pzstd": lambda lines: b"\x50\x2a\x4d\x18\x04\0\0\0size" + pyzstd.compress(as_bytes(lines)),
    "compose -t": lambda lines: as_bytes(
        "sglang-1  | " + "".join(f"{WHEN} {text}" for text, _ in by_an_engine([line])) for line in lines
    ),
    "compose": lambda lines: as_bytes(f"sglang-1  | {line}" for line in lines),
    "truncated under its writer": lambda lines: bytes(3 << 20) + as_bytes(lines),
    "raw": as_bytes,
    "gzip": lambda lines: gzip.compress(journal_json(lines), 1),
    "crlf-bom": lambda lines: b"\xef\xbb\xbf" + as_bytes(lines).replace(b"\n", b"\r\n"),
    "utf-16": lambda lines: as_bytes(lines).decode().encode("utf-16"),
    "colours": lambda lines: as_bytes(f"\x1b[32m{line}\x1b[0m" for line in lines),
    "json": journal_json,
    "json-pretty": lambda lines: journal_json(lines, indent="\t"),
    "export": export,
    "cat": prefixed(""),
    "short": prefixed("Jan 15 08:00:{:02} gpu1 bash[170]: "),
    "short-iso": prefixed("2027-01-15T08:00:{:02}+0000 gpu1 python[170]: "),
    "numbered": prefixed("{}:"),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_every_form_of_saved_log_gives_the_request_whole(packing):
    assert one(PACKINGS[packing](logged(BIG)))["verdict"] == "intact"


def test_a_megabyte_comes_back_whole():
    request = chat(FIRST, {**ANSWER, "content": "0123 ✓ 789\n" * 100_000}, FOLLOW_UP)
    assert one(journal_json(logged(request)), PHRASE, "--full")["prompt"] == render(request)


@pytest.mark.parametrize("overhang", [0, 1, 6, 7, 8])
def test_a_phrase_is_found_across_a_split(overhang):
    room = LINE_MAX - logged(chat("@"))[0].index("@") - overhang
    assert one(journal_json(logged(chat("x" * room + "needle ✓ thread"))[:1]), "needle ✓ thread", code=3)["turns"]


def test_a_line_of_exactly_the_limit_does_not_swallow_the_next():
    padding = "x" * (LINE_MAX - len(logged(chat(PHRASE))[0]))
    assert one(journal_json(logged(chat(PHRASE + padding))))["verdict"] == "no-history"


def test_another_process_may_write_between_pieces():
    other = next(journal_entries(["[2027-01-15 08:00:00] Decode batch"], pid=171))
    entries = [each for entry in journal_entries(logged(BIG)) for each in (entry, other)]
    assert one(as_bytes(map(json.dumps, entries)))["verdict"] == "intact"


def test_a_piece_lost_to_the_rate_limit_does_not_blame_the_encoder():
    entries = list(journal_entries(logged(chat(FIRST, {**ANSWER, "content": "x" * 3 * LINE_MAX}, FOLLOW_UP))))
    entries[-2] = {"_PID": "9", "MESSAGE": "Suppressed 1 messages from sglang.service"}
    assert "were lost or changed" in one(as_bytes(map(json.dumps, entries)), code=3)["reason"]


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize(
    "phrase", ['it\'s "so"', "one\n\ttwo", "C:\\new\\", "ÉCOLE Ωmega", "井字棋", "a\u200bb\x07", "$(id) .* [a-"]
)
def test_a_phrase_is_literal_in_any_case_and_however_escaped(form, phrase):
    log = logged(chat(f"so {phrase.swapcase()}!"), form=form) + logged(chat("so a!"), rid="r2", room=8, form=form)
    assert one(log, phrase)["rid"] == "r1"


def test_a_phrase_is_found_inside_a_calls_arguments():
    call = {"id": "c", "function": {"name": "write", "arguments": json.dumps({"a": 'say "é😀"\nnow'})}}
    log = logged(chat("hi", {"role": "assistant", "tool_calls": [call]}), "")[:1]
    assert len(found(log, 'say "É😀"\nnow', code=3)) == 1


def test_a_phrase_in_the_reply_brings_the_whole_request():
    assert one(logged(chat()), "which FILE")["verdict"] == "intact"


def test_field_names_and_our_own_probes_are_no_matches():
    assert found(logged(chat()), "priority", code=1) == []
    assert found(logged(chat(), rid="dsv4ops-1") + logged(chat(), rid="HEALTH_CHECK_1", room=8), code=1) == []


@pytest.mark.parametrize("rooms", [(7, 8), (None, None)])
@pytest.mark.parametrize("order", ["a0 b0 a1 b1 b2 a2", "a0 b0 b1 a1 a2 b2"])
def test_interleaved_requests_are_told_apart(rooms, order):
    lines = {"a": logged(chat(), rid="a", room=rooms[0]), "b": logged(chat("other"), rid="b", room=rooms[1])}
    request = one([lines[name][int(index)] for name, index in order.split()])
    assert (request["rid"], request["verdict"], request["pairing_uncertain"]) == ("a", "intact", False)


def test_an_uncertain_pairing_is_said_and_blames_nobody():
    ours, other = logged(chat(), render(chat(FOLLOW_UP)), room=None), logged(chat("other"), room=None)
    request = one([ours[0], other[0], *ours[1:]], code=3)
    assert (request["verdict"], request["pairing_uncertain"]) == ("unknown", True)
    assert "pairing is uncertain" in request["notes"][0]


def test_lines_of_two_half_logged_requests_blame_nobody():
    log = logged(chat(), room=None)[:1] + logged(chat("other"), room=None)[1:]
    assert "different requests" in one(log, code=3)["reason"]


def test_a_rid_used_again_is_another_request():
    assert len(found(logged(chat(), room=None) + logged(chat(), room=None, at=START + 300))) == 2


def test_requests_that_never_finish_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(join, "_HELD_BYTES", 5000)
    aborted = [line for n in range(50) for line in logged(chat("x"), rid=f"x{n}", room=100 + n)[:2]]
    ours = logged(chat())
    assert one([*ours[:2], *aborted, ours[2]], code=3)["rid"] == "r1"


def test_a_copy_made_without_all_or_cut_short_is_incomplete():
    for log in (b'{"MESSAGE": null, "_PID": "1"}\n', b"Jan 15 08:00:00 gpu1 bash[1]: [48.0K blob data]\n"):
        assert "journalctl -o json --all" in run(log, PHRASE, code=3).stdout


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_damaged_stream_is_never_nothing_matched(name):
    packed = COMPRESSORS[name](as_bytes(logged(chat())))
    for damaged in (packed[:-30], packed[:12] + bytes(range(200))):
        said = run(damaged, "absent words", code=3).stdout
        assert (f"{name} stream is cut short" in said, "nothing matched" in said) == (True, False)


def test_a_file_that_is_no_text_is_named_among_those_that_are(tmp_path):
    (tmp_path / "id").mkdir()
    (tmp_path / "id/id-json.log").write_bytes(docker_json(logged(chat())))
    assert "1 intact" in run(b"", PHRASE, "--file", tmp_path).stdout
    with zipfile.ZipFile(tmp_path / "older.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("worker.log", as_bytes(logged(chat())))
    assert "older.zip: it is not text" in run(b"", "absent words", "--file", tmp_path, code=3).stdout


def test_a_line_is_joined_across_a_rotation_and_links_are_followed_or_named(tmp_path):
    rows = cri(logged(BIG)).splitlines(keepends=True)
    for folder in ("pod", "logs"):
        (tmp_path / folder).mkdir()
    for age, (name, part) in enumerate({"0.log.1": rows[:1], "0.log": rows[1:]}.items()):
        (tmp_path / "pod" / name).write_bytes(b"".join(part))
        os.utime(tmp_path / "pod" / name, (age, age))
    for name, target in {"pod": "../pod", "again": "../pod/0.log", "round": "."}.items():
        (tmp_path / "logs" / name).symlink_to(target)
    assert "1 request: 1 intact" in run(b"", PHRASE, "--file", tmp_path / "logs").stdout
    (tmp_path / "logs/gone.log").symlink_to("nowhere")
    assert "gone.log: it is a link that leads nowhere" in run(b"", PHRASE, "--file", tmp_path / "logs", code=3).stdout


def test_a_host_says_that_it_cannot_read_zstd():
    tally = loglines.Tally()
    assert list(loglines.saved(io.BufferedReader(io.BytesIO(pyzstd.compress(b"x"))), tally, "a.zst")) == []
    assert tally.unread == ["a.zst: zstd cannot be read on a host; copy the file, and give it to --file"]


@pytest.mark.parametrize("pack", [as_bytes, cri])
def test_a_line_past_the_limit_is_passed_over_and_the_rest_is_read(pack):
    endless = "[2027-01-15 08:00:00] Receive OpenAI: obj={'messages': '" + "x" * (packing.LONGEST_LINE + (4 << 20))
    said = run(pack([endless, *logged(chat())]), PHRASE, code=3).stdout
    assert ("1 intact" in said, "a line of more than 64 MiB" in said) == (True, True)


def test_a_character_that_docker_split_is_not_blamed_on_the_encoder():
    rows = [json.loads(row) for row in docker_json(logged(BIG)).splitlines()]
    next(row for row in reversed(rows) if not row["log"].endswith("\n"))["log"] += "\ufffd"
    assert one(as_bytes(json.dumps(row, separators=(",", ":")) for row in rows), code=3)["verdict"] == "unknown"


def test_log_text_is_parsed_and_never_evaluated(tmp_path):
    line = f"Receive: obj=R(a=open('{tmp_path}/made', 'w'), b=<X object at 0x1>, c=(1,), d='h' ... 't', e=-1e-07)"
    values = parse_event(line).obj
    assert [values[name] for name in "bcde"] == ["<X object at 0x1>", [1], Cut("h", "t"), -1e-07]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("obj", ["[" * 5000, "{'a': '\\Uffffffff'}", "{'a': 'x' ... [1]}", "{'a': 1} tail", "3"])
def test_a_malformed_line_is_damaged(obj):
    with pytest.raises(Damaged):
        parse_event(f"Receive OpenAI: obj={obj}")
