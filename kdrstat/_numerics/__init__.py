"""Kernels, low-rank factors, kernel ridge regression and subspace geometry."""
