"""`provision` keeps what a router has or refuses, shows a diff, and can be undone."""

import dataclasses

import pytest

from orchestrator.errors import BadInput, CannotTell, Refused
from orchestrator.remote.problems import Problem
from orchestrator.remote.routers import comparison, sglang_router
from orchestrator.remote.routers.facts import Member
from tests.routers.kit import LAUNCH, PLAIN, UNIT, WORKERS, advised
from tests.unit import kit

OPEN = f"{LAUNCH} --host 0.0.0.0 --port 8000 --policy round_robin {WORKERS}"
OPEN_FLAGS = {"router_flags": {"host": "0.0.0.0", "policy": "round_robin"}}
KEY = "planted-key"


def refusal(host, kind=Refused, **settings):
    with pytest.raises(kind) as raised:
        host.plan(**settings)
    return raised.value


def assert_kept_by(host, expected, **settings):
    assert advised(refusal(host, **settings)) == expected
    work = host.plan(**{**settings, **expected})
    assert work.comparison.differences == []
    host.carry_out(work)
    assert host.plan(**{**settings, **expected}) is None


@pytest.mark.parametrize(
    "start",
    [
        lambda host: host.unit(OPEN),
        lambda host: host.unit(f"/bin/bash -c 'exec {OPEN} 2>&1'"),
        lambda host: host.script(f"P=round_robin\nexec {OPEN.replace('round_robin', '$P')}"),
        lambda host: (host.unit(), host.drop_in(f"ExecStart=\nExecStart={OPEN}")),
    ],
    ids=["unit", "bash -c", "script", "drop-in"],
)
def test_flags_are_kept_however_the_router_is_started(host, start):
    start(host)
    assert_kept_by(host, OPEN_FLAGS)


def test_the_address_that_the_router_defaults_to_is_kept(host):
    host.unit(f"{LAUNCH} {WORKERS}")
    assert_kept_by(host, {"router_port": 30000, "router_flags": {"host": "0.0.0.0"}})


def test_the_environment_user_python_and_directives_are_kept(host):
    env_file = host.write("env", "POLICY=random\n")
    more = f"EnvironmentFile={env_file}\nExecStartPre=/bin/a %n\nExecStartPre=/bin/b\nRestart=no\n"
    more += "[Unit]\nAfter=network.target redis.service"
    host.script(f"export NOTE='{{{{ x }}}}' ON=yes\nulimit -n 99\ncd /srv\n{PLAIN} --policy $POLICY >> log", more)
    service = {"ExecStartPre": ["/bin/a %n", "/bin/b"], "Restart": "no", "LimitNOFILE": 99}
    service |= {"Unit.After": ["network.target", "redis.service"], "WorkingDirectory": "/srv"}
    expected = {
        "router_user": "root",
        "router_python": "/venv/bin/python",
        "router_flags": {"policy": "random"},
        "router_env": {"NOTE": "{{ x }}", "ON": "yes", "POLICY": "random"},
        "router_service": {**service, "StandardOutput": "append:/srv/log"},
    }
    assert "NOTE: !unsafe" in refusal(host).hint
    assert_kept_by(host, expected, router_python=None)


def test_a_value_set_on_purpose_is_a_change_that_is_shown(host):
    host.unit(OPEN)
    work = host.plan(router_flags={"host": "0.0.0.0", "policy": "random"})
    assert "--policy changes from round_robin to random" in work.summary[-1]
    assert f"\n-ExecStart={OPEN}\n" in work.comparison.changes[0].diff


@pytest.mark.parametrize("settings", [{"router_flags": {"policy": False}}, {"router_drop": ["--policy"]}])
def test_a_flag_can_be_dropped_on_purpose(host, settings):
    host.unit(f"{PLAIN} --policy random")
    assert "loses --policy random" in host.plan(**settings).summary[-1]


def test_a_worker_or_a_bootstrap_port_that_the_inventory_lacks_is_not_lost(host):
    host.unit(f"{PLAIN.replace('8998', '9000')} --decode http://other.example:30002")
    hint = refusal(host).hint
    assert "set for prefill1: dsv4_bootstrap_port: 9000" in hint
    assert "a decode worker with dsv4_address: other.example, dsv4_port: 30002" in hint


def test_a_drop_in_stays_until_it_would_override_the_inventory(host):
    host.unit()
    path = host.drop_in("Nice=5\nUser=other\nEnvironment=A=1")
    assert host.plan().comparison.overriding == []
    settings = {"router_service": {"Nice": 1}}
    kept = advised(refusal(host, **settings))
    assert kept == {"router_user": "other", "router_env": {"A": 1}}
    assert host.plan(**settings, **kept).comparison.overriding == [str(path)]


def test_a_drop_in_that_other_units_share_is_never_removed(host):
    host.unit()
    host.drop_in("Nice=5", owner="sglang-.service")
    assert "other units use it too" in refusal(host, router_service={"Nice": 1}).message


def test_what_cannot_be_read_refuses_and_the_open_socket_is_kept_even_then(host, monkeypatch):
    monkeypatch.setattr(comparison, "listeners", lambda state: {30001: "0.0.0.0", 29000: "0.0.0.0"})
    host.unit("/opt/launcher")
    assert "--replace-unread" in refusal(host, CannotTell).hint
    assert_kept_by(host, {"router_port": 30001, "router_flags": {"host": "0.0.0.0"}}, replace_unread=True)


def test_a_router_that_the_unit_did_not_start_is_not_a_bare_host(host):
    host.stop(members=[Member("http://decode1.example:30000", "decode")])
    assert "dsv4_router_unit" in refusal(host, CannotTell).message


def test_a_bare_host_gets_the_unit_that_it_always_did(host):
    host.stop()
    work = host.plan()
    assert work.summary == ["router1: write the router's unit; a running router keeps running as it is"]
    assert work.comparison.changes == []
    assert work.unit.text.partition("StartLimitIntervalSec=0\n")[2] == (
        f"\n[Service]\nUser=sglang\nEnvironmentFile={work.unit.env_path}\nExecStart={PLAIN}\n"
        "Restart=always\nRestartSec=2\nLimitNOFILE=1048576\n\n[Install]\nWantedBy=multi-user.target\n"
    )


@pytest.mark.parametrize(
    ("command", "more"),
    [
        (f"{PLAIN} --api-key {KEY}", ""),
        (f"{PLAIN} --api-key \\\n  '{KEY} 100%%'", ""),
        (f"/bin/bash -c '{PLAIN} --api-key={KEY}; exit'", ""),
        (f"/bin/bash -c 'export HF_TOKEN={KEY}; {PLAIN}'", ""),
        (f"{PLAIN} --api-key ${{K}}", f"Environment=K={KEY}"),
        (f"{PLAIN} --control-plane-api-keys a:b:c:d {KEY}", ""),
        (f"{PLAIN} --redis-url redis://me:{KEY}@db", ""),
        (PLAIN, f'Environment="A=1" "DB_PASSWORD=two {KEY}"'),
        (PLAIN, f"SetCredential=name:{KEY}"),
        (PLAIN, f"ExecStartPost=/bin/notify -H 'Authorization: Bearer {KEY}'"),
        (PLAIN, f"Nice=1\n#ExecStart=/old --api-key {KEY}"),
    ],
)
def test_no_secret_is_shown(host, command, more):
    host.unit(command, more)
    error = refusal(host)
    names = error.hint.rpartition("dsv4_router_drop: ")[2].strip("[]").replace('"', "").split(", ")
    work = host.plan(router_drop=names, router_api_key=f"new-{KEY}")
    host.carry_out(work)
    diffs = [change.diff for change in (*work.comparison.changes, *host.preview_undo().changes)]
    assert "<secret>" in diffs[0]
    assert KEY not in "".join([error.message, error.hint, *work.summary, *diffs])


def test_a_comment_or_a_short_key_does_not_garble_the_advice(host):
    host.unit(f"{OPEN} --api-key ro", "User=sglang\n# --api-key is in vault, and 0 is no key")
    assert advised(refusal(host)) == {**OPEN_FLAGS, "router_api_key": "<secret>"}


def test_a_placeholder_is_never_written(host):
    host.unit(PLAIN, f"Environment=HF_TOKEN={KEY}")
    refusal(host, BadInput, **advised(refusal(host)))


def test_undo_puts_back_each_provision_in_turn_byte_for_byte_and_restarts_nothing(host):
    host.unit()
    drop_in = host.drop_in("")
    original = f"# caf\xe9\r\n[Service]\r\nExecStart=\r\nExecStart={OPEN}".encode("latin-1")
    drop_in.write_bytes(original)
    drop_in.chmod(0o600)
    host.unit_file.symlink_to(host.unit_file.rename(host.folder / "linked"))
    host.carry_out(host.plan(**OPEN_FLAGS))
    first = host.unit_file.read_bytes()
    host.carry_out(host.plan(**OPEN_FLAGS, router_port=8001))

    host.undo()
    assert host.unit_file.read_bytes() == first
    host.undo()
    assert (drop_in.read_bytes(), drop_in.stat().st_mode & 0o777) == (original, 0o600)
    assert host.unit_file.readlink() == host.folder / "linked"
    assert host.preview_undo() is None
    assert set(host.calls) == {"show", "show-environment", "daemon-reload"}


def test_after_an_undo_a_held_worker_stays_out_under_the_earlier_command(host):
    host.unit(OPEN)
    host.carry_out(host.plan(router_flags={"host": "0.0.0.0", "policy": "random"}))
    sglang_router.hold_at_start(sglang_router.RouterAccess(UNIT, ""), ["http://decode1.example:30000"])
    host.undo()
    assert sglang_router.held_drop_in(UNIT).read_text().endswith(OPEN.partition(" --decode")[0] + "\n")


def test_nothing_is_replaced_that_changed_after_the_diff_or_without_the_lease(host):
    host.unit()
    work = host.plan()
    host.unit(OPEN)
    with pytest.raises(Problem, match="changed after the diff"):
        host.carry_out(work)
    host.carry_out(host.plan(**OPEN_FLAGS))
    with pytest.raises(Problem, match="lock"):
        host.undo(holds=False)


def test_an_undo_names_a_script_that_is_gone_and_a_record_that_is_damaged(host):
    host.script(PLAIN)
    host.carry_out(host.plan())
    (host.folder / "serve.sh").unlink()
    assert host.preview_undo().missing == [str(host.folder / "serve.sh")]
    host.write(f"root/fleets/{UNIT}/provisioned/000001.json", "[]")
    with pytest.raises(Problem, match=r"000001\.json is damaged"):
        host.preview_undo()


def test_a_worker_that_left_the_inventory_leaves_a_provisioned_unit(host):
    gone = "http://decode2.example:30000"
    host.unit()
    host.carry_out(host.plan())
    host.write(host.unit_file, host.unit_file.read_text().replace("--decode", f"--decode {gone} --decode"))
    host.facts = dataclasses.replace(host.facts, held=[gone])
    work = host.plan()
    assert (gone in work.unit.text, work.held) == (False, [])


def test_a_held_worker_is_let_go_once_the_router_uses_it_again(host):
    host.unit()
    host.carry_out(host.plan())
    member = kit.worker("decode1").member
    host.facts = dataclasses.replace(host.facts, held=[member.url])
    assert host.plan() is None
    host.facts = dataclasses.replace(host.facts, members=[dataclasses.replace(member, healthy=True)])
    assert host.plan().held == []


@pytest.mark.parametrize(
    ("given", "left"),
    [
        ("--worker-urls http://a:1 http://a:10 --port 1", "--worker-urls http://a:10 --port 1"),
        ("--worker-urls http://a:10 'http://a:1/'", "--worker-urls http://a:10"),
        ("--worker-urls=http://a:1 --port 1", "--worker-urls --port 1"),
    ],
)
def test_a_held_replica_leaves_the_routers_command(given, left):
    assert sglang_router.without_workers(f"python {given}", ["http://a:1"]) == f"python {left}"
