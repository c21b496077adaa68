"""Reading how a script starts the router. bash itself says what is right."""

import subprocess

import pytest

from orchestrator.adopt.live_settings import of_router
from orchestrator.observe.observation import RouterObservation
from orchestrator.remote.process.unitstart import read_start
from orchestrator.remote.routers import sglang_router
from orchestrator.remote.routers.start import ROUTER
from orchestrator.remote.web import Endpoint, HttpReply
from tests.routers.kit import LAUNCH, UNIT
from tests.unit import kit


def start():
    return read_start(ROUTER, UNIT, sglang_router.own_unit(UNIT))


@pytest.mark.parametrize(
    "script",
    [
        'P=round_robin  # why\nexec RUN --policy "$P" \\\n  --port=${PORT:-8000} --x \'$P\' "a b"\\ c',
        'ARGS="--a 1   --b 2"; EMPTY=; RUN $ARGS $EMPTY "$EMPTY" x$ARGS',
        'ARGS=(\n  --a "1 2"  # why\n  --b\n)\nARGS+=(--c 3)\nNONE=()\nRUN "${ARGS[@]}" "${NONE[@]}" ${ARGS[@]} $ARGS',
        'A=1; A+=2; export B="${A}3" C; RUN --a "$B" --b "${C:-$A}" --c "${A:?no}" "$@"',
        "A=1\nA=2 RUN --a $A",
        'set -euo pipefail\ncd / || exit 1\nRUN --json \'{"a": 1}\' --b "say \\"\\$x\\" \\n" a#b 2>&1; exit $?',
        "echo starting && exec env A=1 nohup RUN --a 1",
    ],
)
def test_the_arguments_are_those_that_bash_passes(host, script):
    python = host.write("bin/python3", '#!/bin/sh\nshift 2\nprintf "\\0%s" "$@"')
    python.chmod(0o755)
    host.script(script.replace("RUN", f"{python} -m sglang_router.launch_router"))
    passed = subprocess.check_output(["bash", host.folder / "serve.sh"], env={"PATH": "/usr/bin:/bin"}, text=True)
    assert (start().arguments, start().doubts) == (passed.split("\0")[1:], [])


def test_a_venv_an_env_file_and_a_second_script_are_followed(host):
    host.write("venv/pyvenv.cfg", "")
    host.write("venv/bin/python", "").chmod(0o755)
    host.write("env", "SHOWN=1\n")
    host.write("inner.sh", '#!/usr/bin/env bash\nexec python -m sglang_router.launch_router "$@" --a $SHOWN')
    host.script(f"cd {host.folder}\nsource venv/bin/activate\nOWN=2\nset -a\n. env\nset +a\n./inner.sh --b $OWN")
    found = start()
    assert (found.arguments, found.env, found.doubts) == (["--b", "2", "--a", "1"], {"SHOWN": "1"}, [])
    assert found.python == f"{host.folder}/venv/bin/python"


def test_what_another_script_sets_for_itself_does_not_reach_the_router(host):
    other = host.write("prepare.sh", "cd /tmp\nexport A=1\nulimit -n 5")
    host.script(f"bash {other}\n{LAUNCH}")
    assert (start().directives, start().env, start().doubts) == ({}, {}, [])


def test_the_variables_of_the_unit_outlast_a_file_that_cannot_be_read(host):
    host.script(f"source /no/such/file\n{LAUNCH}", "Environment=RUST_LOG=info")
    assert start().env == {"RUST_LOG": "info"}


@pytest.mark.parametrize(
    "script",
    [
        "RUN --policy $(cat /etc/policy)",
        "RUN --policy $HOSTNAME",
        "P=a\nif [ -f /x ]; then P=b; fi\nRUN --policy $P",
        "P=a\n[ -f /x ] && P=b\nRUN --policy $P",
        "source /no/such/file\nRUN --policy ${P:-a}",
        "P=a\neval $X\nRUN --policy $P",
        "while true; do\n RUN --policy a\ndone",
        "cat <<END\nRUN --policy a\nEND",
        "RUN --policy 'a",
        "source SELF",
        "source /etc/$(hostname)/env\nRUN --policy ${P:-a}",
        "/usr/bin/docker run router",
    ],
)
def test_what_only_running_the_script_would_tell_is_a_doubt_and_no_guess(host, script):
    host.script(script.replace("RUN", LAUNCH).replace("SELF", str(host.folder / "serve.sh")))
    assert start().doubts
    assert "--policy" not in [flag.name for flag in start().flags]


@pytest.mark.parametrize("script", ["numactl -N 0 RUN", "RUN | tee log", "RUN &\nwait", "RUN\nnotify", "prepare\nRUN"])
def test_whatever_else_a_script_does_is_a_doubt_but_its_flags_are_still_read(host, script):
    host.script(script.replace("RUN", f"{LAUNCH} --policy random"))
    assert start().doubts
    assert start().arguments == ["--policy", "random"]


def test_adopt_gets_the_flags_of_a_script_and_the_address_that_the_router_defaults_to(host, monkeypatch):
    monkeypatch.setattr(Endpoint, "call", lambda *_: HttpReply(0, "no answer"))
    host.script(f"P=round_robin\nexec {LAUNCH} --policy $P --api-key planted-key")
    facts = sglang_router.describe(sglang_router.RouterAccess(UNIT, "http://127.0.0.1:1"), "salt")
    assert of_router(RouterObservation(kit.router(), facts, None, None)) == {
        "dsv4_router_flags": {"host": "0.0.0.0", "policy": "round_robin"},
        "dsv4_router_python": "/venv/bin/python",
        "dsv4_router_port": 30000,
        "dsv4_router_api_key": "<secret>",
    }


def test_a_router_that_a_script_starts_knows_who_is_held_and_keeps_its_command(host):
    host.script(f"{LAUNCH} --prefill http://a.example:30000")
    access = sglang_router.RouterAccess(UNIT, "http://127.0.0.1:1")
    sglang_router.hold_at_start(access, ["http://a.example:30000"])
    assert sglang_router.describe(access, "salt").held == ["http://a.example:30000"]
    assert "ExecStart" not in sglang_router.held_drop_in(UNIT).read_text()
    sglang_router.hold_at_start(access, [])
    assert not sglang_router.held_drop_in(UNIT).exists()
