"""What the workers and routers are doing now."""
