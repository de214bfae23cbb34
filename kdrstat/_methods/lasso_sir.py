"""Lasso-SIR (Lin, Zhao and Liu 2019): the lasso of each slice's mean score on the predictors."""

import numpy as np

from kdrstat._methods import sir
from kdrstat._methods.model import Model
from kdrstat._methods.slicing import slice_response
from kdrstat._numerics.arrays import one_hot
from kdrstat._numerics.lasso import cross_validated_net
from kdrstat._numerics.stepwise import GroupedRegression
from kdrstat._sample.observations import Observations
from kdrstat._sample.responses import SliceCounts
from kdrstat.exceptions import KdrstatError

# The authors' number of slices, and the fewest rows that a default slice has.
_SLICES, _ROWS_PER_SLICE = 20, 5


def _slice_counts(data: Observations, n_slices: SliceCounts) -> SliceCounts:
    return n_slices or max(2, min(_SLICES, len(data) // _ROWS_PER_SLICE))


def most_directions(data: Observations, n_slices: SliceCounts = None) -> tuple[int, str]:
    return sir.most_directions(data, _slice_counts(data, n_slices))


def fit(data: Observations, d: int, n_slices: SliceCounts = None) -> Model:
    weights, terms = data.weights, data.terms
    standardization = terms.standardization(data.x, weights)
    x, members = (
        standardization(data.x),
        one_hot(slice_response(data, _slice_counts(data, n_slices))),
    )
    sizes = weights @ members
    means = (members.T * weights) @ x / sizes[:, None]
    # As the authors advise, only the n predictors whose means vary most set the scores.
    strongest = np.argsort(-(sizes @ means**2))[: len(data)]
    scores = np.linalg.svd(means[:, strongest] * np.sqrt(sizes)[:, None], full_matrices=False)[0]
    responses = members @ (scores[:, :d] / np.sqrt(sizes / sizes.sum())[:, None])
    folds = data.design.folds(np.random.default_rng(0))
    nets = (
        cross_validated_net(GroupedRegression(x, y[:, None], weights, terms.of_column), folds, 0.0)
        for y in responses.T
    )
    basis = standardization.loadings(np.hstack([net.coefficients for net in nets]))
    if np.linalg.matrix_rank((data.x - standardization.centre) @ basis) < d:
        raise KdrstatError(
            f"The terms that Lasso-SIR keeps span fewer than {d} directions. Lower d."
        )
    kept = np.unique(terms.of_column[basis.any(axis=1)])
    return Model(basis, f"Slices: {len(sizes)}", {"n_slices": len(sizes)}, kept=kept)
