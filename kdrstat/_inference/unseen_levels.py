"""Rows for cross-validation, where folds cannot learn the levels of a conditioning factor.

A subject's own level cannot be predicted if whole subjects are held out. In a matched set, the rows
that stay in the fit say the opposite of the one that is held out. So such a factor is left out, and
the predictors are centred within its levels, as in a regression with fixed effects.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._numerics.arrays import Ints
from kdrstat._numerics.least_squares.span import stratum_means
from kdrstat._numerics.moments import mean
from kdrstat._numerics.row_keys import row_keys

# A factor cannot be learned if most held-out rows have fewer rows of their level than this in the
# other folds.
_LEAST_ROWS = 4


def _is_unseen(levels: Ints, folds: Ints) -> bool:
    counts = np.zeros((levels.max() + 1, folds.max() + 1))
    np.add.at(counts, (levels, folds), 1)
    return bool(np.median(counts.sum(axis=1)[levels] - counts[levels, folds]) < _LEAST_ROWS)


def _centred_within(data: Observations, levels: Ints) -> Observations:
    x = data.x - stratum_means(data.x, levels, data.weights)
    # A column that is constant within the levels would be left with its rounding errors.
    x[:, np.ptp(x, axis=0) <= 1e-9 * np.ptp(data.x, axis=0)] = 0
    return replace(data, x=x + mean(data.x, data.weights))


class UnseenFactors(NamedTuple):
    """Which factors were left out."""

    given: np.ndarray = np.zeros(0, dtype=bool)  # for each column of the covariates
    groups: bool = False

    def __bool__(self) -> bool:
        return self.groups or bool(self.given.any())


def without_unseen_levels(data: Observations, folds: Ints) -> tuple[Observations, UnseenFactors]:
    """These rows themselves, if the folds can learn every factor."""
    given, is_unseen = data.given, np.zeros(data.given_values.shape[1], dtype=bool)
    has_unseen_groups = False
    if data.groups is not None and (has_unseen_groups := _is_unseen(data.groups, folds)):
        data = replace(_centred_within(data, data.groups), groups=None)
    for term in np.flatnonzero(np.bincount(given.terms) > 1) if given else ():
        own = given is not None and given.terms == term
        levels = np.unique(row_keys(data.given_values[:, own]), return_inverse=True)[1]
        if levels.max() <= np.sum(own) and _is_unseen(levels, folds):
            data, is_unseen = _centred_within(data, levels), is_unseen | own
    if given and is_unseen.any():
        data = replace(data, given=given.without(is_unseen))
    return data, UnseenFactors(is_unseen, has_unseen_groups)
