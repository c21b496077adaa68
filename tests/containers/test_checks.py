"""The findings about containers and nodes, over facts made by hand."""

from dataclasses import replace

import pytest

from orchestrator.audit.checks import check_worker
from orchestrator.audit.checks.nodes import check_alike
from orchestrator.fleet.inventory.spans import with_followers
from orchestrator.remote.facts import ContainerFacts
from orchestrator.remote.process.flags import parse_flags
from tests.unit import kit

PIN, OTHER = (f"team/sglang@sha256:{digit * 64}" for digit in "12")
DECLARED = {"image": PIN, "container_args": "--gpus all --shm-size 32g -v /srv/models/:/models:ro"}
LIVE = ["--network=host", "--gpus=all", f"--shm-size={32 << 30}", "--mount=type=bind,src=/srv/models,dst=/models,ro"]


def contained(declared=DECLARED, **facts):
    observed = kit.observed(**declared)
    usual = ContainerFacts("docker", "llm", "team/sglang:v1", PIN, "sha256:" + "a" * 64, is_ours=True, options=LIVE)
    observed.facts.container = replace(usual, **facts)
    return observed


def found(observed):
    outcomes = check_worker(observed, ["env", "code", "fleet"])
    return [(each.id, each.subject) for each in outcomes if each.severity != "info"]


def test_other_spellings_of_the_declared_options_are_no_drift():
    assert found(contained()) == []


def test_only_a_managed_container_is_held_to_have_nothing_more():
    more = [*LIVE, "--privileged"]
    assert found(contained(options=more, is_ours=False)) == []
    assert found(contained(options=more)) == [("env.container", "--privileged")]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"options": LIVE[:-1]}, ("env.container", "the mount at /models")),
        ({"options": [*LIVE, "--gpus=2"]}, ("env.container", "--gpus")),
        ({"engine": "podman"}, ("env.container", "the engine")),
        ({"pin": OTHER, "other_images": {PIN: PIN}}, ("env.container", "the image")),
        ({"other_images": {"team/sglang:v1": OTHER}}, ("code.image-moved", "team/sglang:v1")),
        ({"hooks": {"/site/x.pth": "in the image"}}, ("code.hook", "/site/x.pth")),
    ],
)
def test_each_difference_is_one_finding(facts, expected):
    assert found(contained(**facts)) == [expected]


def test_a_container_that_is_declared_and_absent_or_managed_and_undeclared_is_drift():
    assert found(kit.observed(**DECLARED)) == found(contained({})) == [("env.container", "the image")]
    assert found(contained({}, is_ours=False)) == []


def test_an_image_that_changes_its_clone_and_a_rival_are_reported():
    observed = contained()
    observed.facts.code.in_image, observed.facts.rivals = ["sglang/a.py"], ["old"]
    assert found(observed) == [("code.in-image", "image"), ("fleet.rival-container", "old")]


def two_nodes():
    (leader,) = with_followers([kit.worker("decode1", nodes=["decode2"]), kit.worker("decode2")])
    nodes = [replace(contained(), worker=node) for node in leader.nodes]
    for rank, observed in enumerate(nodes):
        observed.facts.files_digest = "f" * 64
        observed.facts.launch.env |= {"SGLANG_HOST_IP": f"192.0.2.{rank}", "NCCL_SOCKET_IFNAME": f"eth{rank}"}
        observed.facts.launch.flags |= parse_flags(["--node-rank", str(rank), "--tp-size", "8"], {})
    return nodes


def test_what_is_local_to_a_node_may_differ():
    assert list(check_alike(two_nodes())) == []


@pytest.mark.parametrize(
    ("change", "subject"),
    [
        (lambda facts: setattr(facts, "files_digest", "0" * 64), "the digest of SGLang's files"),
        (lambda facts: setattr(facts.container, "image_id", "sha256:" + "b" * 64), "the image"),
        (lambda facts: facts.launch.env.update(SGLANG_DSV4_MODE="x"), "SGLANG_DSV4_MODE"),
        (lambda facts: facts.launch.flags.update(parse_flags(["--tp-size", "4"], {})), "--tp-size"),
        (lambda facts: facts.model.digests.update({"config.json": "c" * 64}), "the model's config.json"),
    ],
)
def test_a_follower_is_held_to_its_leader(change, subject):
    nodes = two_nodes()
    change(nodes[1].facts)
    assert [(each.id, each.host, each.subject) for each in check_alike(nodes)] == [
        ("fleet.nodes-differ", "decode2", subject)
    ]


def test_a_node_that_could_not_be_read_is_not_called_alike():
    nodes = two_nodes()
    nodes[1].facts.files_digest, nodes[1].facts.unread = None, {"files": "no time"}
    assert [(each.host, each.reason) for each in check_alike(nodes)] == [("decode2", "no time")]
