"""Code that runs on hosts. It may import itself and the standard library of Python 3.9, and nothing else."""
