"""The dsv4ops command."""

from orchestrator.cli import adopt, audit, bisect, build, demo, encode, init, lab, patch, rollout, status, trace
from orchestrator.cli.command import group

app = group("Patch, roll out and audit SGLang fleets that serve DeepSeek-V4-Flash.")
app.add_typer(patch.app, name="patch")
app.add_typer(bisect.app, name="bisect")
app.add_typer(lab.app, name="lab")
for module in (init, build, adopt, rollout, status, audit, encode, trace, demo):
    app.add_typer(module.app)


def main() -> None:
    app()
