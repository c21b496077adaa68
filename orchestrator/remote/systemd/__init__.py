"""What systemd knows: units, their files and their journals."""
