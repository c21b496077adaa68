"""Build what the tests of SGLang need, ahead of the first that does."""

import sys

from orchestrator.lab.runtime import STACKS, ensure_router, ensure_runtime

if __name__ == "__main__" and sys.platform == "linux":
    for version in STACKS:
        ensure_runtime(version, print)
    ensure_router(print)
