"""Making bare hosts ready."""
