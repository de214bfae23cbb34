"""Resampling, dimension choice, standard errors and tests, on arrays."""
