"""Harrell's concordance of predicted times."""

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._sample.observations import Observations

_MOST_PAIRED_ROWS = 4000


def concordance(data: Observations, means: Floats, folds: Ints) -> tuple[float, float]:
    """How often a row that outlasts an event had the longer mean, and the error of that.

    Only rows of one fold are paired, since the fits of different folds differ in level.
    """
    if draw := data.design.subsample(_MOST_PAIRED_ROWS):
        data, means, folds = data.drawn(draw), means[draw.rows], folds[draw.rows]
    (start, stop), events, weights = data.response.values.T, data.response.codes > 0, data.weights
    time = stop[events, None]
    pairs = (start < time) & ((stop > time) | ((stop == time) & ~events))
    pairs &= folds == folds[events, None]
    agreements = (1 + np.sign(means - means[events, None])) / 2
    total = weights[events] @ pairs @ weights + 1e-300
    value = weights[events] @ (pairs * agreements) @ weights / total
    departures = pairs * (agreements - value) / total
    influences = weights[events] @ departures
    influences[events] += departures @ weights
    return float(value), float(np.sqrt(data.design.variances(influences[:, None])[0]))
