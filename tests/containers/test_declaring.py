"""What an inventory may say of containers and nodes."""

import pytest

from orchestrator.errors import BadInput
from orchestrator.fleet import declared
from orchestrator.fleet.inventory.spans import with_followers
from tests.unit import kit


@pytest.mark.parametrize(
    "given",
    [
        "--gpus all --init -v '/my models:/m' -p30000:8080",
        "--gpus all \\\n  --init \\\n  -v '/my models:/m' \\\n  -p 30000:8080\n",
        ["--gpus all", "--init", "-v '/my models:/m'", "--publish=30000:8080"],
        ["--gpus", "all", "--init", "-v", "/my models:/m", "-p", "30000:8080"],
    ],
)
def test_options_are_taken_as_people_type_them(given):
    worker = kit.worker(image="x", container_args=given)
    assert declared.container_options(worker) == [
        "--gpus=all",
        "--init",
        "--volume=/my models:/m",
        "--publish=30000:8080",
    ]
    assert "--host 0.0.0.0 --port 8080" in " ".join(declared.arguments(worker))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"container_args": "-e KEY=1"}, "leave out --env: use dsv4_env"),
        ({"container_args": "--restart always"}, "its unit starts and stops the container"),
        ({"container_args": "--gpus all team/sglang"}, "the image goes in dsv4_image"),
        ({"container_args": "--gpus"}, "--gpus needs a value"),
        ({"container_args": "-v '/a"}, "No closing quotation"),
        ({"container_args": {"gpus": "all"}}, "as text or as a list"),
        ({"image": "--privileged"}, "an image's name"),
        ({"container_engine": "lxc"}, "podman"),
        ({"rendezvous": "leader"}, "HOST:PORT"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(BadInput, match=cause):
        kit.worker(**settings)


def test_ranks_follow_the_order_of_the_list_and_all_meet_at_the_leader():
    hosts = [kit.worker("d2"), kit.worker("d1", nodes=["d3", "d2"]), kit.worker("d3"), kit.worker("d4")]
    leader, alone = with_followers(hosts)
    assert [" ".join(declared.arguments(node)).partition("--nnodes ")[2] for node in (*leader.nodes, alone)] == [
        *(f"3 --node-rank {rank} --dist-init-addr d1.example:5000" for rank in range(3)),
        "",
    ]
    assert [node.host for node in leader.nodes] == ["d1", "d3", "d2"]


@pytest.mark.parametrize(
    ("hosts", "cause"),
    [
        ({"d1": {"nodes": ["d22"]}, "d2": {}}, '"d22" is no decode host'),
        ({"d1": {"nodes": ["p1"]}, "p1": {}}, '"p1" is no decode host'),
        ({"d1": {"nodes": ["d1", "d2"]}, "d2": {}}, "names that host itself"),
        ({"d1": {"nodes": ["d3"]}, "d2": {"nodes": ["d3"]}, "d3": {}}, "d3 is already a node of d1"),
        ({"d1": {"nodes": ["d2"]}, "d2": {"nodes": ["d3"]}, "d3": {}}, "d2 is already a leader itself"),
        ({"d1": {"nodes": ["d2"]}, "d2": {"flags": {"node-rank": 1}}}, "sets --node-rank itself"),
        ({"d1": {"nodes": ["d2"], "address": "127.0.0.1"}, "d2": {}}, "cannot reach it at 127.0.0.1"),
    ],
)
def test_nodes_that_make_no_worker_are_refused(hosts, cause):
    with pytest.raises(BadInput, match=cause):
        with_followers([kit.worker(host, **settings) for host, settings in hosts.items()])
