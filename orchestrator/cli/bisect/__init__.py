"""The `bisect` commands."""
