"""How well fits predict held-out rows."""
