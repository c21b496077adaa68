"""A search of a 1 GB journal on a lab host, beside journalctl | grep on the same host."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.kit import DSV4OPS, Ran, Row, medians, memory, run, scratch, within
from orchestrator.encoding import render
from orchestrator.lab.hosts import Lab
from orchestrator.remote.waiting import wait_until

LOG_BYTES = 10**9
UNIT = "sglang-dsv4-prefill"
PHRASE = "tic-tac-toe HTML page"
JOURNALD = "[Journal]\nSystemMaxUse=2500M\nSystemKeepFree=50M\nRateLimitBurst=0\n"
# Level 3 lines of requests with 1 to 60 kB of text, each followed by 40 of the scheduler's short lines.
WRITER = r"""
import json, random, sys, time
size, wanted = int(sys.argv[1]), json.load(open("/tmp/wanted.json"))
rng = random.Random(0)
words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(5000)]
prose, ids = " ".join(rng.choices(words, k=200_000)), rng.choices(range(128_000), k=30_000)

def lines(number, request, prompt):
    tokens = ids[number % 9000 :][: len(prompt) // 4]
    rest = f"input_ids={tokens}, stream=False, bootstrap_room={number}, bootstrap_pair_key=None"
    yield f"Receive OpenAI: obj={ {**request, 'bootstrap_room': number} }"
    yield f"Receive: obj=GenerateReqInput(rid='{number:032x}', text=None, {rest})"
    for step in range(40):
        yield f"Decode batch, #running-req: 8, #token: {number + step}, token usage: 0.40, #queue-req: 0"
    yield f"Finish: obj=GenerateReqInput(rid='{number:032x}', text={prompt!r}, {rest}), out={{'meta_info': {{}}}}"

written = number = 0
while written < size:
    number += 1
    text = prose[rng.randrange(10**6) :][: rng.randint(1000, 60_000)]
    request, prompt = wanted if number == 99 else ({"messages": [{"role": "user", "content": text}]}, text)
    stamp = time.strftime("[%Y-%m-%d %H:%M:%S] ")
    written += sys.stdout.write("".join(f"{stamp}{line}\n" for line in lines(number, request, prompt)))
print("written", flush=True)
time.sleep(3)
"""
# Runs in place of the host's Python, and notes the peak memory of the search, less journalctl's mapped files.
MEASURED = """#!/bin/sh
exec 3<&0
/usr/bin/python3 "$@" <&3 &
while grep VmHWM /proc/$!/status >> /tmp/peaks 2> /dev/null; do sleep 0.1; done
"""


def fill(lab: Lab) -> int:
    turns = (("user", f"make a {PHRASE}"), ("assistant", "<html></html>"), ("user", "to a file"))
    request = {"messages": [{"role": role, "content": content} for role, content in turns]}
    lab.write("gpu", "/etc/systemd/journald.conf.d/large.conf", JOURNALD)
    lab.write("gpu", "/tmp/wanted.json", json.dumps([request, render(request)]))
    lab.write("gpu", "/tmp/writer.py", WRITER)
    lab.write("gpu", "/usr/local/bin/measured", MEASURED)
    lab.sh("gpu", "chmod +x /usr/local/bin/measured && systemctl restart systemd-journald")
    lab.sh("gpu", f"systemd-run -q --wait --unit={UNIT} python3 /tmp/writer.py {LOG_BYTES}")
    assert wait_until(lambda: "written" in lab.sh("gpu", f"journalctl -u {UNIT} -n 5 -o cat"), 60, 1)
    return int(lab.sh("gpu", f"journalctl -a -o cat -u {UNIT} | wc -c"))


def write_inventory(path: Path, lab: Lab, python: str) -> str:
    groups = {group: {"hosts": {"gpu": None}} for group in ("prefill", "decode", "router")}
    variables = {"ansible_ssh_common_args": f"-F {lab.ssh_config}", "ansible_python_interpreter": python}
    path.write_text(json.dumps({"all": {"children": groups, "vars": {**variables, "dsv4_decode_port": 30001}}}))
    return str(path)


def expecting(text: str, command: list[str], folder: Path) -> Ran:
    ran = run(command, folder)
    assert text in ran.stdout, ran.stdout
    return ran


def rows() -> Iterator[Row]:
    lab = Lab("bench-trace")
    lab.down()
    lab.up(["gpu"])
    try:
        with scratch() as folder:
            size = fill(lab)
            assert size >= LOG_BYTES, f"journald kept only {size} bytes"
            plain = write_inventory(folder / "plain.json", lab, "/usr/bin/python3")
            measured = write_inventory(folder / "measured.json", lab, "/usr/local/bin/measured")
            grep = lab.ssh_command("gpu", f"journalctl -u {UNIT} | grep -aF '{PHRASE}'")
            trace = [DSV4OPS, "trace", PHRASE, "-i"]
            here = expecting("1 intact", [*trace, measured], folder).peak_mb
            by_hand, ours = medians(
                lambda _: expecting(PHRASE, grep, folder).seconds,
                lambda _: expecting("1 intact", [*trace, plain], folder).seconds,
                runs=3,
                warm_up=False,
            )
            on_host = max(int(line.split()[1]) for line in lab.sh("gpu", "cat /tmp/peaks").splitlines()) / 1024
    finally:
        lab.down()
    yield within(f"trace in a journal of {size / 1e9:.1f} GB", ours, "journalctl | grep", by_hand, 1.5)
    yield memory("its peak memory on the host", on_host, 200)
    yield memory("its peak memory on the controller", here, 200)
