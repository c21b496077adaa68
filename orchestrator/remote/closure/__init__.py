"""All that decides how a worker or a router behaves: recording it, and finding what has changed since."""
