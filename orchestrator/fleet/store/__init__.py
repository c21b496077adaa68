"""The fleet's lease and the records of its runs."""
