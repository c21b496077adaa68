"""Usage: python -m benchmarks [GROUP...]. Exits 1 if a target is missed. All but build and startup need root."""

import importlib
import sys

GROUPS = (
    "startup",
    "build",
    "audit",
    "scale",
    "simulated",
    "staging",
    "rollout",
    "latency",
    "trace",
    "verify",
    "detection",
)


def main(groups: list[str]) -> int:
    if unknown := [group for group in groups if group not in GROUPS]:
        sys.exit(f'there is no group "{unknown[0]}"; choose from {", ".join(GROUPS)}')
    missed = False
    for group in groups or GROUPS:
        for row in importlib.import_module(f"benchmarks.{group}").rows():
            print(row, flush=True)
            missed |= not row.holds
    return missed


sys.exit(main(sys.argv[1:]))
