"""Finding the patches that cause a regression. `space`, `splits`, `search` and `flaky` are pure."""
