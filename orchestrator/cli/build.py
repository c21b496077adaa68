from orchestrator.cli.command import group

app = group("")
