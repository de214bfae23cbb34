"""Kernel regression on a kernel: its tuning, its response features and its predictions."""
