"""Harrell's concordance of predicted risks."""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.measures import Measure, Predictions, tied_risks
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._row_caps import CONCORDANCE_ROWS


def concordance(data: Observations, risks: Floats, folds: Ints) -> Measure:
    """The concordance of the risks (n, causes).

    It is the share of pairs in which the row that outlasts an event had the lower risk of it. A row
    with a competing event outlasts every event of this cause (Wolbers). Only rows of one fold are
    paired, since the fits of different folds differ in level.
    """
    if draw := data.design.subsample(CONCORDANCE_ROWS):
        data, risks, folds = data.drawn(draw), risks[draw.rows], folds[draw.rows]
    (start, stop), events, weights = data.response.values.T, data.response.codes > 0, data.weights
    time, codes = stop[events, None], data.response.codes
    pairs = (start < time) & ((stop > time) | ((stop == time) & ~events))
    pairs |= events & (codes != codes[events, None]) & (stop <= time)
    pairs &= folds == folds[events, None]
    own = risks.T[codes[events] - 1]
    agreements = (1 + np.sign(own[:, events].diagonal()[:, None] - own)) / 2
    total = weights[events] @ pairs @ weights + 1e-300
    value = weights[events] @ (pairs * agreements) @ weights / total
    departures = pairs * (agreements - value) / total
    influences = weights[events] @ departures
    influences[events] += departures @ weights
    return Measure("concordance", float(value), influences * data.size, data.design)


def concordance_measures(data: Observations, held_out: Predictions) -> list[Measure]:
    """The risks are the incidences of several causes, and otherwise minus the mean time."""
    risks = tied_risks(held_out.shares if held_out.shares.size else -held_out.means)
    return [concordance(data, risks, held_out.folds)]
