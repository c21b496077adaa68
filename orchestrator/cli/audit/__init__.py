"""The commands that audit, now and each night."""
