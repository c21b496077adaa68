"""A host's GPUs, as nvidia-smi tells them."""

from __future__ import annotations

import shutil
import subprocess
from dataclasses import dataclass

from orchestrator.remote.problems import Problem


@dataclass
class Gpu:
    name: str
    compute_cap: str
    driver: str


def gpus() -> list[Gpu]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        result = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30)
    except subprocess.TimeoutExpired:
        raise Problem("nvidia-smi did not answer in 30 s") from None
    rows = [[cell.strip() for cell in line.rsplit(",", 2)] for line in result.stdout.splitlines() if line.strip()]
    if result.returncode or any(len(row) != 3 for row in rows):
        raise Problem(f"nvidia-smi: {' '.join((result.stderr or result.stdout).split())[:200]}")
    return [Gpu(*row) for row in rows]
