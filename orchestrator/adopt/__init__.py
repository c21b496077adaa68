"""Describing a hand-run fleet, so that it can be managed."""
