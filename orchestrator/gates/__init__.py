"""Gates: each judges a pair that is out of the router, and gives a verdict with its evidence."""

NAMES = (
    "check",
    "identity",
    "env",
    "logging",
    "generation",
    "encoding",
    "parity",
    "recall",
    "latency",
    "mixed-pairs",
    "soak",
)
"""What --accept takes, beside the names in dsv4_gate_commands."""
