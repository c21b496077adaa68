from orchestrator.cli.command import group

app = group("Manage a stack of patches.")
