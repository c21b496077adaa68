"""What the prompt for a chat request should be, and whether a worker builds it."""

from orchestrator.encoding.cases import Case, load_cases, load_request
from orchestrator.encoding.chat import REVISIONS, NoReference
from orchestrator.encoding.oracle import CaseResult, Oracle, Vectors
from orchestrator.encoding.plan import probe_plan
from orchestrator.encoding.recipe import render
from orchestrator.encoding.rules import RULES

__all__ = [
    "REVISIONS",
    "RULES",
    "Case",
    "CaseResult",
    "NoReference",
    "Oracle",
    "Vectors",
    "load_cases",
    "load_request",
    "probe_plan",
    "render",
]
