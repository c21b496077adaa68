"""One audit, in the forms that people and machines read."""
