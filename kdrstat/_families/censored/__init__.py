"""Censored times and competing risks."""
