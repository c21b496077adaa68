"""Releases and deployments on disk: building, installing, checking and removing them."""
