"""What starts, stops and restores workers."""
