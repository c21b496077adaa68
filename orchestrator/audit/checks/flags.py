"""Flags: declared, on disk, on the live command line, and as the server resolved them."""

import json
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from orchestrator.audit.finding import CheckOutcome, Finding, Unchecked, gap, kind_of_drift
from orchestrator.fleet import declared
from orchestrator.fleet.settings import as_text
from orchestrator.observe.observation import WorkerObservation
from orchestrator.observe.values import plain, quoted
from orchestrator.remote.masking import MASKED, masked_values, stands_for
from orchestrator.remote.process.flags import Flag, parse_flags, values_of, values_text
from orchestrator.remote.sglang.launch import Launch

# The server fills in most undeclared fields itself, but never these, which change what a client gets.
_NEVER_SELF_SET = (
    *("preferred_sampling_params", "sampling_defaults", "chat_template", "default_chat_template_kwargs"),
    *("allow_auto_truncate", "log_requests", "export_metrics_to_file", "crash_dump_folder"),
)


def expected_flags(observed: WorkerObservation, launch: Launch) -> dict[str, Flag]:
    if not observed.worker.is_declared:
        return {dest: flag for dest, flag in launch.flags.items() if dest != "config"}
    keys = [f"--{name}={key}" for name, key in declared.keys(observed.worker).items()]
    flags = parse_flags([*declared.arguments(observed.worker), *keys], launch.flag_dests)
    return {dest: Flag(flag.name, masked_values(dest, flag.values, observed.salt)) for dest, flag in flags.items()}


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def same(one: Flag | None, other: Flag | None) -> bool:
    """0.90 is 0.9, and JSON is the same however it is spaced."""
    if one is None or other is None:
        return one is other
    if one.values == other.values:
        return True
    if any(stands_for(*pair) or stands_for(*pair[::-1]) for pair in zip(one.values, other.values, strict=False)):
        return True
    return list(map(_parsed, one.values)) == list(map(_parsed, other.values))


def _as_flag(dest: str, value: Any, source: str) -> Flag | None:
    if value is None or value is False:
        return None
    return Flag("--" + dest.replace("_", "-"), [as_text(each) for each in values_of(value)], source)


def _text(flag: Flag | None) -> str | None:
    return None if flag is None else values_text(flag.values)


def _live(launch: Launch, effective: Mapping[str, Any], wanted: Mapping[str, Flag]) -> dict[str, Flag | None]:
    live: dict[str, Flag | None] = dict(launch.flags)
    for dest, flag in launch.flags.items():
        # A config file that was edited since no longer says what the process read.
        if flag.source in launch.newer_files and flag.source.endswith((".yaml", ".yml")) and dest in effective:
            live[dest] = _as_flag(dest, effective[dest], flag.source)
    for dest in (*_NEVER_SELF_SET, *wanted):
        if dest not in launch.flags and dest in effective:
            resolved = _as_flag(dest, effective[dest], "/server_info only")
            # Leaving a flag out is no drift if its default is what was declared.
            as_declared = dest in wanted and same(resolved, wanted[dest])
            if as_declared or (dest in _NEVER_SELF_SET and effective[dest] != launch.flag_defaults.get(dest)):
                live[dest] = resolved
    return live


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    launch, effective = observed.facts.launch, observed.facts.effective
    if launch is None:
        return
    if not launch.flag_dests:
        yield Unchecked(
            "env", "cannot tell from its SGLang's source which flags it has, so they were compared only as spelled"
        )
    is_follower = observed.worker.is_follower
    if not is_follower and (effective is None or (observed.worker.settings.sampling and observed.facts.model is None)):
        yield gap(observed, "env", "effective")
    wanted = expected_flags(observed, launch)
    live = _live(launch, effective or (launch.flag_defaults if is_follower else {}), wanted)
    if (config := live.get("config")) and any(flag.source.endswith(config.values[0]) for flag in launch.flags.values()):
        del live["config"]
    # A decode worker is told the port with each request, and a unified one needs none.
    unused = set() if observed.worker.bootstrap_port else {"disaggregation_bootstrap_port"}
    if observed.worker.span and not is_follower and "dist_init_addr" in launch.flags and not observed.deployment:
        unused.add("dist_init_addr")  # a leader that was started by hand may spell its own address in any way
    for dest in sorted({*wanted, *live, *(launch.disk_flags or {})} - unused):
        running, expected = live.get(dest), wanted.get(dest)
        on_disk = (launch.disk_flags or {}).get(dest)
        if not same(running, expected):
            yield _drift(expected, running, launch.disk_flags is not None and same(on_disk, expected))
        elif launch.disk_flags is not None and not same(on_disk, launch.flags.get(dest)):
            flag = on_disk or launch.flags[dest]
            message = (
                f"{flag.name} is {quoted(_text(on_disk))} on disk but {quoted(_text(launch.flags.get(dest)))} in the "
            )
            message += "process: changed on disk but not restarted"
            fix = "undo the edit, or declare it and roll out; the next restart would apply it"
            yield Finding("env.not-restarted", "fail", flag.name, message, fix, source=flag.source)
        elif expected and effective and dest in effective and not dest.endswith("api_key"):
            yield from _overridden(expected, _as_flag(dest, effective[dest], ""))
    if not is_follower:
        yield from _sampling(observed)
        yield from _loaded_model(observed, launch)


def _drift(expected: Flag | None, running: Flag | None, disk_is_right: bool) -> Finding:
    kind = kind_of_drift(expected, running)
    name = (expected or running or Flag("", [])).name
    source = running.source if running else ""
    if disk_is_right and source != "/server_info only" and not source.endswith((".yaml", ".yml")):
        source = "the process only: it was changed on disk but not restarted"
    wanted, actual = plain(_text(expected)), plain(_text(running))
    message = f"{name} is {quoted(actual)}, declared {'another secret' if wanted == actual else quoted(wanted)}"
    fix = "roll out to apply what is declared, or change dsv4_flags"
    return Finding(f"env.flag-{kind}", "fail", name, message, fix, wanted, actual, source)


def _overridden(expected: Flag, resolved: Flag | None) -> Iterator[Finding]:
    asked, got = _text(expected) or "", _text(resolved)
    # mooncake_tcp is reported as mooncake, and auto as whatever was chosen.
    is_alias = got is not None and (
        asked.lower().startswith(got.lower() + "_") or asked.lower() in ("auto", got.lower())
    )
    # The server respells JSON, and two digests do not tell that from a change.
    is_hidden = bool(MASKED.search(asked))
    if not same(expected, resolved) and not is_alias and not is_hidden:
        message = f"{expected.name} is {quoted(asked)}, but the server made it {quoted(got)}"
        yield Finding("env.flag-overridden", "info", expected.name, message, expected=plain(asked), actual=plain(got))


def _loaded_model(observed: WorkerObservation, launch: Launch) -> Iterator[Finding]:
    """The server may itself resolve a folder to a file in it, and a name to the folder that it downloads it to."""
    given = "".join(launch.flags["model_path"].values[:1]) if "model_path" in launch.flags else ""
    for loaded in filter(None, (observed.facts.loaded_model, (observed.facts.effective or {}).get("model_path"))):
        is_within = PurePosixPath(loaded).is_relative_to(given)
        is_resolved = not given.startswith("/") and PurePosixPath(given).name in loaded
        if given and not (is_within or is_resolved or MASKED.search(given + loaded)):
            message = f"it has loaded the model {loaded} at run time, and was started with {given}"
            fix = "roll out, which restarts it; set dsv4_admin_api_key to close /update_weights_from_disk"
            yield Finding("env.model-loaded", "fail", "model", message, fix, given, loaded)
            return


def _sampling(observed: WorkerObservation) -> Iterator[Finding]:
    model = observed.facts.model
    builtin = {"temperature": 1.0, "top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
    if not model:
        return
    for name, wanted in observed.worker.settings.sampling.items():
        actual = {**builtin, **model.sampling}[name]
        if actual != wanted:
            source = "generation_config.json or --preferred-sampling-params"
            message = f"the default {name} is {actual}, declared {wanted}"
            fix = "restore the model's file or the flag, or change dsv4_sampling"
            yield Finding("env.sampling", "fail", name, message, fix, str(wanted), str(actual), source)
