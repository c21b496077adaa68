"""Where users' text and the API keys can end up."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from orchestrator.audit.checks.variables import TRUE
from orchestrator.audit.finding import CheckOutcome, Finding, Severity, Unchecked, gap
from orchestrator.observe.observation import RouterObservation, WorkerObservation
from orchestrator.observe.values import quoted
from orchestrator.remote.logs.sinks import Sinks
from orchestrator.remote.logs.sources import CONTAINER_LOG
from orchestrator.remote.masking import mask
from orchestrator.wording import count

_LEVELS = {
    0: "request ids and options, but no text",
    1: "sampling parameters, with users' stop strings and schemas",
    2: "prompts and replies (long ones cut in the middle, though the text format keeps each message whole)",
    3: "whole prompts and replies",
}
_FLAG_SINKS: dict[str, tuple[Severity, str]] = {
    "crash_dump_folder": ("warn", "the last five minutes of requests, whole, on a crash; and GPU core dumps"),
    "kv_events_config": ("warn", "the token ids of prompts, to any subscriber"),
    "debug_tensor_dump_output_folder": ("fail", "tensors computed from prompts, input ids among them"),
    "msprobe_dump_config": ("fail", "tensors computed from prompts"),
    "hicache_storage_backend": ("warn", "KV pages computed from prompts, though no text"),
    "enable_response_store": ("info", "whole responses, in memory only"),
}
_WAIVE = "if that is intended, waive this finding"


def check(observed: WorkerObservation) -> Iterator[CheckOutcome]:
    facts = observed.facts
    if facts.effective is not None:
        yield from _by_flag(facts.effective)
        # An open capture has a finding of its own.
        if facts.capture is None or facts.capture.was_on:
            yield from _request_log(facts.effective, facts.sinks)
    if facts.launch:
        yield from _by_variable(facts.launch.env)
        for flag in facts.launch.keys_in_argv:
            message = f"{flag} is on the command line, where every user of the host can read it"
            yield Finding("logging.key-in-argv", "fail", flag, message, "declare the key and roll out, which hides it")
    if facts.launch is None or facts.sinks is None or not (facts.effective is not None or observed.worker.is_follower):
        yield gap(observed, "logging", "effective", "sinks", "location", "launch")
    if facts.sinks and facts.effective:
        yield from _at_run_time(facts.sinks, facts.effective, observed.salt)
    if facts.sinks:
        yield from _left_behind(facts.sinks)


def _request_log(effective: Mapping[str, Any], sinks: Sinks | None) -> Iterator[Finding]:
    """/server_info keeps the launch values, so it can be wrong either way. The marker is what really happened."""
    runtime, marker = (sinks.runtime, sinks.marker) if sinks else ({}, None)
    at_launch = bool(effective.get("log_requests"))
    is_on = bool(marker.logged_in) if marker else runtime.get("log_requests", str(at_launch)) == "True"
    is_on |= runtime.get("log_requests") == "True"
    if not is_on:
        if at_launch:
            message = "--log-requests is set; logging was switched off at run time, and a restart turns it on again"
            yield Finding("logging.requests-at-restart", "warn", "request log", message, "remove the flag")
        return
    launch_level = int(effective.get("log_requests_level", 2))
    level = int(runtime.get("log_requests_level", launch_level))
    if marker and marker.logged_in:
        level = max(level, 2) if marker.text_in else min(level, 1)
    where = " and ".join(marker.logged_in) if marker and marker.logged_in else "its log"
    switched = not at_launch or level > launch_level
    source = "a call to /configure_logging, which /server_info does not show" if switched else "--log-requests"
    yield Finding(
        "logging.requests-at-run-time" if switched else "logging.requests",
        "fail" if level >= 2 or switched else "warn",
        "request log",
        f"request logging is on at level {level}, and writes to {where}: {_LEVELS.get(level, _LEVELS[3])}",
        'POST {"log_requests": false} to /configure_logging, or roll out' if switched else f"remove the flag; {_WAIVE}",
        expected="off",
        actual=f"level {level}",
        source=source,
    )


def _by_flag(effective: Mapping[str, Any]) -> Iterator[Finding]:
    sinks = dict(_FLAG_SINKS)
    hides_text = effective.get("log_requests") and effective.get("log_requests_level") in (0, 1)
    sinks["export_metrics_to_file"] = (
        ("info", "request options, but no text at this request log level")
        if hides_text
        else ("fail", "each request's whole prompt, even with request logging off")
    )
    for dest, (severity, what) in sinks.items():
        if effective.get(dest):
            flag = "--" + dest.replace("_", "-")
            yield Finding("logging.sink", severity, flag, f"{flag} keeps or sends {what}", f"remove the flag; {_WAIVE}")


def _by_variable(env: Mapping[str, str]) -> Iterator[Finding]:
    def sink(name: str, severity: Severity, what: str) -> Finding:
        return Finding("logging.sink", severity, name, f"{name}={quoted(env[name])} {what}", f"unset it; {_WAIVE}")

    level = env.get("SGLANG_KERNEL_API_LOGLEVEL", "")
    if level.isdigit() and int(level) >= 10:
        yield sink("SGLANG_KERNEL_API_LOGLEVEL", "fail", "dumps kernels' tensors, which are computed from prompts")
    if env.get("SGLANG_CUDA_COREDUMP", "").lower() in TRUE:
        yield sink("SGLANG_CUDA_COREDUMP", "warn", "dumps GPU memory, prompts included, on a fault")
    if env.get("SGLANG_LOGGING_CONFIG_PATH"):
        yield sink("SGLANG_LOGGING_CONFIG_PATH", "warn", "installs log handlers, which can send the log anywhere")
    if headers := env.get("SGLANG_LOG_REQUEST_HEADERS", "").lower():
        has_key = "authorization" in headers or "api-key" in headers
        what = "puts clients' API keys in the request log" if has_key else "puts these headers in the request log"
        yield sink("SGLANG_LOG_REQUEST_HEADERS", "fail" if has_key else "warn", f"{what} whenever that is on")


def _at_run_time(sinks: Sinks, effective: Mapping[str, Any], salt: str) -> Iterator[CheckOutcome]:
    if sinks.marker_problem:
        yield Unchecked("logging", sinks.marker_problem)
    for field, what in (("dump_requests_folder", "every request and reply"), ("crash_dump_folder", "crash dumps")):
        if (folder := sinks.runtime.get(field)) and mask(field, folder, salt) != effective.get(field):
            fix = f'POST {{"{field}": ""}} to /configure_logging, or roll out'
            source = "a call to /configure_logging, which /server_info does not show"
            yield Finding(
                "logging.dump-at-run-time", "fail", field, f"it pickles {what} into {folder}", fix, source=source
            )
    if not sinks.saw_startup:
        message = "the log lacks this server's start (rotated away, or a level above info), so a request dump that was "
        message += "switched on at run time could go unseen"
        yield Finding("logging.blind-spot", "warn", "request dump", message, "keep more journal; log at level info")


def _left_behind(sinks: Sinks) -> Iterator[Finding]:
    for residue in sinks.residue:
        oldest, newest = (datetime.fromtimestamp(when, UTC) for when in (residue.oldest, residue.newest))
        what = count(residue.count, residue.kind if residue.kind == "dump file" else f"{residue.kind} line")
        yield Finding(
            "logging.residue",
            "warn",
            f"{residue.kind} in {residue.place}",
            f"{residue.place} still holds users' text: {what}, at least {residue.bytes:,} bytes, "
            f"from {oldest:%Y-%m-%d %H:%M} to {newest:%Y-%m-%d %H:%M} UTC",
            _how_to_erase(residue.place),
        )
    for place in sinks.keys_in:
        fix = (
            "limit who can read it, and change the key if it was shared; SGLang before 1.0 logs its keys at each start"
        )
        yield Finding("logging.key-in-log", "warn", place, f"{place} holds the server's API key in clear", fix)


def check_router(observed: RouterObservation) -> Iterator[Finding]:
    flags = observed.facts.flags
    if (backend := flags.get("--history-backend", ["memory"])[0]) not in ("memory", "none"):
        message = f"--history-backend stores conversations in {backend}"
        yield Finding("logging.sink", "warn", "--history-backend", message, f"remove the flag; {_WAIVE}")
    if "--log-dir" in flags:
        message = "--log-dir keeps the error replies of prefill workers, which can quote a prompt"
        yield Finding("logging.sink", "info", "--log-dir", message)
    if flags.get("--log-level") == ["debug"] and "--dp-aware" in flags and "--pd-disaggregation" not in flags:
        message = "--log-level debug with --dp-aware logs whole request bodies"
        yield Finding("logging.sink", "fail", "--log-level", message, f"raise the level; {_WAIVE}")
    if observed.facts.key_in_unit:
        message = "--api-key is in the router's unit, which systemctl shows to every user of the host"
        yield Finding(
            "logging.key-in-argv", "warn", "--api-key", message, "declare dsv4_router_api_key, then: dsv4ops provision"
        )


def _how_to_erase(place: str) -> str:
    if place == "the journal":
        return "journalctl --rotate --vacuum-time=1s erases the host's whole journal"
    if place.startswith(CONTAINER_LOG):
        return "remove that container once it is no longer needed"
    return "delete it once it is no longer needed"
