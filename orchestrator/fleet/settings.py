"""The dsv4_* variables of an inventory."""

import json
import re
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from orchestrator.errors import BadInput, did_you_mean
from orchestrator.remote import defaults
from orchestrator.remote.containers import options
from orchestrator.remote.containers.image import IMAGE_REFERENCE
from orchestrator.remote.masking import PLACEHOLDER
from orchestrator.remote.process.flags import values_of
from orchestrator.remote.systemd.unitsyntax import VARIABLE_NAME

Role = str
"""What a worker does in its group. The fleet's topology says which roles make one."""
ROLES: tuple[Role, ...] = ("prefill", "decode", "unified")
"""The roles that an inventory can give."""
_PREFIX = "dsv4_"
_LAYERED = ("env", "flags", "service")
OWN_FLAGS = {
    "model-path": "model_path",
    "model": "model_path",
    "served-model-name": "model_name",
    "host": "bind",
    "port": "port",
    "disaggregation-bootstrap-port": "bootstrap_port",
    "api-key": "api_key",
    "admin-api-key": "admin_api_key",
}
OWN_ROUTER_FLAGS = ("--prefill", "--decode", "--worker-urls", "--pd-disaggregation", "--port", "--api-key")
"""These follow from the workers, and from other inventory variables than dsv4_router_flags."""
SPAN_FLAGS = ("--nnodes", "--node-rank", "--dist-init-addr", "--nccl-init-addr")
"""dsv4ops sets these for a worker that has dsv4_nodes."""
_OWN_DIRECTIVES = ("ExecStart", "Environment", "EnvironmentFile", "User", "WorkingDirectory", "Type")


def as_text(value: Any) -> str:
    """1 and 0 are the only spellings of a boolean that every reader in SGLang understands."""
    if isinstance(value, bool):
        return "1" if value else "0"
    text = json.dumps(value) if isinstance(value, dict | list) else str(value)
    if "\0" in text:
        raise ValueError("a value holds a NUL character")
    return text


def _mapping(value: Any) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping | None):
        raise ValueError(f"must be a mapping of names to values, not a {type(value).__name__}")
    return value or {}


def _env(value: Any) -> dict[str, str]:
    for name in _mapping(value):
        if not VARIABLE_NAME.fullmatch(str(name)) or str(name).startswith("DSV4OPS_"):
            raise ValueError(f'"{str(name).partition("=")[0]}" cannot be the name of a variable here')
    return {str(name): as_text(each) for name, each in _mapping(value).items() if each is not None}


def _flag_name(name: Any) -> str:
    return str(name).lstrip("-").replace("_", "-")


def _flags(value: Any) -> dict[str, list[str]]:
    """true is a switch; false and null leave the flag out; a list is several values; a mapping is JSON."""
    flags = {}
    for name, each in _mapping(value).items():
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", _flag_name(name)):
            raise ValueError(f'"{re.split("[ =]", str(name))[0]}..." is not the name of a flag: write "name: value"')
        if each is not None and each is not False:
            values = values_of(each)
            flags[f"--{_flag_name(name)}"] = [as_text(item) for item in values]
    return flags


def _worker_flags(flags: dict[str, list[str]]) -> dict[str, list[str]]:
    for flag in flags:
        if flag[2:] in OWN_FLAGS:
            raise ValueError(f"set {_PREFIX}{OWN_FLAGS[flag[2:]]} in place of {flag}")
        if flag in ("--disaggregation-mode", "--config"):
            raise ValueError(f"dsv4ops sets {flag} itself")
    return flags


def _service(value: Any) -> dict[str, str]:
    directives = {str(key): as_text(each) for key, each in _mapping(value).items() if each is not None}
    for key, text in directives.items():
        if key in _OWN_DIRECTIVES:
            other_way = ": use dsv4_working_folder" if key == "WorkingDirectory" else ""
            raise ValueError(f"dsv4ops sets {key}= itself{other_way}")
        if not key.isalnum() or re.search(r"[\r\n]|\\$", text):
            raise ValueError(f'"{key}" must be one systemd directive, on one line')
    return directives


def _prefix(value: Any) -> list[str]:
    """Text is split as a shell would split it, and nothing in it is expanded."""
    if not isinstance(value, str | list):
        raise ValueError(f"must be a command, as text or as a list of words, not a {type(value).__name__}")
    words = [as_text(word) for word in (_shell_words(value) if isinstance(value, str) else value)]
    if words and not re.fullmatch(r"(/[\w+@.-]+)+|\w[\w+.-]*", words[0]):
        raise ValueError(f'"{words[0].partition("=")[0]}" is not a program\'s name or absolute path')
    return words


def _router_service(value: Any) -> dict[str, list[str]]:
    """A list repeats a directive. Unit.After is After= in the section [Unit]."""
    directives = {}
    for key, each in _mapping(value).items():
        if key in ("ExecStart", "Environment", "EnvironmentFile", "User"):
            raise ValueError(f"dsv4ops sets {key}= itself")
        texts = [as_text(item) for item in (each if isinstance(each, list) else [each]) if item is not None]
        is_name = re.fullmatch(r"((Unit|Install)\.)?[A-Za-z][A-Za-z0-9-]*", str(key))
        if not is_name or any(re.search(r"[\r\n]|\\$", text) for text in texts):
            raise ValueError(f'"{key}" must be one systemd directive, on one line')
        if texts:
            directives[str(key)] = texts
    return directives


def _shell_words(text: str) -> list[str]:
    """It may have been pasted from a script, with a backslash at the end of each line."""
    return shlex.split(text.replace("\\\n", " "))


def _container_args(value: Any) -> list[str]:
    """Text, and each entry of a list that has a space after its option, is split as a shell would split it."""
    if not isinstance(value, str | list):
        raise ValueError(f"must be options, as text or as a list, not a {type(value).__name__}")
    entries = [as_text(entry) for entry in (value if isinstance(value, list) else _shell_words(value))]
    words = [word for entry in entries for word in (shlex.split(entry) if re.match(r"-[\w-]+\s", entry) else [entry])]
    given, rest = options.split([f"--{PLACEHOLDER}=" if word == PLACEHOLDER else word for word in words])
    if rest:
        raise ValueError("it holds a word that is no option; the image goes in dsv4_image, and flags in dsv4_flags")
    for name in map(options.name_of, given):
        if name in options.OURS:
            raise ValueError(f"leave out --{name}: {options.OURS[name]}")
    return given


def _requirements(lines: list[str]) -> list[str]:
    for number, line in enumerate(lines, 1):
        try:
            Requirement(line)
        except InvalidRequirement:
            # Not quoted: a URL can hold a password.
            raise ValueError(f"entry {number} is not like NAME, NAME==VERSION or NAME @ URL") from None
    return [str(Requirement(line)) for line in lines]


def _front_url(url: str) -> str:
    if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[\w./~%-]*)?", url, re.ASCII):
        raise ValueError(
            "must be like https://llm.example/v1, with no password or query; a key goes in dsv4_front_api_key"
        )
    return url.rstrip("/").removesuffix("/v1")


def _matching(pattern: str, what: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f'"{value}" is not {what}')
        return value

    return AfterValidator(check)


_Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]
_Flags = Annotated[dict[str, list[str]], BeforeValidator(_flags)]
_Port = Annotated[int, Field(gt=0, lt=65536)]
_Seconds = Annotated[float, Field(ge=0)]
_Address = Annotated[str, _matching(r"[\w.:-]+", "a host name or an address")]
_User = Annotated[str, _matching(r"[A-Za-z_][\w.-]*", "a user's name")]
_Unit = Annotated[
    str, _matching(r"[\w][\w.@-]*", "a unit's name"), AfterValidator(lambda name: name.removesuffix(".service"))
]
_PlainPath = Annotated[
    str,
    AfterValidator(lambda path: path.rstrip("/")),
    _matching(r"(/[\w+@.-]+)+", "an absolute path without spaces or special characters"),
]


class Settings(BaseModel):
    """One worker's or router's view. docs/inventory.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, protected_namespaces=())

    stack: str | None = None
    root: _PlainPath = "/opt/dsv4ops"
    user: _User = "sglang"
    python: _PlainPath | None = None
    system_python: str = "python3"
    runtime_lock: str | None = None
    packages: Annotated[_Names, AfterValidator(_requirements)] = Field([], repr=False)
    wheelhouse: str | None = None
    index_url: str | None = Field(None, repr=False)

    image: Annotated[str, _matching(IMAGE_REFERENCE, "an image's name, such as lmsysorg/sglang:TAG")] | None = None
    container_args: Annotated[list[str], BeforeValidator(_container_args)] = Field([], repr=False)
    container_engine: Literal["docker", "podman"] = "docker"
    nodes: _Names = []
    rendezvous: Annotated[str, _matching(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", "like HOST:PORT")] | None = None

    model_path: str | None = None
    model_name: str | None = None
    checkpoint: Annotated[
        Literal["preview", "0731", "v4.1"] | None,
        BeforeValidator(lambda value: "0731" if value in (0o731, 731) else value),
    ] = None  # YAML reads an unquoted 0731 as an octal number
    unit: _Unit | None = None
    address: _Address | None = None
    bind: _Address | None = None
    port: _Port = defaults.PORT
    bootstrap_port: _Port = defaults.BOOTSTRAP_PORT
    api_key: str | None = Field(None, repr=False)
    admin_api_key: str | None = Field(None, repr=False)
    env: Annotated[dict[str, str], BeforeValidator(_env)] = Field({}, repr=False)
    flags: Annotated[_Flags, AfterValidator(_worker_flags)] = Field({}, repr=False)
    service: Annotated[dict[str, str], BeforeValidator(_service)] = {}
    launch_prefix: Annotated[list[str], BeforeValidator(_prefix)] = []
    before_start: Annotated[_Names, AfterValidator(lambda lines: list(map(as_text, lines)))] = Field([], repr=False)
    working_folder: Annotated[str, _matching(r"/([^\0\r\n]*[^\s\\])?", "an absolute path")] | None = None

    env_ignore: _Names = []
    plugins: _Names = []
    sampling: dict[Literal["temperature", "top_p", "top_k", "min_p", "repetition_penalty"], float] = {}
    gpu_model: str | None = None
    gpu_compute_cap: Annotated[str, _matching(r"\d+\.\d", 'a compute capability such as "12.0"')] | None = None
    gpu_driver: str | None = None

    front_url: Annotated[str, AfterValidator(_front_url)] | None = None
    front_api_key: str | None = Field(None, repr=False)

    router_unit: _Unit = "sglang-dsv4-router"
    router_port: _Port = 8000
    router_python: _PlainPath | None = None
    router_package: str = "sglang-router==0.3.2"
    router_api_key: str | None = Field(None, repr=False)
    router_flags: _Flags = Field({}, repr=False)
    router_user: _User | None = None
    router_env: Annotated[dict[str, str], BeforeValidator(_env)] = Field({}, repr=False)
    router_service: Annotated[dict[str, list[str]], BeforeValidator(_router_service)] = Field({}, repr=False)
    router_drop: _Names = []
    withdraw_command: Annotated[str, AfterValidator(as_text)] | None = Field(None, repr=False)
    admit_command: Annotated[str, AfterValidator(as_text)] | None = Field(None, repr=False)

    start_timeout: _Seconds = 1800
    drain_timeout: _Seconds = 600
    prefill_pause: _Seconds = 10
    wave_size: Annotated[int, Field(gt=0)] = 1
    min_serving: Annotated[int, Field(gt=0)] = 1
    keep_rollouts: Annotated[int, Field(gt=0)] = 3
    cache_budget_gb: Annotated[float, Field(ge=0)] = 20
    warm_up_tokens: Annotated[int, Field(ge=0)] | None = None
    soak_seconds: _Seconds = 300
    soak_max_error_rate: Annotated[float, Field(ge=0, le=1)] = 0.01
    parity_max_tokens: Annotated[int, Field(ge=128)] = 32768
    parity_floor: Annotated[float, Field(ge=0)] = 0.25
    latency_max_ratio: Annotated[float, Field(gt=1)] = 1.25
    gate_commands: dict[str, str] = {}
    gate_timeout: Annotated[float, Field(gt=0)] = 900

    @model_validator(mode="before")
    @classmethod
    def _drop_router_flags_that_are_off(cls, values: dict[str, Any]) -> dict[str, Any]:
        """`name: false` says that the router is to go without the flag, which leaving it out does not."""
        flags, dropped = values.get("router_flags"), values.get("router_drop", [])
        if not isinstance(flags, Mapping):
            return values
        off = [f"--{_flag_name(name)}" for name, value in flags.items() if value is None or value is False]
        return {**values, "router_drop": [*(dropped if isinstance(dropped, list) else [dropped]), *off]}

    def ignores(self, variable: str) -> bool:
        return any(fnmatchcase(variable, pattern) for pattern in self.env_ignore)


_PER_ROLE = (
    *("unit", "port", "address", "bind", "python", "user", "model_path", "wave_size", "min_serving"),
    *("launch_prefix", "before_start", "working_folder", *_LAYERED),
    *("image", "container_args", "container_engine", "nodes", "rendezvous"),
)
KNOWN_VARIABLES = {
    *(_PREFIX + name for name in Settings.model_fields),
    *(f"{_PREFIX}{role}_{name}" for role in ROLES for name in _PER_ROLE),
    *(f"{_PREFIX}host_{role}{name}" for role in ("", *(f"{each}_" for each in ROLES)) for name in _LAYERED),
}


def read_settings(host: str, variables: Mapping[str, Any], role: Role | None) -> Settings:
    for name in variables:
        if name.startswith(_PREFIX) and name not in KNOWN_VARIABLES:
            raise BadInput(f'inventory: {host}: "{name}" is not a setting', did_you_mean(name, KNOWN_VARIABLES))
    values: dict[str, Any] = {}
    sources = {}
    for name in Settings.model_fields:
        scopes = ["", f"{role}_", "host_", f"host_{role}_"]
        for variable in (f"{_PREFIX}{scope}{name}" for scope in scopes):
            if variables.get(variable) is None:
                continue
            value, sources[name] = variables[variable], variable
            if name in _LAYERED:
                # Judged alone first, so that an error names the layer that is at fault.
                _validate(host, {name: value}, sources)
                layer = {_flag_name(key) if name == "flags" else key: each for key, each in value.items()}
                value = {**values.get(name, {}), **layer}
            values[name] = value
    return _validate(host, values, sources)


def _validate(host: str, values: Mapping[str, Any], sources: Mapping[str, str]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        cause = error["msg"].removeprefix("Value error, ")
        # Not chained: pydantic's own text quotes the input, which may be a key.
        raise BadInput(f"inventory: {host}: {sources[str(error['loc'][0])]}: {cause}") from None
