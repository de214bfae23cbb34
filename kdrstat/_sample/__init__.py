"""Observations, the kinds of response, and the design by which the rows were sampled."""
