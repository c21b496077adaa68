"""The commands that show what a model should see, and what it saw."""
