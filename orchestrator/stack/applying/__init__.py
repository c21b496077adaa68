"""Applying a series to its base in memory, and what that shows about the patches."""
