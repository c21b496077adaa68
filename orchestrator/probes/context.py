"""The probe `context`: does every part of a long prompt still reach the model, in each phase?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from pydantic import BaseModel

from orchestrator.probes import planting
from orchestrator.probes.gaps import is_too_noisy, tolerance
from orchestrator.probes.planting import PAGE, RUN, CopyingSkill, RunReading
from orchestrator.probes.probe import Figure, Probe, ProbeOutcome, basis
from orchestrator.probes.reader import Reader
from orchestrator.wording import count, some

_RUNGS = tuple(512 * 4**power for power in range(6))
_PREFILL, _CACHE, _DECODE = "in prefill", "on a hit of the prefix cache", "in decode"
_WEAKER = "in prefill, against the baseline"
# Where a fault takes one part of the context, the runs in the other parts shift a little too.
_SHARE_OF_THE_WORST = 1 / 3


class PlantedText(BaseModel):
    length: int
    """Of the whole prompt."""
    size: int
    """Of the text, which the questions follow."""
    runs: list[RunReading]
    second_tries: list[RunReading] = []
    """Other ids, in the places where the first seemed lost: a model fails on some runs wherever they stand."""

    @property
    def pages(self) -> tuple[int, int]:
        """How many have a run, and how many there are."""
        return len({(run.start + RUN // 2) // PAGE for run in self.runs}), -(-self.size // PAGE)


class ContextReadings(BaseModel):
    skill: CopyingSkill
    weights: str
    must_copy: bool
    has_transfer: bool
    by_tokens: bool
    noise: float = 0
    texts: list[PlantedText] = []


@dataclass(frozen=True)
class _Loss(Figure):
    phase: str
    start: int


class Context(Probe[ContextReadings]):
    name = "context"
    readings = ContextReadings

    def measure(self, reader: Reader) -> ContextReadings:
        found = begin(reader)
        for index, length in enumerate(lengths(reader.limit, reader.traits.chunk) if found.skill.can_copy else ()):
            size, starts = planting.places(length, reader.effort.most_runs, reader.traits.chunk, True)
            read_text(found, reader, reader.material.text(size), starts, length, rank=index)
        return found

    def judge(self, now: ContextReadings, baseline: ContextReadings | None, floor: float) -> ProbeOutcome:
        baseline = baseline if baseline and baseline.weights == now.weights else None
        if not now.skill.can_copy:
            return _unable(now, baseline)
        figures: list[Figure] = []
        lines: list[str] = []
        for text in now.texts:
            losses = [*_confirmed_losses(now, text, floor), *_weakenings(now, text, baseline, floor)]
            figures += losses
            lines += _told(now, text, losses)
        how = basis(_floor(floor), now.noise, now.by_tokens)
        if lines:
            return ProbeOutcome("fail", "\n".join([*lines, how]), figures)
        if is_too_noisy(_floor(floor), now.noise):
            return ProbeOutcome("inconclusive", f"it disagrees with itself too much: {how}", figures)
        if not any(text.runs for text in now.texts):
            return ProbeOutcome("not-applicable", "the prompts are too short to plant a run in")
        return ProbeOutcome("pass", f"{_coverage(now)}; {how}", figures)


def lengths(limit: int, chunk: int) -> list[int]:
    rungs = [length for length in _RUNGS if length < limit * 0.75]
    # Just past one chunk, the second chunk is short, and all that it needs lies in the first.
    past_a_chunk = [chunk + PAGE] if 0 < chunk + PAGE < limit * 0.75 and chunk > _RUNGS[0] else []
    return sorted({*rungs, *past_a_chunk, limit})


def begin(reader: Reader) -> ContextReadings:
    skill, traits = planting.copying_skill(reader), reader.traits
    return ContextReadings(
        skill=skill,
        weights=traits.weights,
        must_copy=traits.is_known_to_copy,
        has_transfer=traits.has_transfer,
        by_tokens=reader.by_tokens,
        noise=reader.noise if skill.can_copy else 0,
    )


def read_text(
    found: ContextReadings, reader: Reader, ids: Sequence[int], starts: Sequence[int], length: int, rank: int
) -> None:
    """Adds it to `found`."""
    if not starts:
        return
    text = PlantedText(length=length, size=len(ids), runs=planting.read_runs(reader, ids, starts, length, rank))
    losses = (loss for run in text.runs for loss in _losses(found, text, run, reader.effort.floor))
    if any(loss.is_over for loss in losses):
        # All are planted and asked again, since a fault may depend on the prompt's length.
        text.second_tries = planting.read_runs(reader, ids, starts, length + 1, rank)
    found.texts.append(text)


def _floor(floor: float) -> float:
    """A run gives only a few tokens to average over."""
    return 2 * floor


def _losses(now: ContextReadings, text: PlantedText, run: RunReading, floor: float) -> Iterator[_Loss]:
    allowed, skill = tolerance(_floor(floor), now.noise), now.skill
    sizes = {
        _PREFILL: (skill.near - run.recall, (skill.near - skill.unseen) / 2),
        _CACHE: (run.cache_gap, allowed),
        _DECODE: (run.decode_gap, allowed),
    }
    for phase, (size, limit) in sizes.items():
        if size is not None:
            yield _Loss(f"{text.length} {run.start} {phase}", size, limit, phase, run.start)


def _confirmed_losses(now: ContextReadings, text: PlantedText, floor: float) -> Iterator[_Loss]:
    """Of two tries, the better counts."""
    again = {loss.subject: loss for run in text.second_tries for loss in _losses(now, text, run, floor)}
    for run in text.runs:
        for loss in _losses(now, text, run, floor):
            yield min(loss, again.get(loss.subject, loss), key=lambda each: each.size)


def _weakenings(
    now: ContextReadings, text: PlantedText, baseline: ContextReadings | None, floor: float
) -> Iterator[_Loss]:
    """What prefill and decode lose alike, and only in part, shows against nothing but the same runs on another day."""
    if baseline is None or now.by_tokens or baseline.by_tokens:
        return
    same = (each for each in baseline.texts if (each.length, each.size) == (text.length, text.size))
    earlier = next((each.runs for each in same), [])
    if [run.start for run in earlier] != [run.start for run in text.runs]:
        return
    allowed = tolerance(_floor(floor), max(now.noise, baseline.noise))
    for run, before in zip(text.runs, earlier, strict=True):
        yield _Loss(f"{text.length} {run.start} {_WEAKER}", before.recall - run.recall, allowed, _WEAKER, run.start)


def _told(now: ContextReadings, text: PlantedText, losses: Sequence[_Loss]) -> Iterator[str]:
    faults = [loss for loss in losses if loss.is_over]
    for phase in dict.fromkeys(fault.phase for fault in faults):
        if phase == _WEAKER and any(fault.phase == _PREFILL for fault in faults):
            continue
        worst = max(fault.size for fault in faults if fault.phase == phase)
        lost = {each.start for each in faults if each.phase == phase and each.size >= worst * _SHARE_OF_THE_WORST}
        judged = sorted(loss.start for loss in losses if loss.phase == phase)
        where = f"{phase} or in the KV transfer" if phase == _DECODE and now.has_transfer else phase
        size = f"{len(lost)} of {count(len(judged), 'run')}" + ("" if now.by_tokens else f", by up to {worst:.1f} nats")
        yield f"at {text.length} tokens, positions {some(_ranges(judged, lost, text.size))} are lost {where}: {size}"


def _ranges(starts: Sequence[int], lost: set[int], size: int) -> list[str]:
    """A run stands for the positions that are nearer to it than to any other."""
    edges = [0, *((one + other + RUN) // 2 for one, other in pairwise(starts)), size]
    stretches = (list(same) for is_lost, same in groupby(range(len(starts)), lambda n: starts[n] in lost) if is_lost)
    return [f"{edges[indexes[0]]}-{edges[indexes[-1] + 1] - 1}" for indexes in stretches]


def _coverage(now: ContextReadings) -> str:
    runs = [run for text in now.texts for run in text.runs]
    decoded = sum(run.decode_gap is not None for run in runs)
    longest = max(now.texts, key=lambda text: text.length)
    covered, pages = longest.pages
    share = "each page" if covered >= pages - 1 else f"{covered} of its {pages} pages ({covered / pages:.0%})"
    prompts = f"{count(len(now.texts), 'prompt')} of up to {longest.length} tokens"
    found = f"prefill finds all {len(runs)} runs in {prompts}, and decode agrees on the {decoded} that it was asked"
    return f"{found}; the longest prompt has a run in {share}"


def _unable(now: ContextReadings, baseline: ContextReadings | None) -> ProbeOutcome:
    why = "the model cannot copy a run that it has just read"
    if not now.by_tokens:
        why += f" (logprob {now.skill.near:.1f}, and {now.skill.unseen:.1f} for a run that it has not)"
    if baseline and baseline.skill.can_copy:
        return ProbeOutcome("fail", f"{why}, and the baseline could")
    if now.must_copy:
        return ProbeOutcome("fail", f"{why}, as any DeepSeek model should", [Figure("copying", -now.skill.near, 0)])
    return ProbeOutcome("not-applicable", why)
