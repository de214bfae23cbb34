"""The estimators: observations in, an estimate out."""
