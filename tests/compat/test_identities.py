"""An unchanged workspace describes what 0.1.0 deployed. If not, the first rollout restarts every worker."""

import json

from orchestrator.stack import build_release, open_stack
from tests.compat import readers
from tests.compat.kit import SAMPLES, ask
from tests.compat.values import assert_whole

MANIFEST = json.loads((SAMPLES / "release/manifest.json").read_text())


def test_an_unchanged_stack_gives_the_same_release_id(workspace):
    assert ask("build", "--stack", "sample")["release"] == MANIFEST["release"]


def test_an_unchanged_stack_gives_the_same_manifest(workspace):
    release = build_release(open_stack(workspace, "sample"))
    assert_whole(MANIFEST, json.loads(release.manifest.read_text()), "manifest.json")


def test_an_unchanged_inventory_gives_the_same_deployments(workspace, sample_inventory):
    release = build_release(open_stack(workspace, "sample"))
    for role in ("prefill", "decode"):
        (folder,) = (SAMPLES / f"workers/sglang-dsv4-{role}/deployments").iterdir()
        identifier, files = readers.planned_deployment(sample_inventory, f"{role}1", release)
        for name in ("unit", "env", "keys.yaml"):
            assert files[name] == (folder / name).read_text()
        assert identifier == folder.name
        described = json.loads((folder / "deployment.json").read_text())
        assert_whole(described, json.loads(files["deployment.json"]), "deployment.json")
