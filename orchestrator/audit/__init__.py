"""Is each worker what was declared? Facts are gathered once; pure checks turn them into findings."""
