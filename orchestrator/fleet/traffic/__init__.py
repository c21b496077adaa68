"""Which workers get requests from clients."""
