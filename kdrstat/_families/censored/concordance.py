"""Harrell's concordance of predicted risks."""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.measures import Measure, Predictions, tied_risks
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._row_caps import CONCORDANCE_ROWS


def _pair_sums(times: Floats, codes: Ints, risks: Floats, weights: Floats) -> Floats:
    """For each row, the weight of those that it is paired with, and of the concordant ones."""
    (start, stop), events = times.T, codes > 0
    time = stop[events, None]
    pairs = (start < time) & ((stop > time) | ((stop == time) & ~events))
    pairs |= events & (codes != codes[events, None]) & (stop <= time)
    own = risks.T[codes[events] - 1]
    agreements = (1 + np.sign(own[:, events].diagonal()[:, None] - own)) / 2
    both = np.array([pairs, pairs * agreements])
    sums = weights[events] @ both
    sums[:, events] += both @ weights
    return sums


def concordance(data: Observations, risks: Floats, folds: Ints) -> Measure:
    """The concordance of the risks (n, causes).

    It is the share of pairs in which the row that outlasts an event had the lower risk of it. A row
    with a competing event outlasts every event of this cause (Wolbers). Only rows of one fold are
    paired, since the fits of different folds differ in level.
    """
    if draw := data.design.subsample(CONCORDANCE_ROWS):
        data, risks, folds = data.drawn(draw), risks[draw.rows], folds[draw.rows]
    response, weights, sums = data.response, data.weights, np.zeros((2, len(data)))
    for rows in folds == np.unique(folds)[:, None]:
        sums[:, rows] = _pair_sums(
            *(each[rows] for each in (response.values, response.codes, risks, weights))
        )
    pairs, concordant = sums
    total = weights @ pairs + 1e-300
    value = weights @ concordant / total
    influences = 2 * data.size * (concordant - value * pairs) / total
    return Measure("concordance", float(value), influences, data.design, is_mean=False)


def concordance_measures(data: Observations, held_out: Predictions) -> list[Measure]:
    """The risks are the incidences of several causes, and otherwise minus the mean time."""
    risks = tied_risks(held_out.shares if held_out.shares.size else -held_out.means)
    return [concordance(data, risks, held_out.folds)]
