"""A stack as a git branch, for editing and rebasing."""
