"""What did the model see? Finding a request in the logs, and judging its prompt."""
