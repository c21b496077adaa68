"""A live server process: its command line, environment and port."""
