import json
import subprocess
from pathlib import Path

import pytest

from orchestrator.adopt import varsfiles
from orchestrator.errors import BadInput
from orchestrator.fleet import declared
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.fleet.inventory.locate import find_inventory
from orchestrator.fleet.model import nodes_of
from orchestrator.fleet.settings import Settings, read_settings
from orchestrator.lab.runtime import DEFAULT_BASE, STACKS, ensure_runtime
from orchestrator.paths import shipped
from orchestrator.provision.runtimes import with_libraries
from orchestrator.remote.sglang import registry
from orchestrator.remote.sglang.arguments import flag_registry
from tests.unit import kit

HOSTS = "[prefill]\na.example\n[decode]\nb.example\n[router]\na.example\n"


def test_layers_merge_from_the_fleet_down_to_a_hosts_role():
    variables = {
        "dsv4_env": {"A": 1, "B": True, "C": 0.5},
        "dsv4_prefill_env": {"A": 9},
        "dsv4_decode_env": {"A": 2, "C": None},
        "dsv4_host_decode_env": {"D": "true"},
        "dsv4_flags": {"--tp_size": 2, "enable-metrics": True, "sizes": [1, 2], "json": {"a": 1}, "seed": -1},
        "dsv4_host_flags": {"tp-size": 4, "enable_metrics": False},
    }
    settings = read_settings("h", variables, "decode")
    assert settings.env == {"A": "2", "B": "1", "D": "true"}
    assert declared.flag_words(settings.flags) == [
        "--tp-size",
        "4",
        "--sizes",
        "1",
        "2",
        "--json",
        '{"a": 1}',
        "--seed=-1",
    ]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"flgas": {}}, '"dsv4_flgas" is not a setting'),
        ({"env": ["A=1"]}, "dsv4_env: must be a mapping"),
        ({"env": {"A B": 1}}, "cannot be the name"),
        ({"decode_flags": {"port": 1}}, "dsv4_decode_flags: set dsv4_port"),
        ({"flags": {"--tp 2": True}}, "not the name of a flag"),
        ({"service": {"Nice": "1\nExecStart=x"}}, "on one line"),
        ({"root": "/opt/a b"}, "absolute path"),
        ({"unit": "a; b"}, "a unit's name"),
        ({"port": 70000}, "dsv4_port"),
        ({"launch_prefix": "A=1 numactl"}, "not a program's name"),
        ({"launch_prefix": "numactl 'open"}, "dsv4_launch_prefix: No closing quotation"),
        ({"before_start": [{"a": 1}]}, "dsv4_before_start"),
        ({"working_folder": "here"}, "absolute path"),
        ({"working_folder": "/a\nExecStart=x"}, "absolute path"),
        ({"service": {"WorkingDirectory": "/a"}}, "use dsv4_working_folder"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(BadInput, match=cause):
        kit.worker(**settings)


def test_a_number_keeps_the_text_that_was_typed(tmp_path):
    (tmp_path / "hosts").write_text(HOSTS)
    (tmp_path / "group_vars").mkdir()
    typed = {"FRACTION": "0.90", "VERSION": "1.10", "OCTAL": "010", "CLOCK": "12:30", "ONE": "1"}
    lines = "".join(f"  {name}: {text}\n" for name, text in typed.items())
    more = "  JSON: {a: 0.50}\ndsv4_flags: {mem-fraction-static: 0.90}\ndsv4_parity_floor: 0.50\n"
    (tmp_path / "group_vars/all.yml").write_text(f"dsv4_env:\n{lines}{more}")
    settings = load_inventory(tmp_path / "hosts").workers[0].settings
    assert settings.env == {**typed, "JSON": '{"a": 0.5}'}
    assert (settings.flags, settings.parity_floor) == ({"--mem-fraction-static": ["0.90"]}, 0.5)


def test_an_unquoted_0731_is_still_that_checkpoint():
    assert kit.worker(checkpoint=0o731).settings.checkpoint == "0731"


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("[decode]\na.example\n", "both have the address"),
        ("[all:vars]\ndsv4_user={{ nowhere }}\n", "dsv4_user: .*nowhere"),
        ("[all:vars]\nansible_connection=local\n", "ansible_connection"),
        ("[decode\n", "hosts"),
        ("[unified]\nc.example\n", "only one kind"),
    ],
)
def test_a_bad_inventory_is_refused(tmp_path, more, cause):
    (tmp_path / "hosts").write_text(HOSTS + more)
    with pytest.raises(BadInput, match=cause):
        load_inventory(tmp_path / "hosts")


def test_unified_workers_need_no_router_but_a_misspelled_one_is_not_taken_for_none(tmp_path):
    (tmp_path / "hosts").write_text("[unified]\na.example\n")
    inventory = load_inventory(tmp_path / "hosts")
    assert ([(each.name, each.unit) for each in inventory.workers], inventory.routers) == (
        [("a.example", "sglang-dsv4")],
        (),
    )
    (tmp_path / "hosts").write_text("[unified]\na.example\n[routers]\nb.example\n")
    with pytest.raises(BadInput, match='no group "router"'):
        load_inventory(tmp_path / "hosts")


def test_ansible_cfg_says_how_to_log_in_unless_the_inventory_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ansible.cfg").write_text("[defaults]\nremote_user = ops\n")
    Path("hosts").write_text(HOSTS + "[decode:vars]\nansible_user=other\n")
    assert [each.machine.user for each in load_inventory(Path("hosts")).workers] == ["ops", "other"]


def test_the_only_inventory_is_found_and_the_examples_do_not_count(tmp_path):
    for name in ("example", "example-rtx", "prod"):
        (tmp_path / "inventories" / name).mkdir(parents=True)
    assert find_inventory(tmp_path, None).name == "prod"
    (tmp_path / "inventories/test.yml").touch()
    with pytest.raises(BadInput, match="several inventories: prod, test"):
        find_inventory(tmp_path, None)


@pytest.mark.runtime
@pytest.mark.parametrize("name", ["example", "example-image", "example-rtx"])
def test_the_examples_use_only_what_their_sglang_has(name):
    package = str(ensure_runtime().package)
    flags, variables = flag_registry(package), registry.env_registry(package)
    for worker in nodes_of(load_inventory(shipped("inventories") / name).workers):
        assert worker.address.endswith(".example")
        assert worker.settings.flags.keys() <= flags.keys()
        assert {each for each in worker.settings.env if each.startswith("SGLANG")} <= variables.keys()


PARSE = """
import argparse, json, sys
from sglang.srt.server_args import ServerArgs
parser = argparse.ArgumentParser(allow_abbrev=False)
ServerArgs.add_cli_args(parser)
for words in json.load(sys.stdin):
    parser.parse_args(words)
"""


@pytest.mark.runtime
def test_the_examples_can_be_provisioned_and_pass_their_sglangs_own_parser():
    inventories = [load_inventory(path.parent) for path in shipped("inventories").glob("example*/hosts.yml")]
    workers = [node for inventory in inventories for node in nodes_of(inventory.workers)]
    assert {inventory.stack for inventory in inventories} == {STACKS[DEFAULT_BASE]}
    assert all("mooncake" in with_libraries([worker], [])[-1] for worker in workers if not worker.is_unified)
    assert {worker.settings.image for worker in workers} == {None, f"lmsysorg/sglang:v{DEFAULT_BASE}"}
    commands = json.dumps([declared.arguments(worker) for worker in workers])
    parsed = subprocess.run([ensure_runtime().python, "-c", PARSE], input=commands, text=True, capture_output=True)
    assert parsed.returncode == 0, parsed.stderr[-500:]


def test_each_worker_of_the_rtx_example_has_four_cards_of_its_own():
    taken = []
    for worker in load_inventory(shipped("inventories") / "example-rtx").workers:
        cards = worker.settings.env["CUDA_VISIBLE_DEVICES"].split(",")
        assert (len(cards), worker.settings.flags["--tp-size"]) == (4, ["4"])
        taken += [(worker.machine, card) for card in cards]
    assert len(set(taken)) == len(taken)


def test_adopt_replaces_only_its_own_variables_and_keeps_a_copy(tmp_path):
    (tmp_path / "group_vars").mkdir()
    before = "---\n# top\ndsv4_env:\n  A: 1\n\n# about the key\nkey: !vault |\n  abc\ndsv4_user: old\n"
    (tmp_path / "group_vars/all.yml").write_text(before)
    edit = varsfiles.edit(tmp_path, "group_vars", "all", {"dsv4_user": "{{ x }}"}, ["dsv4_env"])
    assert edit.save().read_text() == before
    assert (
        edit.path.read_text() == "---\n# top\n\n# about the key\nkey: !vault |\n  abc\ndsv4_user: !unsafe '{{ x }}'\n"
    )


def test_the_manual_lists_every_setting():
    manual = (shipped("patches").parent / "docs/inventory.md").read_text()
    assert [name for name in Settings.model_fields if f"`dsv4_{name}`" not in manual] == []
