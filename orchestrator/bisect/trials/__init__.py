"""Running and judging one set: on this machine, or on workers that a bisect has reserved."""
