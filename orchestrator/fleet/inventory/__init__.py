"""Reading an Ansible inventory into the model of a fleet."""
