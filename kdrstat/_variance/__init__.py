"""The variance of what a fit estimates."""
