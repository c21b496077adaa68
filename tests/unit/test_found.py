"""From what runs on some hosts to an inventory and a first report."""

from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from orchestrator.adopt.adoption import inventory_for
from orchestrator.audit.checks import check_worker
from orchestrator.cli.main import make_app
from orchestrator.errors import BadInput
from orchestrator.fleet.inventory.found import DiscoveredServer, fleets_of
from orchestrator.fleet.inventory.logins import Login, logins
from orchestrator.fleet.model import Machine
from orchestrator.fleet.supervisors.supervisor import Deployment, Installation
from orchestrator.fleet.topology import PrefillDecode
from orchestrator.remote.discover import Discovery, Listener
from orchestrator.remote.process import table
from orchestrator.remote.releases.checkout import Checkout, Commit
from orchestrator.remote.routers.facts import Member
from orchestrator.rollout.plan.change import Change
from orchestrator.rollout.plan.compatibility import incompatibility
from orchestrator.rollout.plan.losses import losses
from tests.unit import kit


def on(host, address, *listeners):
    login = Login(host, {"ansible_user": "ops"}, Machine(host))
    return [DiscoveredServer(login, Discovery([], [address], [], []), listener) for listener in listeners]


def router(*urls, role="regular"):
    return Listener("router", "0.0.0.0", 8000, "front", members=[Member(url, role) for url in urls])


def test_a_worker_has_the_address_by_which_the_router_lists_it():
    seen = on("a", "192.0.2.1", Listener("unified", "0.0.0.0", 30000, "one"), Listener("unified", "::", 30001, None))
    seen += on("b", "192.0.2.2", router("http://192.0.2.1:30000", "http://a:30001", "http://127.0.0.1:30000"))
    (fleet,) = fleets_of(seen)
    workers = fleet.inventory("test", Path()).workers
    assert [(each.host, each.url, each.unit) for each in workers] == [
        ("a", "http://192.0.2.1:30000", "one"),
        ("a-30001", "http://a:30001", "sglang-dsv4-30001"),
    ]
    assert len(fleet.notes) == 1
    assert "also has http://127.0.0.1:30000" in fleet.notes[0]


def test_pairs_and_a_unified_server_are_two_fleets():
    workers = [Listener(role, "127.0.0.1", 30000 + n, role) for n, role in enumerate(("prefill", "decode", "unified"))]
    fleets = fleets_of(on("a", "192.0.2.1", *workers, router("http://127.0.0.1:30000", role="prefill")))
    assert [list(fleet.groups) for fleet in fleets] == [["prefill", "decode", "router"], ["unified"]]


def test_half_a_fleet_two_fleets_and_a_name_that_is_taken_are_refused(tmp_path):
    def adopt(*seen):
        return inventory_for(fleets_of([each for host in seen for each in host])[0], tmp_path, "prod")

    server = Listener("unified", "127.0.0.1", 30000, "one")
    with pytest.raises(BadInput, match="no decode was found"):
        adopt(on("a", "192.0.2.1", Listener("prefill", "::", 30000, "one")))
    with pytest.raises(BadInput, match="both have the address"):
        adopt(on("a", "192.0.2.1", server), on("b", "192.0.2.2", server))
    adopt(on("a", "192.0.2.1", server))
    (tmp_path / "inventories/prod").mkdir(parents=True)
    with pytest.raises(BadInput, match="describes other servers"):
        adopt(on("a", "192.0.2.1", server))


def test_a_login_may_have_a_port_or_an_ipv6_address():
    found = logins(["a.example", "ops@b.example:2222", "root@[2001:db8::1]"], None)
    assert [(each.host, each.machine.user, each.machine.address, each.machine.port) for each in found] == [
        ("a.example", None, "a.example", None),
        ("b.example-2222", "ops", "b.example", 2222),
        ("2001-db8-1", "root", "2001:db8::1", None),
    ]


@pytest.mark.parametrize("text", ["-oProxyCommand=x", "root@", "a b", "{{ x }}", "inventories/prod", ""])
def test_any_other_text_is_no_login(text):
    with pytest.raises(BadInput, match="is not a host"):
        logins([text], None)


def ids(observed, check):
    return [(each.id, each.subject) for each in check_worker(observed, [check])]


def test_a_checkout_is_a_finding_only_with_commits_of_its_own():
    observed = kit.observed()
    observed.facts.code.checkout = Checkout("/sglang", "a" * 40, "0.5.13", [])
    assert ids(observed, "code") == []
    observed.facts.code.checkout.commits.append(Commit("b" * 40, "Mine", ["sglang/a.py"], []))
    assert ids(observed, "code") == [("code.commit", "b" * 9)]


def test_a_declared_prefix_and_working_folder_are_audited():
    observed = kit.observed(launch_prefix="numactl -N 0", working_folder="/srv")
    assert ids(observed, "env") == [("env.service", "the launch prefix"), ("env.service", "the working folder")]
    context = observed.facts.launch.surroundings
    context.prefix, context.folder_names = ["/usr/bin/numactl", "-N", "0"], ["/srv"]
    assert ids(observed, "env") == []


def test_version():
    assert CliRunner().invoke(make_app(), ["--version"]).stdout == f"dsv4ops {version('dsv4ops')}\n"


@pytest.mark.parametrize(
    ("cgroup", "owner"),
    [
        ("/system.slice/sglang.service", "sglang"),
        ("/system.slice/system-sglang.slice/sglang@1.service/workers", "sglang@1"),
        ("/user.slice/user-0.slice/session-4.scope", None),
        ("/system.slice/cron.service", None),
        ("/user.slice/user-1000.slice/user@1000.service/tmux-spawn-1.scope", None),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/llm.service", "the user's unit llm"),
        ("/system.slice/slurmstepd.scope/job_7/step_0", "a Slurm job"),
    ],
)
def test_only_what_nothing_would_start_again_counts_as_started_by_hand(monkeypatch, cgroup, owner):
    monkeypatch.setattr(table, "read_text", lambda path: f"0::{cgroup}\n")
    assert table.service_of(7) == owner


@pytest.mark.parametrize(("running", "is_lost"), [("0.5.13.post1", False), ("0.5.13+gabc", True)])
def test_a_plan_names_a_nightly_base_that_it_would_replace(running, is_lost):
    observed = kit.observed()
    observed.facts.effective["version"], observed.facts.base_version = "0.5.13.post2.dev2+g0a33939", running
    target = Deployment(
        "id", SimpleNamespace(id="r", base_version="0.5.13.post1", patches=[], image=None), "/python", {}, {}
    )
    change = Change(observed, None, target, None, Installation(is_target=False))
    assert bool(losses(change, None)) == is_lost
    assert bool(incompatibility(PrefillDecode(), [change], [observed])) == is_lost


@pytest.mark.parametrize(("path", "is_given"), [("/usr/sbin:/usr/bin:/snap/bin", False), ("/cuda/bin:/usr/bin", True)])
def test_a_path_that_is_not_systemds_is_kept_however_it_was_set(path, is_given):
    observed = kit.observed()
    observed.facts.launch.env["PATH"] = path
    assert ("PATH" in observed.given_env) == is_given
