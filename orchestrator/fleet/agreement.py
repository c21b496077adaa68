"""What workers must agree on, since a router may give one request to any of them.

The preflight compares what is declared, the audit compares what runs, and the plan and the gates compare the terms of
KV transfer before a change with those after it.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from orchestrator.fleet import declared
from orchestrator.fleet.model import Worker
from orchestrator.remote.facts import WorkerFacts
from orchestrator.remote.process.flags import Flag, parse_flags

# Places, devices and what only a leader's HTTP server reads.
_OF_A_NODE = re.compile(
    r"(^|_)(host|ip|port|addr|node_rank|gpu_id|numa|ib_device|bind|path|dir|folder|config|key|log|metrics|model_name"
    r"|parser)(_|$)",
    re.IGNORECASE,
)
LiveReader = Callable[[WorkerFacts], str | None]
Wire = Mapping[str, str]
"""The terms of KV transfer that are known, by their keys."""


@dataclass(frozen=True)
class Term:
    subject: str
    live: LiveReader | None = None
    """Reads it from a running worker. Without one, the audit's env check holds each worker to what is declared."""
    flag: str | None = None
    """The flag that declares it, as argparse stores it."""
    env_name: str | None = None
    """The environment variable that declares it, or a pattern for several."""
    on_wire: bool = False
    """Workers that differ in it cannot work on one request at all, and a decode worker may crash trying."""
    per_role: bool = False
    """Prefill and decode may differ in it, but a change of it is a change of the wire."""
    is_secret: bool = False

    @property
    def key(self) -> str:
        return self.flag or self.env_name or self.subject

    @property
    def as_declared(self) -> str:
        return f"--{self.flag.replace('_', '-')}" if self.flag else self.key


def _reported(*names: str) -> LiveReader:
    def read(facts: WorkerFacts) -> str | None:
        return " ".join(str(facts.effective.get(name)) for name in names) if facts.effective else None

    return read


def _model_file(name: str) -> LiveReader:
    def read(facts: WorkerFacts) -> str | None:
        return facts.model.digests[name][:12] if facts.model and facts.model.digests else None

    return read


def running_version(facts: WorkerFacts) -> str | None:
    """That of its base: without a checkout's own commits, or a local suffix such as a build's +dsv4ops."""
    if not facts.effective:
        return None
    return facts.base_version or str(facts.effective.get("version")).partition("+")[0]


def _sampling_defaults(facts: WorkerFacts) -> str | None:
    return json.dumps(facts.model.sampling, sort_keys=True) if facts.model else None


def _wire_flag(subject: str, flag: str) -> Term:
    return Term(subject, _reported(flag), flag, on_wire=True)


VERSION = Term("SGLang version", running_version, on_wire=True)
TERMS = (
    VERSION,
    _wire_flag("page size", "page_size"),
    _wire_flag("KV dtype", "kv_cache_dtype"),
    _wire_flag("transfer backend", "disaggregation_transfer_backend"),
    _wire_flag("attention backend", "dsv4_attn_backend"),
    Term("speculation", flag="speculative_algorithm", on_wire=True, per_role=True),
    Term("KV layout", env_name="SGLANG_DSV4_*KV_LAYOUT", on_wire=True),
    Term("online compression", env_name="SGLANG_OPT_USE_ONLINE_COMPRESS", on_wire=True),
    Term("API key", flag="api_key", on_wire=True, is_secret=True),
    Term("admin API key", flag="admin_api_key", is_secret=True),
    Term("model name", _reported("served_model_name"), "served_model_name"),
    Term("model config", _model_file("config.json")),
    Term("tokenizer", _model_file("tokenizer.json")),
    Term("checkpoint encoder", _model_file("encoding/encoding_dsv4.py")),
    Term("encoder choice", _reported("tool_call_parser", "reasoning_parser", "chat_template"), "tool_call_parser"),
    Term("default thinking", env_name="SGLANG_DEFAULT_THINKING"),
    Term("default effort", env_name="SGLANG_DSV4_REASONING_EFFORT"),
    Term("sampling defaults", _sampling_defaults),
)
WIRE_TERMS = {term.key: term for term in TERMS if term.on_wire}


def declared_terms(worker: Worker, dests: Mapping[str, str]) -> dict[Term, str]:
    """`dests` maps the release's flags, aliases included, to where argparse stores them."""
    flags = parse_flags(declared.arguments(worker), dests)
    values = {dest: " ".join(flag.values) for dest, flag in flags.items()}
    values |= {name.replace("-", "_"): key for name, key in declared.keys(worker).items()}
    shared = [term for term in TERMS if not term.per_role]
    by_flag = {term: values.get(term.flag, "unset") for term in shared if term.flag}
    return by_flag | {term: in_env(term, worker.settings.env) for term in shared if term.env_name}


def shared_by_nodes(flags: Mapping[str, Flag], env: Mapping[str, str]) -> dict[str, str]:
    """The flags, by where argparse stores them, and the variables that the nodes of one worker must agree on."""
    shared = {flag.name: " ".join(flag.values) or "on" for dest, flag in flags.items() if not _OF_A_NODE.search(dest)}
    own = (name for name in env if name.startswith("SGLANG_") and not _OF_A_NODE.search(name))
    return shared | {name: env[name] for name in own}


def in_env(term: Term, env: Mapping[str, str]) -> str:
    if "*" not in term.key:
        return env.get(term.key, "unset")
    return " ".join(f"{name}={env[name]}" for name in sorted(env) if fnmatchcase(name, term.key)) or "unset"


def live_terms(facts: WorkerFacts) -> dict[Term, str]:
    """Those that could be read."""
    values = {term: term.live(facts) for term in TERMS if term.live}
    return {term: value for term, value in values.items() if value}


def live_wire(group: Sequence[WorkerFacts]) -> dict[str, str]:
    """Each value has a word for each worker of the group."""
    terms = [live_terms(facts) for facts in group]
    known = {key: term for key, term in WIRE_TERMS.items() if all(term in each for each in terms)}
    return {key: " ".join(each[term] for each in terms) for key, term in known.items()}
