"""Docker and Podman, through their own commands."""
