"""What a rollout would do, and the reasons not to start. Nothing here changes a host."""
