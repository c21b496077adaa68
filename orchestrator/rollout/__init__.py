"""Moving a fleet from what it runs to what is declared, and back."""
