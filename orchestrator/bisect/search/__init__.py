"""Which sets to try next, from the verdicts so far. Pure."""
