"""Least squares on chosen columns: nested bases, stepwise selection and the lasso."""
