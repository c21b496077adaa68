"""Unified diffs: reading them, writing them, and finding where a hunk fits."""
