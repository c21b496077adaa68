"""What a worker has unless it is told otherwise."""

PORT = 30000
BOOTSTRAP_PORT = 8998


def unit_of(role: str) -> str:
    return "sglang-dsv4" if role == "unified" else f"sglang-dsv4-{role}"
