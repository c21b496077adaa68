"""How a unit starts its router. The router retitles itself, so /proc does not tell."""

from __future__ import annotations

from orchestrator.remote.process.start import Program

ROUTER = Program(
    name="sglang-router",
    python_arguments=(["-m", "sglang_router.launch_router"], ["-m", "sglang_router", "launch"]),
    commands=(["sglang-router", "launch"], ["smg", "launch"], ["amg", "launch"]),
    defaults={"--host": "0.0.0.0", "--port": "30000"},
)
