"""One machine as many people have it: three units that run scripts as root, and SGLang from a checkout with faults."""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.errors import BadInput
from orchestrator.lab import serving
from orchestrator.lab.hosts import Lab
from orchestrator.lab.runtime import DATA, DEFAULT_BASE, Announce, LabRuntime, ensure_router

HOST, CHECKOUT = "box1", "/root/sglang"
PORTS = {"prefill": 30000, "router": 30001, "decode": 30002}
_GPUS = {"prefill": "0,1,2,3", "decode": "4,5,6,7"}
_LOOPBACK = "127.0.0.1"
_UNIT = "[Service]\nExecStart=/bin/bash {script}\nRestart=always\n\n[Install]\nWantedBy=multi-user.target\n"


def bring_up(lab: Lab, runtime: LabRuntime, announce: Announce, patches: Path = DATA / "box") -> None:
    """`patches` holds N-commit.patch for each commit, and edit.patch, which is not committed."""
    if runtime.version != DEFAULT_BASE:
        raise BadInput(f"the box's commits are for SGLang {DEFAULT_BASE}", "leave out --base")
    venv = serving.venv_of(runtime)
    lab.up([HOST], {runtime.venv: venv, runtime.model: serving.MODEL, ensure_router(announce): serving.ROUTER_VENV})
    try:
        announce(f"making a checkout of SGLang {runtime.version} with its owner's commits")
        for path in patches.glob("*.patch"):
            lab.write(HOST, f"/tmp/patches/{path.name}", path.read_text())
        script = (DATA / "box/checkout.sh").read_text()
        lab.sh(HOST, f"bash -s {venv} {CHECKOUT} {runtime.version} /tmp/patches && rm -r /tmp/patches", stdin=script)
        # The cached venvs were made elsewhere, and their scripts say so.
        for folder in (venv, serving.ROUTER_VENV):
            lab.write(HOST, f"{folder}/bin/activate", f"export VIRTUAL_ENV={folder} PATH={folder}/bin:$PATH\n")
        env = serving.worker_env([runtime], _LOOPBACK)
        lab.write(HOST, "/root/sglang.env", "".join(f"export {name}={value}\n" for name, value in env.items()))

        announce("starting a prefill and a decode worker on the CPU")
        prefix = lab.sh(HOST, "numactl --membind=0 true && echo numactl --cpunodebind=0 --membind=0 || echo nice -n 1")
        for role, gpus in _GPUS.items():
            arguments = serving.as_words(serving.worker_flags(role, runtime, _LOOPBACK, PORTS[role]))
            _start(lab, role, {"venv": venv, "gpus": gpus, "prefix": prefix.strip(), "arguments": arguments})
        for role in _GPUS:
            serving.await_inside(lab, HOST, role, f"{_url(role)}/health")
        members = {_url(role): role for role in _GPUS}
        arguments = serving.router_arguments("0.0.0.0", PORTS["router"], members)
        _start(lab, "router", {"venv": serving.ROUTER_VENV, "arguments": arguments})
        serving.await_router(lab, HOST, len(members))
    except BaseException:
        lab.down()
        raise


def _url(role: str) -> str:
    return f"http://{_LOOPBACK}:{PORTS[role]}"


def _start(lab: Lab, role: str, values: Mapping[str, object]) -> None:
    script = f"/root/serve_{role}.sh"
    lab.write(HOST, script, serving.rendered("box/serve.sh.j2", role=role, checkout=CHECKOUT, **values))
    serving.start_unit(lab, HOST, role, _UNIT.format(script=script))
