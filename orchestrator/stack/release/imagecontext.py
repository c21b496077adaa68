"""A release as a build context: its base image, and one layer with what the patches change."""

import json
import re
import shutil
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.remote.releases import code, staging
from orchestrator.stack.bases.wheelbase import open_wheel
from orchestrator.stack.release.built import Release
from orchestrator.userfiles import shown

_MARK = "# Written by `dsv4ops build --image`."
_LAYER = "layer"


def write_context(release: Release, folder: Path) -> Path:
    """Returns the Dockerfile."""
    if release.image is None:
        hint = "move the stack to one: dsv4ops patch rebase image:NAME"
        raise BadInput("--image needs a stack whose base is an image", hint)
    dockerfile = folder / "Dockerfile"
    is_ours = dockerfile.is_file() and dockerfile.read_bytes().startswith(_MARK.encode())
    if folder.exists() and not is_ours and not (folder.is_dir() and not any(folder.iterdir())):
        raise BadInput(f"--image: {shown(folder)} holds something else", "name a new or an empty folder")

    top = Path(release.image.package).parent
    files = release.files()
    deleted = [str(top / path) for path in sorted(open_wheel(release.base_wheel).hashes().keys() - files.keys())]
    text = _dockerfile(release, release.image.pin, deleted)
    tree = release.tree()
    copies = {top / path: tree / path for path, file in files.items() if file["patches"]}
    copies[Path(code.BUILT_IN, staging.MANIFEST)] = tree / staging.MANIFEST

    folder.mkdir(parents=True, exist_ok=True)
    dockerfile.write_text(text, encoding="utf-8")
    shutil.rmtree(folder / _LAYER, ignore_errors=True)
    for path, source in copies.items():
        copy = folder / _LAYER / path.relative_to("/")
        staging.make_folders(str(copy.parent))
        shutil.copy(source, copy)
    return dockerfile


def _dockerfile(release: Release, base: str, deleted: list[str]) -> str:
    lines = [_MARK, f"# Release {release.id}: {', '.join(patch.name for patch in release.patches) or 'no patch'}"]
    lines += [f"FROM {base}", f"COPY {_LAYER}/ /"]
    if deleted:
        lines.append(f"RUN {json.dumps(['rm', '--', *deleted])}")
    for name, value in {**release.env, code.RELEASE_VARIABLE: release.id}.items():
        lines.append(f"ENV {name}={_quoted(value)}")
    return "\n".join([*lines, f"LABEL dsv4ops.release={release.id}", ""])


def _quoted(value: str) -> str:
    return '"' + re.sub(r'["$\\]', r"\\\g<0>", value) + '"'
