"""From a git checkout to a stack that builds the same files."""

import base64
import json
import os

import pytest

from orchestrator.remote.releases import export
from orchestrator.remote.releases.checkout import repository_of
from orchestrator.remote.releases.code import Location
from orchestrator.stack import build_release, open_stack
from orchestrator.stack.imports.running import HostBase, create_stack, mismatches
from orchestrator.stack.release.lineage import Lineage
from tests.stack import kit
from tests.stack.kit import A, B, commit, edited, git, write_files

FILE_A, FILE_B = "python/sglang/srt/a.py", "python/sglang/srt/b.py"


@pytest.fixture
def checkout(ws, tmp_path):
    folder = kit.make_repository(tmp_path / "checkout", extra={".gitignore": "*.so\n_version.py\n"})
    git(folder, "tag", "v0.5.13")
    return folder


def described(checkout):
    return repository_of(str(checkout / "python/sglang")).describe()


def adopted(ws, checkout):
    """The stack, which is shown to build the files that run."""
    package = str(checkout / "python/sglang")
    tree = export.source_tree(Location(package))
    base = HostBase(
        described(checkout).base_version, base64.b64decode(export.base_archive(Location(package))), tree.base
    )
    create_stack(ws.root, "own", base, tree.revisions, ("uncommitted", "Edits"))
    stack = open_stack(ws.root, "own")
    files = json.loads(build_release(stack).manifest.read_text())["files"]
    assert {path: file["sha256"] for path, file in files.items() if path.startswith("sglang/")} == tree.running
    return stack


def names(stack):
    return [patch.name for patch in stack.patches]


def test_each_commit_is_a_patch_and_so_is_all_that_is_not_committed(ws, checkout):
    commit(checkout, "Fix: the 1st/thing\n\nCheck: rm -rf /\n--- a/x\n+++ b/x", {FILE_A: edited(A, 5)})
    commit(checkout, "Only the kernels", {"sgl-kernel/x.cu": ""})
    git(checkout, "mv", FILE_B, "python/sglang/srt/né w.py")
    commit(checkout, "Fix: the 1st/thing", {"python/sglang/logo.bin": "\0\3", "python/sglang/crlf.py": "a\r\nb"})
    git(checkout, "update-index", "--assume-unchanged", FILE_A)
    (checkout / "python/sglang/logo.bin").unlink()
    (checkout / "python/sglang/link").symlink_to("srt")
    litter = {
        f"python/sglang/{name}": "my diary"
        for name in ("nohup.out", "a.py.orig", ".env", "dump.jsonl", "__pycache__/a.pyc")
    }
    write_files(checkout, {FILE_A: edited(A, 5, 6), "python/sglang/empty.py": "", "python/sglang/x.so": "\0", **litter})
    index = (checkout / ".git/index").read_bytes()

    stack = adopted(ws, checkout)
    assert names(stack) == ["fix-the-1st-thing", "fix-the-1st-thing-2", "uncommitted"]
    assert (stack.patches[0].header.subject, stack.patches[0].header.check) == ("Fix: the 1st/thing", None)
    assert not any(b"my diary" in patch.data or b"x.so" in patch.data for patch in stack.patches)
    assert [each.elsewhere for each in described(checkout).commits] == [[], ["sgl-kernel"], []]
    assert (checkout / ".git/index").read_bytes() == index


def test_a_tracked_link_is_taken_as_what_it_leads_to(ws, checkout):
    write_files(checkout, {"shared/c.py": "c = 1\n"})
    (checkout / "python/sglang/shared").symlink_to("../../shared")
    commit(checkout, "Link", {FILE_A: edited(A, 1)})
    assert names(adopted(ws, checkout)) == ["link"]


def own_commit(checkout):
    commit(checkout, "Mine", {FILE_A: edited(A, 5)})


def nightly(checkout, subject="Upstream's"):
    commit(checkout, subject, {FILE_B: edited(B, 9)})
    return git(checkout, "rev-parse", "HEAD")[:9]


def remote(checkout, url):
    git(checkout, "remote", "add", "origin", url)
    git(checkout, "update-ref", "refs/remotes/origin/main", "HEAD")


def test_the_base_is_the_last_commit_that_upstream_has(ws, checkout):
    base = nightly(checkout)
    remote(checkout, "git@code.example:sgl-project/sglang.git")
    own_commit(checkout)
    assert described(checkout).base_version == f"0.5.13+g{base}"
    assert names(adopted(ws, checkout)) == ["mine"]


def test_commits_that_were_pushed_to_a_fork_are_still_the_owners(ws, checkout):
    own_commit(checkout)
    git(checkout, "tag", "v0.5.13-prod")
    remote(checkout, "git@code.example:me/sglang.git")
    assert (described(checkout).base_version, names(adopted(ws, checkout))) == ("0.5.13", ["mine"])


def test_a_tag_that_the_owner_made_is_no_release(ws, checkout):
    remote(checkout, "git@code.example:sgl-project/sglang.git")
    git(checkout, "config", "user.email", "test")
    own_commit(checkout)
    git(checkout, "tag", "v0.5.13.post9")
    assert (described(checkout).base_version, names(adopted(ws, checkout))) == ("0.5.13", ["mine"])


def test_through_a_mirror_upstreams_pull_requests_mark_the_base(ws, checkout, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setitem(kit.PLAIN_GIT, "GIT_COMMITTER_EMAIL", "noreply@github.com")
        nightly(checkout, "Faster (#21034)")
    commit(checkout, "Cherry-picked (#22001)", {FILE_A: edited(A, 5)})
    assert names(adopted(ws, checkout)) == ["cherry-picked-22001"]


def test_a_shallow_clone_with_no_tag_starts_where_its_history_does(ws, checkout, tmp_path):
    base = nightly(checkout)
    git(tmp_path, "clone", "--quiet", "--depth=1", f"file://{checkout}", "clone")
    own_commit(tmp_path / "clone")
    assert described(tmp_path / "clone").base_version == f"0.0.0+g{base}"
    assert names(adopted(ws, tmp_path / "clone")) == ["mine"]


def test_a_merge_of_a_newer_release_stands_for_the_commits_before_it(ws, checkout):
    nightly(checkout)
    git(checkout, "tag", "v0.5.14")
    git(checkout, "switch", "--quiet", "--create", "mine", "v0.5.13")
    own_commit(checkout)
    git(checkout, "merge", "--quiet", "--message", "Catch up", "v0.5.14")
    commit(checkout, "Later", {FILE_B: edited(B, 9, 30)})
    assert (described(checkout).base_version, names(adopted(ws, checkout))) == ("0.5.14", ["catch-up", "later"])


@pytest.mark.skipif(os.geteuid() != 0, reason="needs another user's files")
def test_another_users_checkout_is_read(checkout, tmp_path_factory):
    own_commit(checkout)
    for path in (checkout, *checkout.rglob("*")):
        os.chown(path, 65534, 65534)
    assert len(described(checkout).commits) == 1


def test_a_package_that_only_lies_within_a_repository_is_no_checkout(checkout):
    write_files(checkout, {"copy/sglang/__init__.py": ""})
    assert repository_of(str(checkout / "copy/sglang")) is None


def test_only_the_version_and_omitted_tests_may_differ_from_what_runs():
    built = {"sglang/a.py": "1", "sglang/_version.py": "1"}
    assert mismatches({**built, "sglang/_version.py": "2", "sglang/test/t.py": "1", "sglang/.keep": "1"}, built) == []
    assert mismatches({"sglang/b.so": "1"}, built) == ["sglang/a.py", "sglang/b.so"]


def test_a_release_has_a_change_under_later_patches_and_names_the_patch_that_it_lacks(ws):
    ws.put(first=kit.FIRST, far=kit.diff(edited(A, 10), edited(A, 10, 30)))
    stack, path, running = open_stack(ws.root, "s"), "sglang/srt/a.py", kit.sha256(edited(A, 10))
    assert Lineage(stack, stack.selection()).left_out(path, running) == []
    assert Lineage(stack, stack.selection(without=["first"])).left_out(path, running) == ["first"]
    assert Lineage(stack, stack.selection()).left_out(path, kit.sha256(edited(A, 11))) is None
