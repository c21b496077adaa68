"""Starts encoding_driver.py on a set of patches, and audits what it serves."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import openai

from orchestrator.encoding import CaseResult, Oracle, load_cases, probe_plan
from orchestrator.encoding.replies import ReplyResult, judge_replies, reply_plan
from orchestrator.lab.runtime import STACKS, LabRuntime, ensure_runtime
from orchestrator.remote.sglang import checkpoint, prompts
from orchestrator.remote.web import Endpoint
from orchestrator.stack import open_stack
from tests.patches.replies import Reply, reply_of

ROOT = Path(__file__).parents[2]
OLD, NEW = "0.5.13.post1", "1.0.1"
V3_2 = {"tool_call_parser": "deepseekv32", "reasoning_parser": "deepseek-v3"}
_OVERLAID = ("srt/entrypoints/openai", "srt/entrypoints/anthropic", "srt/parser", "srt/function_call")


def enabled(version: str) -> list[str]:
    """But for the one that is about compiling kernels, which no prompt or reply shows."""
    patches = open_stack(ROOT, STACKS[version]).patches
    return [patch.name for patch in patches if patch.enabled and patch.name != "jit-sources"]


@dataclass(frozen=True)
class Worker:
    endpoint: Endpoint
    model: Path
    sglang: Path
    patches: list[str]

    def answers(self, cases) -> dict:
        plan = probe_plan(cases)
        observed = prompts.collect(self.endpoint, "any", plan)
        observed["answers"] |= self.rehearse(plan["exchanges"])
        return observed

    def oracle(self, cases, folder: Path | None = None) -> Oracle:
        found = checkpoint.inspect(str(folder or self.model), sys.executable, None, probe_plan(cases))
        return Oracle((self.model / "tokenizer.json").resolve(), found)

    def audit(self, cases=None, checkpoint_folder: Path | None = None) -> dict[str, CaseResult]:
        cases = cases or load_cases()
        results = self.oracle(cases, checkpoint_folder).judge(cases, self.answers(cases), self.patches)
        return {result.case: result for result in results}

    def rehearse(self, exchanges) -> dict:
        return self.endpoint.post("/rehearse", exchanges, 300).body

    def replies(self, revision="preview") -> dict[str, ReplyResult]:
        outcomes = self.rehearse(reply_plan()["v4.1" if revision == "v4.1" else "v4"])
        return {result.script: result for result in judge_replies(outcomes, revision, True, True)}

    def chat(self, **request) -> dict:
        reply = self.endpoint.post("/v1/chat/completions", {"model": "any", **request})
        assert reply.ok, reply.problem
        return reply.body

    def ids(self, **request) -> list[int]:
        return self.chat(**request, return_prompt_token_ids=True)["choices"][0]["prompt_token_ids"]

    @cached_property
    def openai(self) -> openai.OpenAI:
        return openai.OpenAI(base_url=f"{self.endpoint.url}/v1", api_key="none", max_retries=0)

    def last_prompt(self) -> list[int]:
        return self.endpoint.get("/").body

    def reply(self, stream: bool, **request) -> Reply:
        body = self.openai.chat.completions.create(model="any", messages=[], stream=stream, extra_body=request)
        choices = [choice.model_dump() for chunk in (body if stream else [body]) for choice in chunk.choices]
        return reply_of(choices)

    def split(self, stream: bool, script: str, **request) -> tuple[str, str]:
        reply = self.reply(stream, script={"text": script}, **request)
        return reply.reasoning, reply.content


@dataclass(frozen=True)
class Bench:
    runtime: LabRuntime
    process: subprocess.Popen
    scratch: Path
    _audits: dict[str, dict[str, CaseResult]] = field(default_factory=dict)

    def patch(self, name: str) -> Path:
        return ROOT / "patches" / STACKS[self.runtime.version] / f"{name}.patch"

    def start(
        self, patches: Iterable[str | Path] = (), env=None, model: Path | None = None, args=None, **job
    ) -> Worker:
        """Ends the worker that was started before."""
        model = model or self.runtime.model
        files = [patch if isinstance(patch, Path) else self.patch(patch) for patch in patches]
        job |= {"overlay": files and self._overlay(files), "env": env or {}, "model": str(model), "args": args or {}}
        print(json.dumps(job), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, (self.scratch / "log").read_text()[-3000:]
        news = json.loads(line)
        assert "url" in news, news["error"]
        return Worker(Endpoint(news["url"]), model, Path(news["sglang"]), [file.stem for file in files])

    def audit(self, patches: Iterable[str | Path] = (), **setting) -> dict[str, CaseResult]:
        """Of the shipped cases. Many tests compare with the same worker, which is audited once."""
        patches = list(patches)
        key = repr((patches, setting))
        if key not in self._audits:
            self._audits[key] = self.start(patches, **setting).audit()
        return self._audits[key]

    def _overlay(self, patches: list[Path]) -> str:
        root = Path(tempfile.mkdtemp(dir=self.scratch))
        for folder in _OVERLAID:
            shutil.copytree(self.runtime.package / folder, root / "python/sglang" / folder)
        subprocess.run(["git", "init", "-q"], cwd=root, check=True)
        for patch in patches:
            subprocess.run(["git", "apply", patch], cwd=root, check=True)
        return str(root / "python")


@contextmanager
def open_bench(version: str, release: Path | None = None) -> Iterator[Bench]:
    """With `release`, a folder that holds sglang/, that is the SGLang under test."""
    runtime = ensure_runtime(version)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SGLANG_", "PYTHON"))}
    env |= {"SGLANG_USE_CPU_ENGINE": "1", "HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false"}
    if release:
        env["PYTHONPATH"] = str(release)
    command = [runtime.python, "-B", Path(__file__).with_name("encoding_driver.py"), runtime.model]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Path(scratch, "log").open("w") as log,
        subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):
        yield Bench(runtime, process, Path(scratch))
