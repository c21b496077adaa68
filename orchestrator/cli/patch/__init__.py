"""The `patch` commands."""
