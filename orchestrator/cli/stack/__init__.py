"""The commands that start a workspace and build its releases."""
