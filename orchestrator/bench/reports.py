"""A bench's result as a table, as JSON, and as one page that needs no script, font or network."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2

from orchestrator.bench.results import BenchResult, BenchRow
from orchestrator.probes.load import METRIC_NAMES, Metric

HEADINGS = ("context", "at once", "metric", "control", "candidate", "ratio", "interval", "")
LEGEND = "a ratio is the candidate's time over the control's, so above 1 is slower; the intervals hold together at 95%"
_UNITS = {"ttft": "s", "tpot": "s", "throughput": "tokens/s", "accept_length": "tokens"}


def figure(metric: Metric, value: float | None) -> str:
    if value is None:
        return "none"
    if _UNITS[metric] != "s":
        return f"{value:,.1f} tokens/s" if metric == "throughput" else f"{value:.2f}"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def cells(row: BenchRow) -> tuple[str, ...]:
    figures = (figure(row.metric, value) for value in (row.control, row.candidate))
    ratios = (f"{row.ratio:.2f}", f"{row.low:.2f} to {row.high:.2f}")
    return (str(row.context), str(row.concurrency), METRIC_NAMES[row.metric], *figures, *ratios, row.verdict)


def as_json(result: BenchResult) -> dict[str, Any]:
    return {
        **{
            name: getattr(result, name)
            for name in ("verdict", "control", "candidate", "differences", "method", "notes")
        },
        "outputs": result.outputs.model_dump(),
        "rows": [{**asdict(row), "unit": _UNITS[row.metric], "verdict": row.verdict} for row in result.rows],
    }


def as_html(result: BenchResult) -> str:
    widest = max(abs(math.log(end)) for row in result.rows for end in (row.low, row.high) if end)
    reach = next((step for step in (1.1, 1.25, 1.5, 2, 4) if widest < math.log(step)), 10)

    def across(ratio: float) -> float:
        """From 0 to 100, on a scale on which half and double are equally far from 1."""
        return round(50 + 50 * math.log(min(max(ratio, 1 / reach), reach)) / math.log(reach), 1)

    page = Path(__file__).with_name("page.html.j2").read_text()
    template: jinja2.Template = jinja2.Template(page, autoescape=True, trim_blocks=True)
    return template.render(result=result, cells=cells, figure=figure, across=across, reach=reach, legend=LEGEND)
