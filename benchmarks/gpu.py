"""Whether `verify` and the gate `parity` pass healthy servers on a GPU, idle and beside clients.

Usage: python -m benchmarks.gpu PYTHON MODEL. PYTHON has SGLang 0.5.13.post1 for CUDA, and MODEL is a folder with
SmolLM2-135M-Instruct. The servers share one GPU, and listen on loopback. Evidence goes to stderr.
"""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.kit import Row, scratch
from orchestrator.fleet.settings import Settings
from orchestrator.gates.builtin.parity import Decodings, Parity
from orchestrator.probes.channel import generate
from orchestrator.probes.reader import Reader
from orchestrator.probes.traits import Effort
from orchestrator.probes.url import UrlChannel, endpoint_at, look_at
from orchestrator.remote.sglang.pair import Answer, Request
from orchestrator.remote.waiting import wait_until

DEFAULTS = Settings.model_validate({})
HEALTHY = {
    "Triton attention": "--attention-backend triton",
    "FlashInfer attention": "--attention-backend flashinfer",
    "pages of 256, chunks of 2,048": "--attention-backend triton --page-size 256 --chunked-prefill-size 2048",
    "KV cache in fp8": "--attention-backend triton --kv-cache-dtype fp8_e4m3",
    "weights and activations in fp8": "--attention-backend triton --quantization fp8",
}
PASSES, CLIENTS = 3, 16
_FLAGS = "--dtype bfloat16 --max-total-tokens 65536 --max-running-requests 32 --disable-piecewise-cuda-graph"


@dataclass(frozen=True)
class Runtime:
    python: str
    model: str
    folder: Path

    @contextmanager
    def serving(self, flags: str) -> Iterator[str]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        url, log = f"http://127.0.0.1:{port}", self.folder / f"{port}.log"
        command = [self.python, "-m", "sglang.launch_server", "--model-path", self.model, "--port", str(port)]
        with log.open("w") as output:
            server = subprocess.Popen(
                [*command, *_FLAGS.split(), *flags.split()],
                env={**os.environ, "SGLANG_HOST_IP": "127.0.0.1"},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            is_over = wait_until(lambda: server.poll() is not None or endpoint_at(url, None).get("/health").ok, 600)
            if not is_over or server.poll() is not None:
                raise RuntimeError(f"SGLang did not start with {flags}:\n{log.read_text()[-3000:]}")
            yield url
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


@dataclass(frozen=True)
class _Folding(UrlChannel):
    """Does for the gate's fixed ids what the worker's host does in a rollout."""

    vocabulary: int = 0
    is_shared = True

    def ask(self, requests: Sequence[Request], at_once: int = 1, timeout: float = 300) -> list[Answer]:
        def folded(request: Request) -> Request:
            ids = [each % self.vocabulary for each in request.body["input_ids"]]
            return replace(request, body={**request.body, "input_ids": ids})

        return super().ask([folded(each) if each.has_arbitrary_ids else each for each in requests], at_once, timeout)


def measure(runtime: Runtime, url: str, baseline: Decodings | None) -> Decodings:
    """One pass of the gate `parity`, as on a server with no router."""
    channel, traits, _ = look_at(endpoint_at(url, None), None)
    vocabulary = json.loads(Path(runtime.model, "config.json").read_text())["vocab_size"]
    channel = _Folding(channel.endpoint, vocabulary=vocabulary)
    effort = Effort(DEFAULTS.parity_max_tokens, DEFAULTS.parity_floor, burst_seconds=60, burst_checks=24)
    reader = Reader(channel, traits, effort)
    candidate = SimpleNamespace(reader=reader, channel=channel, measured=SimpleNamespace(limit=reader.limit))
    return Parity().measure(candidate, baseline) if baseline else Parity().measure_baseline(candidate)


@contextmanager
def clients(url: str, count: int) -> Iterator[None]:
    channel, stop = UrlChannel(endpoint_at(url, None)), threading.Event()

    def ask(seed: int) -> None:
        chance = random.Random(seed)
        while not stop.is_set():
            ids = chance.choices(range(1000, 40_000), k=chance.randint(16, 1500))
            channel.require([generate(ids, chance.randint(8, 200))])

    with ThreadPoolExecutor(max(count, 1)) as pool:
        asking = [pool.submit(ask, seed) for seed in range(count)]
        try:
            yield
        finally:
            stop.set()
    for each in asking:
        each.result()


def verify(url: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "orchestrator", "verify", "--url", url, "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


def healthy(runtime: Runtime, name: str) -> list[Row]:
    """The baseline is from an earlier start of the same server."""
    verdicts: dict[str, Counter[str]] = {}
    with runtime.serving(HEALTHY[name]) as url:
        baseline = measure(runtime, url, None)
    with runtime.serving(HEALTHY[name]) as url:
        for count in (0, CLIENTS) * PASSES:
            with clients(url, count):
                gate = Parity().judge(measure(runtime, url, baseline), baseline, DEFAULTS)
                report = verify(url)
            verdicts.setdefault("the gate", Counter())[gate.verdict] += 1
            verdicts.setdefault("verify", Counter())[report["verdict"]] += 1
            told = [
                f"gate {gate.verdict}: {gate.evidence}",
                *("{name} {verdict}: {evidence}".format(**each) for each in report["probes"]),
            ]
            print(f"{name}, {count} clients:", *told, sep="\n", file=sys.stderr, flush=True)
            if not endpoint_at(url, None).get("/health", timeout=60).ok:
                break
    return [
        Row(name, what, ", ".join(f"{n} {verdict}" for verdict, n in seen.items()), "", "pass", set(seen) == {"pass"})
        for what, seen in verdicts.items()
    ]


def main(python: str, model: str) -> int:
    with scratch() as folder, ProcessPoolExecutor(len(HEALTHY)) as pool:
        rows = list(chain.from_iterable(pool.map(partial(healthy, Runtime(python, model, folder)), HEALTHY)))
    print(*rows, sep="\n")
    return not all(row.holds for row in rows)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
