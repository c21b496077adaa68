"""The dsv4ops command."""

from orchestrator.cli import audit, build, encode, init, lab, patch, rollout, status
from orchestrator.cli.command import group

app = group("Patch, roll out and audit SGLang fleets that serve DeepSeek-V4-Flash.")
app.add_typer(patch.app, name="patch")
app.add_typer(lab.app, name="lab")
for module in (init, build, rollout, status, audit, encode):
    app.add_typer(module.app)


def main() -> None:
    app()
