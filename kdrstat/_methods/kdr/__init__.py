"""Kernel dimension reduction. `estimator.fit_kdr` is the way in."""
