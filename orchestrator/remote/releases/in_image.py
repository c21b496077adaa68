"""The SGLang that a container runs, against the one in its image."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import io
import os
import posixpath
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.remote.containers.container import Container
from orchestrator.remote.containers.engine import Engine
from orchestrator.remote.containers.image import Image
from orchestrator.remote.problems import Problem
from orchestrator.remote.process.server import Server
from orchestrator.remote.releases import code, export
from orchestrator.remote.releases.checkout import dumps_among, is_litter, package_files, repository_of
from orchestrator.remote.releases.code import Code, Difference, Location
from orchestrator.remote.releases.export import VERSION_FILE, SourceTree
from orchestrator.remote.releases.staging import file_sha256


@dataclass
class ImageSglang:
    """The SGLang in an image."""

    pin: str
    version: str
    package: str
    archive: str
    """A zip file, in base64."""


def image_of(container: Container) -> Image:
    image = Image.named(container.engine, container.image_id)
    if image is None:
        raise Problem(f"the image of the container {container.name} was removed")
    return image


def read_image(engine: str, reference: str) -> ImageSglang | None:
    """None if this host does not have it."""
    image = Image.named(Engine(engine), reference)
    if image is None:
        return None
    with image.opened() as files:
        package, packed = files.package(), io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, data, executable in files.below(package):
                if not is_litter(name):
                    export.add_file(archive, f"sglang/{name}", data, executable)
        version = files.version(package)
    return ImageSglang(image.pin(reference), version, package, base64.b64encode(packed.getvalue()).decode())


def image_version(container: Container) -> str:
    with image_of(container).opened() as files:
        return files.version(files.package())


def _image_digests(container: Container) -> dict[str, str]:
    with image_of(container).opened() as files:
        return {name: digest for name, digest in files.digests(files.package()).items() if not is_litter(name)}


def verify(server: Server, container: Container, location: Location) -> Code:
    """For a container that no rollout made."""
    if code.RELEASE_VARIABLE in server.env:
        found = server.call(_against_its_manifest, location.package, server.started)
    else:
        found = server.call(_against, location.package, _image_digests(container), server.started)
    written = set(container.written()) if found.differences else set()
    for difference in found.differences:
        difference.origin = origin(
            container, posixpath.join(posixpath.dirname(found.expected_package), difference.path), written
        )
    return found


def origin(container: Container, path: str, written: set[str]) -> str:
    """How a file came to be other than the image's. Empty if the container did not change it."""
    if container.mount_holding(path):
        return f"mounted from {container.on_host(path)}"
    return "copied in, or written by a script at its start" if path in written else ""


def _against_its_manifest(package: str, started: float) -> Code:
    manifest = code.read_manifest(Path(code.BUILT_IN))
    listed = {name: entry for name, entry in manifest["files"].items() if name.startswith("sglang/")}
    found = _against(package, {name: entry["sha256"] for name, entry in listed.items()}, started)
    found.manifest_intact, found.in_image = code.is_intact(manifest), []
    for difference in found.differences:
        difference.patches = listed.get(difference.path, {}).get("patches", [])
    return found


def _against(package: str, expected: Mapping[str, str], started: float) -> Code:
    on_disk = package_files(package)
    running = {name: file_sha256(path) for name, path in on_disk.items()}
    differing = _differing(running, expected)
    kinds = {
        name: "missing" if name not in running else "modified" if name in expected else "extra" for name in differing
    }
    return Code(
        expected_package=os.path.realpath(package),
        manifest_intact=True,
        differences=[Difference(name, kind) for name, kind in kinds.items()],
        newer_than_process=[name for name, path in on_disk.items() if path.stat().st_ctime > started + 1],
        own_files={name: running.get(name) for name in differing if not dumps_among([name], expected)},
        in_image=sorted(_changed_in_its_clone(package) - set(differing)),
    )


def _differing(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return [name for name in sorted({*one, *other} - {VERSION_FILE}) if one.get(name) != other.get(name)]


def _changed_in_its_clone(package: str) -> set[str]:
    with contextlib.suppress(Problem):  # an image need not have git
        if repository := repository_of(package):
            return {*repository.uncommitted, *(path for each in repository.describe().commits for path in each.files)}
    return set()


def source_tree(server: Server, container: Container, location: Location) -> SourceTree:
    return server.call(_on_top_of, location, _image_digests(container))


def _on_top_of(location: Location, base: dict[str, str]) -> SourceTree:
    on_disk = package_files(location.package)
    dumps = dumps_among(on_disk, base)
    on_disk = {name: path for name, path in on_disk.items() if name not in dumps}
    running = {name: file_sha256(path) for name, path in on_disk.items()}
    commits, state = _commits_since(location, base)
    revisions = [*commits, export.edits(on_disk, _differing(running, state))]
    return SourceTree(running, base, [revision for revision in revisions if revision.files], dumps)


def _commits_since(location: Location, base: dict[str, str]) -> tuple[list[export.Revision], dict[str, str]]:
    """Those made in the image's clone, or in a checkout that is mounted over it; and the files after them."""
    commits: list[export.Revision] = []
    state = dict(base)
    with contextlib.suppress(Problem):
        if repository := repository_of(location.package):
            history = list(export.commits(repository))
            while history and _is_new(history[-1], base):
                commits.insert(0, history.pop())
    for name, file in (change for commit in commits for change in commit.files.items()):
        state.pop(name, None)
        state.update({name: hashlib.sha256(file.contents).hexdigest()} if file else {})
    return commits, state


def _is_new(commit: export.Revision, base: Mapping[str, str]) -> bool:
    """The image has every file as the last commit before its build left it."""
    after = {name: file and hashlib.sha256(file.contents).hexdigest() for name, file in commit.files.items()}
    return not after or any(base.get(name) != digest for name, digest in after.items())
