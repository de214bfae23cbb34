"""A regression that is linear in the columns, and so additive in the curves."""

from typing import NamedTuple

import numpy as np

from kdrstat._data.terms import Terms
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, standard_deviations
from kdrstat._smoothing.loading_step import OnColumns, OnRows
from kdrstat._smoothing.term_variances import (
    LoadingEvidence,
    marginal_chi_squares,
    updated_variances,
)

_ROUNDS = 10


class Additive(NamedTuple):
    slopes: Floats  # (p,)
    left_out: Floats  # (n,): each row's residual from the fit without it


def additive(x: Floats, y: Floats, weights: Floats, terms: Terms) -> Additive:
    """The ridge regression of y (n,) on standardised x (n, p), with a prior variance per term."""
    unit, shares = standard_deviations(y[:, None], weights)[0] + 1e-100, weights[:, None]
    x, target = centred(x, weights), centred(y[:, None], weights) / unit
    system = (OnColumns if len(x) > x.shape[1] else OnRows)(x, shares, shares * target)
    variances = np.full(terms.prior_shape, 1 / terms.n_linear)
    alone, noise = marginal_chi_squares(x, target, weights), np.ones(1)
    found = system.posterior(variances.take(terms.priors), noise)
    for _ in range(_ROUNDS):
        free = max(weights.sum() - 1 - found.determined.sum(), 1)
        noise = weights @ (target - x @ found.means) ** 2 / free + 1e-12
        variances = updated_variances(
            variances, LoadingEvidence(*found[:2], alone), terms.priors, 0
        )
        found = system.posterior(variances.take(terms.priors), noise)
    leverages = shares * (system.score_variances(found, noise) + 1 / weights.sum())
    left_out = (target - x @ found.means) / (1 - leverages).clip(1e-3)
    return Additive(unit * found.means[:, 0], unit * left_out[:, 0])


def most_predictable(x: Floats, targets: Floats, weights: Floats) -> Floats:
    """The combination of centred targets (n, r) that covaries most with standardised columns."""
    return targets @ np.linalg.svd(x.T @ (weights[:, None] * targets), False)[2][0]
