"""How a unit starts its router. The router retitles itself, so /proc does not tell."""

from __future__ import annotations

from orchestrator.remote.process.start import Program

PACKAGES = ("sglang_router", "smg")
"""As Python imports them. They take the same flags for all that dsv4ops sets."""

ROUTER = Program(
    name="sglang-router",
    python_arguments=(
        *(["-m", f"{package}.launch_router"] for package in PACKAGES),
        *(["-m", module, "launch"] for package in PACKAGES for module in (package, f"{package}.cli")),
    ),
    commands=(["sglang-router", "launch"], ["smg", "launch"], ["amg", "launch"]),
    defaults={"--host": "0.0.0.0", "--port": "30000"},
)
