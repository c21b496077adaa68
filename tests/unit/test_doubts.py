"""Inventories that Ansible reads without a word, and not as they were meant."""

import pytest
from typer.testing import CliRunner

from orchestrator.cli.main import make_app
from orchestrator.fleet.inventory.load import load_inventory
from orchestrator.paths import shipped
from tests.stack.kit import write_files

HOSTS = "[prefill]\np1.example\n[decode]\ndecode1.example\n[router]\np1.example\n"
ENV = "dsv4_env: {A: 1, B: 2}\n"
MISREAD = {
    "group_vars/decoder.yml": ENV,
    "host_vars/d1/vars.yml": ENV,
    "group_vars/router.yml.txt": ENV,
    "group_vars/all.yaml": "dsv4_port: 1\n",
    "group_vars/all.yml": f"{ENV}DSV4_SOAK_SECONDS: 5\ndsv4_api_key: |\n  hunter2\n",
    "group_vars/decode.yml": 'dsv4_env: {B: 3, TOKEN: "hunter2\\n"}\n',
    "hosts": f"{HOSTS}[all:vars]\ndsv4_model_name=hunter2 # the usual\n",
}
AS_MEANT = {
    "group_vars/all/vars.yml": f"{ENV}dsv4_flags: {{tp_size: 2}}\ndsv4_api_key: |-\n  hunter2\nDSV4_OF_MY_OWN: 1\n",
    "group_vars/all.yml.1~": ENV,
    "group_vars/all/keys.yml": "DSV4_MODEL_PATH: /m\ndsv4_model_path: '{{ DSV4_MODEL_PATH }}'\n",
    "group_vars/README": "dsv4_port is set in all/\n",
    "group_vars/canary.yml": "dsv4_soak_seconds: 1\n",
    "group_vars/web.yml": "nginx_port: 80\n",
    "group_vars/decode.yml": 'dsv4_env: {A: null, B: 3, LINES: "a\\nb\\n"}\ndsv4_flags: {tp-size: 4}\n',
    "host_vars/p1.example": "dsv4_host_env: {C: 1}\n",
    "hosts": f'{HOSTS}[all:vars]\ndsv4_model_name="a # b"\ndsv4_soak_seconds=5 # short\n',
}


def test_each_misreading_is_told_once_and_no_value_is_shown(tmp_path):
    doubts = load_inventory(write_files(tmp_path, MISREAD)).doubts
    expected = [
        "all.yaml is never read, since all.yml is beside it",
        'decoder.yml is never read, since it has the name of no group; did you mean "decode"?',
        "router.yml.txt is never read",
        "host_vars/d1 is never read, since it has the name of no host",
        "DSV4_SOAK_SECONDS does nothing; write dsv4_soak_seconds",
        "decode1.example: another dsv4_env replaces that of the group all, so A is not set",
        "the comment after dsv4_model_name is part of its value",
        "dsv4_api_key ends in a newline",
        "TOKEN in dsv4_env ends in a newline",
    ]
    assert ([sum(words in doubt for doubt in doubts) for words in expected], len(doubts)) == ([1] * 9, 9)
    assert "hunter2" not in str(doubts)


def test_what_only_looks_like_one_is_let_be(tmp_path):
    assert load_inventory(write_files(tmp_path, AS_MEANT)).doubts == ()


def test_variables_that_inventories_share_may_be_for_the_other_ones_hosts(tmp_path):
    files = {"prod": HOSTS, "staging": HOSTS, "host_vars/other.yml": ENV, "host_vars/decode1.exmaple.yml": ENV}
    (doubt,) = load_inventory(write_files(tmp_path, files) / "prod").doubts
    assert "decode1.exmaple.yml" in doubt


@pytest.mark.parametrize("name", ["example", "example-image", "example-rtx"])
def test_the_examples_raise_none(name):
    assert load_inventory(shipped("inventories") / name).doubts == ()


def test_a_command_warns_and_goes_on(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"inventories/a/hosts": HOSTS, "inventories/a/group_vars/decoder": ENV}))
    result = CliRunner().invoke(make_app(), ["logs", "nobody"])
    warning, error = result.stderr.splitlines()[:2]
    assert warning.startswith("warning: inventories/a/group_vars/decoder is never read")
    assert "nobody" in error


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"ansible.cfg": "", "site.yml": "- hosts: all", "host_vars/web7.yml": ENV}, "web7.yml is never read"),
        ({"group_vars/all/env.yml.j2": ENV}, "env.yml.j2 is never read"),
        ({"group_vars/all/a.yml": ENV, "group_vars/all/b.yml": "dsv4_env: {C: 1}"}, "replaces that in a.yml"),
        ({"group_vars/all.yml": ENV, "group_vars/prefill.yml": "dsv4_env:\n"}, "p1.example: another dsv4_env"),
        ({"hosts": f'{HOSTS}[all:vars]\ndsv4_model_path="/m" ; c\n'}, "the comment after dsv4_model_path"),
        ({"group_var/all.yml": ENV}, "group_var is never read"),
        ({"host_vars/p1.exmple.yml": "ansible_host: 192.0.2.1"}, 'did you mean "p1.example"'),
    ],
)
def test_other_forms_of_them(tmp_path, files, words):
    (doubt,) = load_inventory(write_files(tmp_path, {"hosts": HOSTS, **files}) / "hosts").doubts
    assert words in doubt
