"""Reaching hosts: Fabric to read them, Ansible to change them."""
