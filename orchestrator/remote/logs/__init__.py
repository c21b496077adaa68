"""Request logs: where they go, turning them on for a while, and searching them."""
