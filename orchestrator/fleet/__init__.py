"""The inventory, and the two ways to a host: Fabric to read it, Ansible to change it."""
