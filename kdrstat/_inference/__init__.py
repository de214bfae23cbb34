"""Inference about a fit: its dimension, stability, standard errors, tests and held-out loss."""
