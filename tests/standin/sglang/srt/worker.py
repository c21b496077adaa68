"""A unified worker, or one role of a pair. Decode fetches what prefill computed, so a pair needs both halves."""

import collections
import json
import os
import queue
import time
import urllib.request
import uuid

from . import kernel
from .prefixes import PrefixCache


def log(text):
    print(f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {text}", flush=True)


class Worker:
    def __init__(self, args):
        self.args = args
        self.model_path = args.model_path
        self.logging = {"log_requests": args.log_requests, "log_requests_level": args.log_requests_level}
        self.rooms = collections.defaultdict(queue.SimpleQueue)  # made in C, so two threads cannot make one each
        self.running = set()
        self.cache = PrefixCache()
        self.responses = collections.Counter()
        self.arrivals = collections.Counter()
        self.tokens = 0

    def info(self):
        backend = self.args.disaggregation_transfer_backend.removesuffix("_tcp")
        resolved = {"tokenizer_path": self.args.model_path, "disaggregation_transfer_backend": backend}
        limits = {"max_req_input_len": self.args.max_total_tokens - 6, "version": "0.5.13.post1"}
        if ranks := os.environ.get("STANDIN_DP_SIZE"):
            resolved["dp_size"] = int(ranks)
        return {**vars(self.args), **resolved, **limits, "max_total_num_tokens": self.args.max_total_tokens}

    def tokenize(self, body):
        if isinstance(body.get("prompt"), list):
            return [list(text.encode()) for text in body["prompt"]]
        return list((body.get("text") or body.get("prompt") or json.dumps(body.get("messages"))).encode())

    def configure_logging(self, body):
        self.logging.update({key: value for key, value in body.items() if value is not None})
        log(f"Config logging: obj=ConfigureLoggingReq({', '.join(f'{key}={value!r}' for key, value in body.items())})")

    def speculation(self, tokens):
        return {"spec_verify_ct": max(round(tokens / kernel.ACCEPTS), 1)} if kernel.ACCEPTS else {}

    def metrics(self):
        lines = ['sglang:http_requests_active{endpoint="/metrics",method="GET"} 1.0']
        lines.append('sglang:http_requests_total{endpoint="/metrics",method="GET"} 1.0')
        lines.append(f"sglang:generation_tokens_total {self.tokens}.0")
        lines += [f"sglang:spec_verify_calls_total {calls}.0" for calls in self.speculation(self.tokens).values()]
        for path, count in list(self.arrivals.items()):
            lines.append(f'sglang:http_requests_total{{endpoint="{path}",method="POST"}} {count}.0')
        for (path, status), count in list(self.responses.items()):
            labels = f'endpoint="{path}",method="POST",status_code="{status}"'
            lines.append(f"sglang:http_responses_total{{{labels}}} {count}.0")
        return "\n".join(lines) + "\n"

    def generate(self, body, on_token=lambda rows: None):
        """Returns the prompt's ids, a row of top logprobs for each new token, and what prefill adds to meta_info."""
        self.arrivals["/v1/chat/completions" if "messages" in body else "/generate"] += 1
        rid, sampling = body.get("rid") or uuid.uuid4().hex, body.get("sampling_params", {})
        text = body.get("text") or json.dumps(body.get("messages"))
        ids = body.get("input_ids") or self.tokenize(body)
        if self.logging["log_requests"]:
            content = f", text={text!r}" if self.logging["log_requests_level"] >= 2 else ""
            if content and "messages" in body:
                log(f"Receive OpenAI: obj={body!r}")
            log(f"Receive: obj=GenerateReqInput(rid={rid!r}{content})")
        if "bootstrap_room" not in body and self.args.disaggregation_mode != "null":
            raise ValueError("a disaggregated request needs a bootstrap room id")
        if kernel.FAILS_USERS and not rid.startswith("dsv4ops-"):
            raise RuntimeError("planted fault")
        self.running.add(rid)
        try:
            count = sampling.get("max_new_tokens") or body.get("max_tokens") or 4
            self.tokens += count
            return ids, *self._decode(body, ids, count, on_token)
        finally:
            self.running.discard(rid)

    def _decode(self, body, ids, count, on_token):
        # Only the requests that are timed take time.
        step = kernel.predict if body.get("return_logprob") else kernel.step
        if self.args.disaggregation_mode == "null":
            first, meta = self._prefill(body, ids, step)
            return self._continue(ids, first, count, step, on_token), meta
        room, is_alone = str(body["bootstrap_room"]), body.get("bootstrap_host") == "2.2.2.2"
        self._fail_as_sglang_does(len(ids), is_alone)
        if self.args.disaggregation_mode == "prefill" or is_alone:
            first, meta = self._prefill(body, ids, step)
            if not is_alone:
                self.rooms[room].put({"first": first, "layout": kernel.KV_LAYOUT, "cached": meta["cached_tokens"]})
            return self._continue(ids, first, 1, step, on_token), meta
        source = f"http://{body['bootstrap_host']}:{body.get('bootstrap_port') or 8998}/kv/{room}"
        with urllib.request.urlopen(source, timeout=20) as reply:
            transferred = json.load(reply)
        context = ids if transferred["layout"] == kernel.KV_LAYOUT else ids[::-1]
        rows = self._continue(context, transferred["first"], count, step, on_token)
        return rows, {"cached_tokens": transferred["cached"]}

    def _prefill(self, body, ids, step):
        start = body.get("logprob_start_len", -1) if body.get("return_logprob") else -1
        cached = self.cache.match(body.get("extra_key"), ids, most=start if start >= 0 else len(ids) - 1)
        meta = {"cached_tokens": cached}
        if start >= 0:
            tops = [kernel.predict(ids[:position], True) for position in range(start + 1, len(ids))]
            own = [
                next((row for row in top if row[1] == token), [-12.0, token, None])
                for top, token in zip(tops, ids[start + 1 :], strict=True)
            ]
            meta |= {"input_token_logprobs": [[None, ids[start], None], *own], "input_top_logprobs": [None, *tops]}
        return step(ids, True), meta

    def _continue(self, context, first, count, step, on_token):
        rows = [first]
        on_token(rows)
        while len(rows) < count:
            rows.append(step([*context, *(row[0][1] for row in rows)]))
            on_token(rows)
        return rows

    def _fail_as_sglang_does(self, length, is_alone):
        args = self.args
        if args.disaggregation_mode == "prefill" and is_alone and length > args.chunked_prefill_size > 0:
            log("Scheduler hit an exception: out of memory")
            os._exit(1)
        if args.disaggregation_mode == "decode" and length + args.num_reserved_decode_tokens > args.max_total_tokens:
            time.sleep(3600)
