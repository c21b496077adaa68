"""Workers as systemd units."""
