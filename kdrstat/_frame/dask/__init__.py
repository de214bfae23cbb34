"""A Dask table read by a formula, one partition at a time."""
