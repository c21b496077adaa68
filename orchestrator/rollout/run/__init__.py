"""Carrying a plan out, and undoing it."""
