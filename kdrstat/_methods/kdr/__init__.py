"""Kernel dimension reduction. `estimator.fit` is the way in."""
