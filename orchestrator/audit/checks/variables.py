"""Variables that do not do what their author thinks, by the registry of the SGLang that is deployed."""

from collections.abc import Iterator
from functools import cache

from orchestrator.audit.finding import Finding
from orchestrator.errors import did_you_mean
from orchestrator.fleet.declared import OWN_ENV
from orchestrator.observe.observation import WorkerObservation
from orchestrator.observe.values import plain, quoted
from orchestrator.remote.sglang.registry import EnvRules, Override

# SGLang 1.0 dropped these without leaving a trace in its source.
_SUCCESSORS = {
    "SGLANG_ENABLE_THINKING": "SGLANG_DEFAULT_THINKING",
    "SGLANG_REASONING_EFFORT": "SGLANG_DSV4_REASONING_EFFORT",
    "SGLANG_SM120_TRITON_FLASHMLA": "SGLANG_SM120_FLASHMLA_BACKEND",
}
_NEGATIONS = {"DISABLE", "DISABLED", "NO", "SKIP"}
TRUE = ("true", "1", "yes", "y", "on")
_CHOICES = {"SGLANG_DSV4_REASONING_EFFORT": ("", "none", "minimal", "low", "medium", "high", "xhigh", "max")}


def check(observed: WorkerObservation) -> Iterator[Finding]:
    launch = observed.facts.launch
    if launch is None:
        return
    for name, value in sorted(launch.env.items()):
        if observed.worker.settings.ignores(name):
            continue
        # An image has variables for its own build, such as SGLANG_BUILD_COMMIT.
        if finding := judge(name, value, launch.rules, name in launch.expanded or observed.is_ambient(name)):
            yield finding
        for override in launch.rules.overrides:
            if override.name == name and _differs(value, override.value) and _applies(override, observed):
                message = (
                    f'{name} is {quoted(value)}, but the server sets it to "{override.value}" whatever it is given'
                )
                yield Finding("env.overridden", "warn", name, message, "remove it", override.value, plain(value))


def judge(name: str, value: str, rules: EnvRules, has_another_reader: bool = False) -> Finding | None:
    if name in rules.types:
        return _unparsable(name, value, rules)
    if name in rules.renamed:
        message = f"{name} is the old name of {rules.renamed[name]}, and a later SGLang will ignore it"
        return Finding(
            "env.renamed", "warn", name, message, f"use {rules.renamed[name]}{_caution(name, rules.renamed[name])}"
        )
    if name in rules.removed or (name in _SUCCESSORS and _SUCCESSORS[name] in rules.types):
        fix = rules.removed.get(name) or (f"use {_SUCCESSORS[name]}" if name in _SUCCESSORS else "remove it")
        return Finding("env.removed", "fail", name, f"{name} was removed from this SGLang", fix)
    if name in rules.read_directly or name in OWN_ENV:
        return None
    modern = "SGLANG_" + name.removeprefix("SGL_")
    if name.startswith("SGL_") and modern in rules.types:
        message = f"{name} is the old name of {modern}: SGLang 0.5 lets it win, and 1.0 refuses to start"
        return Finding("env.renamed", "warn", name, message, f"use {modern}")
    if has_another_reader:
        return None
    # Any other program's variable is none of our business, unless it is nearly one of SGLang's.
    ours = name.upper().startswith("SGL")
    if suggestion := _suggestion(name.upper(), (*rules.types, *rules.read_directly), 0.88 if ours else 0.93):
        caution = _caution(name.upper(), suggestion.split('"')[1])
        fix = f"use that{caution}" if caution else "correct the name"
        return Finding("env.typo", "fail", name, f"this SGLang never reads {name}; {suggestion}", fix)
    if ours:
        fix = "remove it; or, if another library reads it, add it to dsv4_env_ignore"
        return Finding("env.unknown", "warn", name, f"this SGLang never reads {name}", fix)
    return None


def _caution(old: str, new: str) -> str:
    """To carry the value over unchanged would then do harm."""
    old_words, new_words = (set(name.split("_")) for name in (old, new))
    if bool(old_words & _NEGATIONS) != bool(new_words & _NEGATIONS):
        return ", and turn the value round: its sense is the opposite"
    return ", in seconds and not in milliseconds" if "MS" in old_words - new_words else ""


@cache
def _suggestion(name: str, known: tuple[str, ...], cutoff: float) -> str | None:
    """Slow among SGLang's hundreds of names, and the same for every worker of a release."""
    return did_you_mean(name, [each for each in known if each[:3] == "SGL"], cutoff)


def _unparsable(name: str, value: str, rules: EnvRules) -> Finding | None:
    kind, accepted = rules.types[name], None
    if kind.startswith("EnvBool") and value.lower() not in rules.booleans:
        accepted = "one of " + ", ".join(rules.booleans)
    elif name in _CHOICES and value not in _CHOICES[name]:
        accepted = "an effort in lower case, such as high or max"
    elif kind.startswith(("EnvInt", "EnvFloat")):
        try:
            (int if kind.startswith("EnvInt") else float)(value)
        except ValueError:
            accepted = "an integer" if kind.startswith("EnvInt") else "a number"
    if accepted is None or plain(value) != value:
        return None
    message = f"{name} is {quoted(value)}, which SGLang cannot read, so it does not take effect"
    return Finding("env.unparsable", "fail", name, message, f"make it {accepted}", accepted, value)


def _differs(value: str, forced: str) -> bool:
    spellings = {"True": TRUE, "False": ("false", "0", "no", "n", "off")}
    return value.lower() not in spellings.get(forced, (forced.lower(),))


def _applies(override: Override, observed: WorkerObservation) -> bool:
    """Only where we can see that each of the source's conditions holds."""
    architectures = observed.facts.model.architectures if observed.facts.model else []
    on_sm120 = any(gpu.compute_cap.startswith("12.") for gpu in observed.facts.gpus or ())

    def holds(test: str) -> bool:
        if test in ("is_sm120_supported()", "get_platform().is_sm120"):
            return on_sm120
        is_plain = test.startswith(("model_arch in ", "model_arch == ")) and " and " not in test
        return is_plain and any(repr(name) in test for name in architectures)

    return all(map(holds, override.when))
