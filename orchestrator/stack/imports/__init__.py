"""Bringing patches and hand edits into a stack."""
