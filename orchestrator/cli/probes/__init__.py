"""The command that asks a model whether it still remembers."""
