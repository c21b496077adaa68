"""The command that times a candidate."""
