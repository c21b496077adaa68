"""Asking hosts about their workers."""
