"""`gpus()` reads what a real nvidia-smi prints. Both replies were captured on an H100 with driver 580.178.04."""

import shlex

import pytest

from orchestrator.remote.problems import Problem
from orchestrator.remote.process.gpus import Gpu, gpus

QUERY = "--query-gpu=name,compute_cap,driver_version --format=csv,noheader"
H100 = "NVIDIA H100 80GB HBM3, 9.0, 580.178.04\n"
# The reply to a query for a field that the driver does not know. It comes on stdout, with exit code 2.
UNKNOWN_FIELD = 'Field "no_such_field" is not a valid field to query.\n\n'


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(stdout, exit_code=0):
        program = tmp_path / "nvidia-smi"
        # Another query would get another reply, which has to be captured anew.
        lines = [f'[ "$*" = "{QUERY}" ] || exit 99', f"printf %s {shlex.quote(stdout)}", f"exit {exit_code}"]
        program.write_text("\n".join(["#!/bin/sh", *lines]))
        program.chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


@pytest.mark.parametrize("cards", [1, 8])
def test_each_line_is_a_gpu(nvidia_smi, cards):
    nvidia_smi(H100 * cards)
    assert gpus() == [Gpu("NVIDIA H100 80GB HBM3", "9.0", "580.178.04")] * cards


def test_a_refused_query_is_reported_in_the_words_of_nvidia_smi(nvidia_smi):
    nvidia_smi(UNKNOWN_FIELD, exit_code=2)
    with pytest.raises(Problem, match='nvidia-smi: Field "no_such_field" is not a valid field to query'):
        gpus()
