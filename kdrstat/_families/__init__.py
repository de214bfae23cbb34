"""For each kind of response: its likelihood, and what a fit predicts of it."""
