"""The commands that roll out and back."""
