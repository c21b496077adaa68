"""The commands that take a fleet on, and show its state."""
