"""Code that runs on hosts: standard library only, Python 3.9+, relative imports within this package only."""
