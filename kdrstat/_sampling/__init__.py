"""Sampling designs: the one source of subsamples, folds, resamples and sampled units."""
