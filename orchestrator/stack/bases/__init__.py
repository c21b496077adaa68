"""What a series is applied to: a wheel or a git commit, held to its pin."""
