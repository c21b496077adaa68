"""Building a release from a stack."""
