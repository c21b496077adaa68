"""A stand-in for SGLang, for fault and scale tests. tests/lab/contract.py holds it to what the real one does."""
