"""Requests whose right outcome is known, and the ways to send them."""
