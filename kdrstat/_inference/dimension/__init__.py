"""How many directions are needed."""
