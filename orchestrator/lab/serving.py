"""A hand-run SGLang fleet on lab hosts, as it is before it meets dsv4ops, and the inventory that describes it."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import yaml

from orchestrator.errors import BadInput, CannotTell
from orchestrator.lab.hosts import Lab
from orchestrator.lab.runtime import DATA, STACKS, Announce, LabRuntime, ensure_router
from orchestrator.remote.defaults import unit_of
from orchestrator.remote.waiting import wait_until
from orchestrator.remote.web import Endpoint

MODEL, MODEL_NAME, ROUTER_VENV = "/srv/models/dsv4-lab", "deepseek-v4-flash", "/opt/sglang/router"
HAND_LOG = "/var/log/sglang.log"
HAND_PATCHES = {"fast-decode": DATA / "box/1-commit.patch", "log-the-start": DATA / "box/2-commit.patch"}
"""The first makes decode forget all but the last 64 tokens. The second is harmless."""
_MARK = "# Written by `dsv4ops lab up`, and removed by `dsv4ops lab down`.\n"
_ENV = {
    "SGLANG_USE_CPU_ENGINE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "TORCHDYNAMO_DISABLE": "1",
    "MOONCAKE_PROTOCOL": "tcp",
}
# Without the first, SGLang finds its own address by way of a public one.
_ADDRESS_ENV = ("SGLANG_HOST_IP", "MC_TCP_BIND_ADDRESS")
_FLAGS: dict[str, str | int | bool] = {
    "device": "cpu",
    "attention-backend": "torch_native",
    "sampling-backend": "pytorch",
    "grammar-backend": "none",
    "disable-overlap-schedule": True,
    "max-total-tokens": 8192,
    "max-running-requests": 8,
    "enable-metrics": True,
    "sleep-on-idle": True,
}
_V4_FLAGS = {"tool-call-parser": "deepseekv4", "reasoning-parser": "deepseek-v4"}
# Most CPUs have no arithmetic for bfloat16, which makes a model of this size several times slower.
_TRAINED_FLAGS = {"dtype": "float32"}
_TRANSFER_FLAGS = {"disaggregation-transfer-backend": "mooncake_tcp"}
_DECODE_FLAGS = {"1.0.1": {"disaggregation-decode-retraction-backup": "cpu_tensor"}}
_ROUTER_FLAGS = {"policy": "round_robin", "prometheus-host": "127.0.0.1", "worker-startup-check-interval": 1}


@dataclass(frozen=True)
class Layout:
    workers: Mapping[str, str]
    """Each host's role."""
    has_router: bool = True
    by_hand: bool = False
    """The workers are started from a shell, and have no unit."""

    @classmethod
    def of_pairs(cls, count: int) -> "Layout":
        return cls({f"{role}{number}": role for role in ("prefill", "decode") for number in range(1, count + 1)})

    @classmethod
    def of_servers(cls, count: int) -> "Layout":
        """Several are replicas behind the router."""
        return cls({f"server{number}": "unified" for number in range(1, count + 1)}, has_router=count > 1)


def bring_up(
    lab: Lab,
    layout: Layout,
    runtimes: Sequence[LabRuntime],
    inventory: Path,
    announce: Announce,
    with_drift: bool = False,
    with_fault: bool = False,
) -> None:
    """Serve the first runtime; the others are only installed."""
    workers = layout.workers
    hosts = list(workers)
    with booted(lab, layout, runtimes, inventory, announce):
        write_inventory(lab, workers, runtimes, inventory)
        announce(f"starting {len(workers)} SGLang {runtimes[0].version} workers on the CPU")
        for host, role in workers.items():
            flags = {"log-requests": True} if with_drift and host == hosts[0] else {}
            env = {"SGLANG_DEFAULT_THINKING": "1"} if with_drift and host == hosts[-1] else {}
            if with_fault:
                _patch_by_hand(lab, host, runtimes[0])
            _start_worker(lab, host, role, runtimes, flags, env, layout.by_hand)
        for host, role in workers.items():
            _await(
                lab,
                host,
                role,
                partial(answers_soon, f"http://{lab.addresses[host]}:30000", "/health"),
                150 * len(workers),
            )
        if layout.has_router:
            start_router(lab, workers)


@contextmanager
def booted(
    lab: Lab,
    layout: Layout,
    runtimes: Sequence[LabRuntime],
    inventory: Path,
    announce: Announce,
    more: Sequence[Path] = (),
) -> Iterator[None]:
    """The hosts stay up, unless the block fails. `more` are further unpacked packages."""
    if inventory.exists() and not _is_ours(inventory):
        raise BadInput(f"{inventory} exists, and the lab did not write it", "move it out of the way")
    shares = {**{runtime.venv: venv_of(runtime) for runtime in runtimes}, runtimes[0].model: MODEL}
    if layout.has_router:
        lab.up([*layout.workers, "router1"], {**shares, ensure_router(announce): ROUTER_VENV}, more)
    else:
        lab.up(list(layout.workers), shares, more)
    try:
        (lab.folder / "inventory").write_text(str(inventory.resolve()))
        yield
    except BaseException:
        take_down(lab)
        raise


def take_down(lab: Lab) -> None:
    pointer = lab.folder / "inventory"
    if pointer.exists() and _is_ours(inventory := Path(pointer.read_text())):
        shutil.rmtree(inventory)
    lab.down()


def front_url(lab: Lab) -> str:
    """Where clients come in."""
    if "router1" in lab.addresses:
        return f"http://{lab.addresses['router1']}:8000"
    if "box1" in lab.addresses:
        return f"http://{lab.addresses['box1']}:30001"
    return f"http://{lab.addresses['server1']}:30000"


def _is_ours(inventory: Path) -> bool:
    return (inventory / "hosts.yml").is_file() and (inventory / "hosts.yml").read_text().startswith(_MARK)


def venv_of(runtime: LabRuntime) -> str:
    return f"/opt/sglang/{runtime.version}"


def _env(runtimes: Sequence[LabRuntime]) -> dict[str, str]:
    # Skipping the import of every other model halves the start-up time.
    models = {path.name.removesuffix(".py") for runtime in runtimes for path in runtime.package.glob("srt/models/*")}
    unused = sorted(models - {"llama", "registry", "__init__", "__pycache__"})
    return {**_ENV, "SGLANG_DISABLED_MODEL_ARCHS": ",".join(unused)}


def as_words(flags: Mapping[str, object]) -> list[str]:
    return [f"--{name}" if value is True else f"--{name} {value}" for name, value in flags.items()]


def worker_env(runtimes: Sequence[LabRuntime], address: str) -> dict[str, str]:
    return {**_env(runtimes), **dict.fromkeys(_ADDRESS_ENV, address)}


def _flags(runtime: LabRuntime) -> dict[str, str | int | bool]:
    return {**_FLAGS, **(_TRAINED_FLAGS if runtime.hub_id else _V4_FLAGS)}


def worker_flags(role: str, runtime: LabRuntime, address: str, port: int) -> dict[str, object]:
    flags: dict[str, object] = {"model-path": MODEL, "served-model-name": MODEL_NAME, "host": address, "port": port}
    flags |= _flags(runtime)
    if role != "unified":
        flags |= {**_TRANSFER_FLAGS, "disaggregation-mode": role}
    if role == "decode":
        flags |= _DECODE_FLAGS.get(runtime.version, {})
    return flags


def _patch_by_hand(lab: Lab, host: str, runtime: LabRuntime) -> None:
    site = Path(venv_of(runtime), runtime.package.parent.relative_to(runtime.venv))
    for patch in HAND_PATCHES.values():
        lab.sh(host, f"cd {site} && git apply -p2", stdin=patch.read_text())


def _start_worker(
    lab: Lab,
    host: str,
    role: str,
    runtimes: Sequence[LabRuntime],
    more_flags: Mapping[str, bool],
    more_env: Mapping[str, str],
    by_hand: bool,
) -> None:
    address, python = lab.addresses[host], f"{venv_of(runtimes[0])}/bin/python"
    env = [f"{name}={value}" for name, value in {**worker_env(runtimes, address), **more_env}.items()]
    arguments = as_words({**worker_flags(role, runtimes[0], address, 30000), **more_flags})
    if by_hand:
        command = " ".join([*env, "setsid nohup", python, "-m sglang.launch_server", *arguments])
        lab.sh(host, f"cd /srv; {command} >>{HAND_LOG} 2>&1 </dev/null &")
    else:
        lab.write(host, "/etc/default/sglang", "".join(f"{line}\n" for line in env))
        start_unit(lab, host, role, rendered("hand-run.service.j2", role=role, python=python, arguments=arguments))


def router_arguments(address: str, port: int, urls: Mapping[str, str]) -> list[str]:
    """`urls` gives each worker's role."""
    if "unified" in urls.values():
        members = ["--worker-urls", *urls]
    else:
        members = ["--pd-disaggregation"]
        members += [f"--{role} {url}" + (" 8998" if role == "prefill" else "") for url, role in urls.items()]
    return [*as_words({"host": address, "port": port, **_ROUTER_FLAGS}), *members]


def start_router(lab: Lab, workers: Mapping[str, str]) -> None:
    urls = {f"http://{lab.addresses[host]}:30000": role for host, role in workers.items()}
    arguments = router_arguments(lab.addresses["router1"], 8000, urls)
    unit = rendered("hand-run.service.j2", role="router", python=f"{ROUTER_VENV}/bin/python", arguments=arguments)
    start_unit(lab, "router1", "router", unit)
    await_router(lab, "router1", len(workers))


def await_router(lab: Lab, host: str, workers: int) -> None:
    _await(lab, host, "router", partial(answers_soon, front_url(lab), "/readiness"), 120)
    if not wait_until(lambda: Endpoint(front_url(lab)).get("/workers").body["total"] == workers, 60, 0.2):
        raise CannotTell("the lab's router did not take in every worker")


def rendered(template: str, **values: object) -> str:
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(DATA), trim_blocks=True, keep_trailing_newline=True)
    return templates.get_template(template).render(values)


def start_unit(lab: Lab, host: str, role: str, text: str) -> None:
    lab.write(host, f"/etc/systemd/system/{unit_of(role)}.service", text)
    lab.sh(host, f"systemctl daemon-reload && systemctl enable --quiet --now {unit_of(role)}")


def answers_soon(url: str, path: str) -> bool:
    # A request is cheap. Asking systemd takes an SSH login, which would slow the start that it waits for.
    return wait_until(lambda: Endpoint(url).get(path, timeout=30).ok, 2, 0.1)


def await_inside(lab: Lab, host: str, role: str, url: str) -> None:
    """For what listens only on its host's loopback."""
    _await(lab, host, role, lambda: lab.sh(host, f"curl -sf -m 30 -o /dev/null {url} && echo up || sleep 1"), 300)


def _await(lab: Lab, host: str, role: str, answers: Callable[[], object], seconds: float) -> None:
    unit = unit_of(role)

    def crashed() -> bool:
        return lab.sh(host, f"systemctl show --value -p NRestarts {unit}").strip() != "0"

    if not wait_until(lambda: answers() or crashed(), seconds) or crashed():
        last_words = lab.sh(host, f"tail -n 20 {HAND_LOG} 2>/dev/null || journalctl -u {unit} -o cat -n 20")
        raise CannotTell(f"{unit} did not start on {host}", last_words)


def write_inventory(
    lab: Lab,
    workers: Mapping[str, str],
    runtimes: Sequence[LabRuntime],
    folder: Path,
    more: Mapping[str, Any] | None = None,
    by_host: Mapping[str, Mapping[str, Any]] | None = None,
) -> None:
    """A mapping among `more` is merged into the usual one."""
    groups: dict[str, Any] = {}
    for host, address in lab.addresses.items():
        own = {"ansible_host": address, **(by_host or {}).get(host, {})}
        groups.setdefault(workers.get(host, "router"), {"hosts": {}})["hosts"][host] = own
    bases = {}
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "group_vars").mkdir(parents=True)
    (folder / "hosts.yml").write_text(_MARK + yaml.safe_dump(groups, sort_keys=False))
    for runtime in runtimes:
        bases[STACKS[runtime.version]] = {
            "python": f"{venv_of(runtime)}/bin/python",
            "lock": str(runtime.pins),
            "decode_flags": _DECODE_FLAGS.get(runtime.version, {}),
        }
    base = "(lab_bases[dsv4_stack] | default(lab_bases.values() | first))"
    variables: dict[str, Any] = {
        "ansible_ssh_common_args": f"-F {lab.ssh_config}",
        "ansible_python_interpreter": "/usr/bin/python3",
        "lab_bases": bases,
        "dsv4_stack": STACKS[runtimes[0].version],
        "dsv4_python": f"{{{{ {base}.python }}}}",
        "dsv4_runtime_lock": f"{{{{ {base}.lock }}}}",
        "dsv4_model_path": MODEL,
        "dsv4_model_name": MODEL_NAME,
        "dsv4_env": {**dict.fromkeys(_ADDRESS_ENV, "{{ ansible_host }}"), **_env(runtimes)},
        "dsv4_flags": _flags(runtimes[0]) | ({} if "unified" in groups else _TRANSFER_FLAGS),
        "dsv4_decode_flags": f"{{{{ {base}.decode_flags }}}}",
        "dsv4_router_python": f"{ROUTER_VENV}/bin/python",
        "dsv4_router_flags": _ROUTER_FLAGS,
        "dsv4_start_timeout": 600,
        "dsv4_soak_seconds": 10,
        # Every host shares this machine's cores, so long prompts are slow.
        "dsv4_parity_max_tokens": 2048,
    }
    for name, value in (more or {}).items():
        variables[name] = {**variables[name], **value} if isinstance(value, dict) else value
    (folder / "group_vars/all.yml").write_text(yaml.safe_dump(variables, sort_keys=False, width=200))
