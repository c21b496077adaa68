"""Base wheels from whichever index pip is configured to use."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

from orchestrator.errors import BadInput, CannotTell
from orchestrator.paths import cache_dir
from orchestrator.stack.bases.platforms import Platform
from orchestrator.stack.locks import cached

_OTHER_WAYS = "check pip's index settings, or use a downloaded file: base: {wheel: PATH}"


def fetch_base(version: str, platform: Platform, anew: bool = False) -> Path:
    """SGLang's wheel, from the cache unless `anew`."""

    def sound(folder: Path) -> bool:
        return not anew and any(map(zipfile.is_zipfile, folder.glob("*.whl")))

    if not re.fullmatch(r"\d[\w.+!-]*", version):
        raise BadInput(f'"{version}" is not a version of SGLang')
    entry = cache_dir() / "bases" / version / str(platform)
    return next(cached(entry, lambda folder: _download(version, platform, folder), sound).glob("*.whl"))


def cached_wheels(version: str) -> list[Path]:
    return sorted((cache_dir() / "bases" / version).glob("*/done/*.whl"))


def _download(version: str, platform: Platform, folder: Path) -> None:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--no-input"]
    command += ["--disable-pip-version-check", "--implementation=cp", f"--python-version={platform.python}"]
    command += [f"--platform={tag}" for tag in platform.wheel_platforms()]
    command += [f"--dest={folder}", f"sglang=={version}"]
    try:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=3600)
    except subprocess.TimeoutExpired:
        raise CannotTell(f"pip did not finish downloading sglang=={version} in an hour", _OTHER_WAYS) from None
    if result.returncode == 0:
        return
    if offered := re.search(r"\(from versions: (\d.*)\)", result.stderr):
        newest = ", ".join(offered[1].split(", ")[-6:])
        raise BadInput(
            f"the index has no wheel of sglang=={version} for {platform}", f"for that platform, its newest are {newest}"
        )
    said = "\n".join(f"pip: {line[:300]}" for line in result.stderr.strip().splitlines()[-3:])
    raise CannotTell(f"could not download sglang=={version} for {platform}", f"{said}\n{_OTHER_WAYS}")
