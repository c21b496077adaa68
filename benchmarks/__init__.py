"""Speed, each figure beside its peer's. docs/performance.md has the results."""
