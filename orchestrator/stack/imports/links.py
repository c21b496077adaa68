"""Symlinks in patches. A wheel holds none, so each becomes copies of what it leads to."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from orchestrator.stack.applying.apply import apply_patch, apply_series, scratch_git
from orchestrator.stack.applying.differ import diff_files
from orchestrator.stack.applying.outcome import DoesNotApply
from orchestrator.stack.bases.base import Base
from orchestrator.stack.diffs.diff import FileDiff
from orchestrator.stack.layout import PACKAGE, installed_path, is_under
from orchestrator.stack.series.patchfile import Patch, parse_patch, render_patch
from orchestrator.stack.tree import File, Tree
from orchestrator.userfiles import shown


class _BadLink(Exception):
    pass


def with_links_as_copies(patches: Sequence[Patch], earlier: Sequence[Patch], base: Base) -> Iterator[Patch]:
    """A later one of `patches` that changes what a link leads to changes its copies too."""
    if not any(diff.is_link for patch in patches for diff in patch.diffs):
        yield from patches
        return
    tree, links = apply_series(earlier, base).tree, dict[str, str]()
    with scratch_git() as scratch:
        for patch in patches:
            plain, after = tuple(diff for diff in patch.diffs if not diff.is_link), Tree(tree)
            with suppress(DoesNotApply):  # the import reports that
                after.update(apply_patch(replace(patch, diffs=plain), tree, base, scratch).written)
            try:
                now = _links_after(patch, links, after)
            except _BadLink as error:
                yield replace(patch, diffs=(), fault=f"{shown(patch.path)}: {error}")
                continue
            if copies := _copies(links, now, after):
                text = render_patch(patch.preamble, (*plain, *diff_files(after, copies)))
                yield parse_patch(patch.name, patch.path, text, patch.enabled)
            else:
                yield parse_patch(patch.name, patch.path, patch.data, patch.enabled) if plain != patch.diffs else patch
            if patch.enabled:
                tree.update({**after.written, **copies})
                links = now


def _links_after(patch: Patch, before: dict[str, str], tree: Tree) -> dict[str, str]:
    links = dict(before)
    for diff in patch.diffs:
        if diff.is_link and diff.old and links.pop(diff.old, None) is None:
            raise _BadLink(f'it changes the symlink "{installed_path(diff.old)}", which no patch of this import made')
    for diff in patch.diffs:
        if diff.is_link and diff.new:
            links[diff.new] = _target(diff, tree, before)
    for new in links.keys() - before.keys():
        for _ in links:  # it may lead to another link
            links[new] = links.get(links[new], links[new])
        if not _below(tree, links[new]):
            name, target = installed_path(new), installed_path(links[new])
            raise _BadLink(f'the symlink "{name}" leads to "{target}", which does not exist at that point')
    for path in (path for diff in patch.diffs if not diff.is_link for path in diff.paths):
        if link := next((link for link in links if link in before and is_under(path, link)), None):
            raise _BadLink(f'it changes "{installed_path(path)}" through the symlink "{installed_path(link)}"')
    return links


def _target(diff: FileDiff, tree: Tree, known: dict[str, str]) -> str:
    text = "".join(line for hunk in diff.hunks for line in hunk.after).rstrip("\n")
    target, name = posixpath.normpath(posixpath.join(posixpath.dirname(diff.path), text)), installed_path(diff.path)
    if not (text and target.startswith(PACKAGE)) or is_under(diff.path, target):
        raise _BadLink(f'the symlink "{name}" leads out of the package, or to a folder that holds it')
    if diff.path not in known and _below(tree, diff.path):
        raise _BadLink(f'the symlink "{name}" has the name of something that exists')
    return target


def _copies(before: dict[str, str], now: dict[str, str], tree: Tree) -> dict[str, File | None]:
    wanted = Tree(tree)
    wanted.update({path: None for link in before if link not in now for path in _below(tree, link)})
    for link, target in now.items():
        wanted.update(dict.fromkeys(_below(wanted, link)))
        wanted.update({link + path.removeprefix(target): wanted.read(path) for path in _below(wanted, target)})
    return wanted.changes()


def _below(tree: Tree, top: str) -> list[str]:
    return sorted(path for path in tree.paths if is_under(path, top))
