"""Request logs as SGLang writes them, and as journald and journalctl pass them on."""

import json
from datetime import datetime

from typer.testing import CliRunner

from orchestrator.cli.prompts.trace import app
from orchestrator.encoding import render
from orchestrator.remote.logs.lines import LINE_MAX

START = 1_800_000_000
PHRASE = "tic-tac-toe HTML page"
WRITE = {"name": "write", "description": "Write a file.", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": WRITE}]
FIRST = {"role": "user", "content": f"make a {PHRASE}"}
ANSWER = {"role": "assistant", "content": '<div class="cell">é ✓</div>', "reasoning_content": "A grid will do."}
FOLLOW_UP = {"role": "user", "content": "to a file"}


def chat(*messages, thinking=True, **fields):
    messages = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
    return {"messages": messages or [FIRST, ANSWER, FOLLOW_UP], "chat_template_kwargs": {"thinking": thinking}} | fields


def _text(value, limit):
    if isinstance(value, dict):
        return "{" + ", ".join(f"'{key}': {_text(item, limit)}" for key, item in value.items()) + "}"
    if isinstance(value, str | list) and len(value) > limit:
        return f"{value[: limit // 2]!r} ... {value[-limit // 2 :]!r}"
    return repr(value)


def _json(value, limit):
    if isinstance(value, dict):
        return {key: _json(item, limit) for key, item in value.items()}
    if isinstance(value, str | list) and len(value) > limit:
        return value[: limit // 2] + ("..." if isinstance(value, str) else ["..."]) + value[-limit // 2 :]
    return [_json(item, limit) for item in value] if isinstance(value, list) else value


def logged(request, prompt=None, *, rid="r1", room=7, level=3, form="text", at=START, ids=(0, 1), prefill=False):
    """The request's lines: Receive OpenAI (from level 2), Receive and Finish."""
    prompt = render(request) if prompt is None else prompt
    limit, stamp = 2048 if level == 2 else 1 << 30, f"[{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}] "
    client = {"model": "m", "stream": False, "tool_choice": "auto" if "tools" in request else "none", **request}
    client |= {"bootstrap_host": "192.0.2.1", "bootstrap_room": room} if room else {}
    inner = {"rid": rid, "text": None, "input_ids": list(ids)} if level >= 2 else {"rid": rid}
    inner |= {"sampling_params": {"temperature": request.get("temperature", 1.0), "stop": None}} if level else {}
    inner |= {"stream": client["stream"], "bootstrap_room": room, "bootstrap_pair_key": None, "priority": None}
    reason = {"type": "length", "length": 0} if prefill else {"type": "stop", "matched": 1}
    meta = {"finish_reason": reason, "prompt_tokens": len(ids), "completion_tokens": 1 if prefill else 9}
    out = {**({"text": "Which file do you mean?"} if level >= 2 else {}), "meta_info": meta}
    finished = inner | ({"text": prompt} if level >= 2 else {})
    if form == "json":
        events = [
            {"event": "request.received.openai", "obj": client},
            {"event": "request.received", "rid": rid, "obj": inner},
            {"event": "request.finished", "rid": rid, "obj": finished, "out": out},
        ]
        lines = [json.dumps({"timestamp": "t", **_json(event, limit)}, ensure_ascii=False) for event in events]
    else:
        received, done = (", ".join(f"{k}={_text(v, limit)}" for k, v in obj.items()) for obj in (inner, finished))
        lines = [
            f"Receive OpenAI: obj={_text(client, limit)}",
            f"Receive: obj=GenerateReqInput({received})",
            f"Finish: obj=GenerateReqInput({done}), out={_text(out, limit)}",
        ]
    return [stamp + line for line in lines[level < 2 :]]


def split(lines):
    """(bytes, whether more follows), as journald stores them."""
    for line in lines:
        data = line.encode()
        for start in range(0, len(data), LINE_MAX):
            piece = data[start : start + LINE_MAX]
            yield piece.rstrip(), len(piece) == LINE_MAX


def journal_entries(lines, pid=170):
    for data, more in split(lines):
        message = data.decode() if data.decode(errors="ignore").encode() == data else list(data)
        entry = {"__REALTIME_TIMESTAMP": f"{START}000000", "_PID": str(pid), "MESSAGE": message}
        yield entry | ({"_LINE_BREAK": "line-max"} if more else {})


def as_bytes(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def run(log, *arguments, code=0):
    """`log` is lines or bytes, and goes to stdin."""
    data = log if isinstance(log, bytes) else as_bytes(log)
    result = CliRunner().invoke(app, [*map(str, arguments), "--file", "-"], input=data, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def found(log, *arguments, code=0):
    return json.loads(run(log, *(arguments or [PHRASE]), "--json", code=code).stdout)["requests"]


def one(log, *arguments, code=0):
    (request,) = found(log, *arguments, code=code)
    return request
