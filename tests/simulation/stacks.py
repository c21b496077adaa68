"""Real stacks and real builds, on the stand-in's source. A simulated worker behaves as its patches are named."""

import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from orchestrator.bisect.scope import make_scope
from orchestrator.bisect.trials.releases import TrialReleases
from orchestrator.rollout.survey import ReleaseSource
from orchestrator.stack import build_release, open_stack
from tests.stack.kit import diff, write_files
from tests.standin.build import SOURCE, write_wheel

BASE, NEXT_BASE = "0.5.13.post1", "1.0.1"
CAUGHT_BY = {
    "fails-its-check": "check",
    "crashes-at-start": "start",
    "never-healthy": "start",
    "shadowed": "identity",
    "logs-prompts": "logging",
    "cannot-decode": "generation",
    "misencodes": "encoding",
    "misreads": "reply",
    "forgetful": "parity",
    "drops-history": "recall",
    "slow": "latency",
    "new-layout": "mixed-pairs",
    "fails-users": "soak",
    "crashes-on-traffic": "soak",
}
"""Each faulty patch, with the gate that must reject it. A patch of any other name is harmless."""
_CHECKS = {"checked": "true", "fails-its-check": "false"}


class Stacks:
    def __init__(self, folder):
        self.folder = folder
        self.source = cache(self._source)
        self.trial_releases = cache(self._trial_releases)

    def _stack(self, patches, base):
        sources = {str(path.relative_to(SOURCE)): path.read_bytes() for path in sorted(SOURCE.glob("sglang/**/*.py"))}
        workspace = Path(tempfile.mkdtemp(dir=self.folder))
        files = {"stack.yaml": f"base: {{wheel: {write_wheel(workspace, 'sglang', base, sources)}}}\n"}
        files["series"] = "".join(f"{name}.patch\n" for name in patches)
        for name in patches:
            header = f"Subject: {name}\n" + (f"Check: {_CHECKS[name]}\n" if name in _CHECKS else "")
            files[f"{name}.patch"] = f"{header}\n" + diff("", "x = 1\n", f"python/sglang/{name.replace('-', '_')}.py")
        write_files(workspace / "patches/simulated", files)
        return open_stack(workspace, "simulated")

    def _source(self, patches, base=BASE):
        release = build_release(self._stack(patches, base))
        return ReleaseSource("simulated", base, lambda platform, gpus: release)

    def _trial_releases(self, patches):
        stack = self._stack(patches, BASE)
        return _BuiltOnce(stack, make_scope(stack, None), print)


class _BuiltOnce(TrialReleases):
    def build(self, chosen, platform=None, gpus=()):
        built = self.__dict__.setdefault("_built", {})
        if chosen not in built:
            built[chosen] = super().build(chosen)
        return built[chosen]


@contextmanager
def opened():
    """With a cache and a state of their own."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", f"{folder}/cache")
        patch.setenv("XDG_STATE_HOME", f"{folder}/state")
        yield Stacks(Path(folder))
