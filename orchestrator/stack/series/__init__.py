"""A stack's own files: the series, the patches and their headers."""
