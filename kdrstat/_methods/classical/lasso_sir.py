"""Lasso-SIR (Lin, Zhao and Liu 2019): the lasso of each slice's mean score on the predictors."""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.responses import SliceCounts
from kdrstat._methods.candidate import cell_means, check_cost
from kdrstat._methods.classical.slicing import slice_response
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Ints
from kdrstat._numerics.least_squares.lasso import cross_validated_lasso
from kdrstat._numerics.least_squares.stepwise import GroupedRegression
from kdrstat.exceptions import KdrstatError

# The authors' number of slices, and the fewest rows that a default slice has.
_SLICES, _ROWS_PER_SLICE = 20, 5


def _slices(data: Observations, n_slices: SliceCounts) -> Ints:
    return slice_response(data, n_slices or max(2, min(_SLICES, len(data) // _ROWS_PER_SLICE)))


def most_directions(data: Observations, n_slices: SliceCounts = None) -> tuple[int, str]:
    count = int(_slices(data, n_slices).max()) + 1
    return count - 1, f"Lasso-SIR with {count} {data.response.slice_noun} has no more"


def check_request(data: Observations, d: int, n_slices: SliceCounts = None) -> None:
    check_cost("Lasso-SIR", data, 4 * data.x.size, 1e4 * d * data.x.size)


def fit(data: Observations, d: int, n_slices: SliceCounts = None) -> Model:
    weights, terms, slices = data.weights, data.terms, _slices(data, n_slices)
    standardization = terms.standardization(data.x, weights)
    x, sizes = standardization(data.x), np.bincount(slices, weights)
    means = cell_means(x, slices, weights)
    # As the authors advise, only the n predictors whose means vary most set the scores.
    strongest = np.argsort(-(sizes @ means**2))[: len(data)]
    scores = np.linalg.svd(means[:, strongest] * np.sqrt(sizes)[:, None], full_matrices=False)[0]
    responses = (scores[:, :d] / np.sqrt(sizes / sizes.sum())[:, None])[slices]
    if draw := data.design.validation_sample(None):
        x, responses, data = x[draw.rows], responses[draw.rows], data.drawn(draw)
    folds, weights = data.design.folds(np.random.default_rng(0)), data.weights
    lassos = [
        cross_validated_lasso(GroupedRegression(x, y[:, None], weights, terms.of_column), folds)
        for y in responses.T
    ]
    basis = standardization.loadings(np.hstack([each.coefficients for each in lassos]))
    if np.linalg.matrix_rank((data.x - standardization.centre) @ basis) < d:
        raise KdrstatError(
            f"The terms that Lasso-SIR keeps span fewer than {d} directions. Lower d."
        )
    kept = np.unique(terms.of_column[basis.any(axis=1)])
    converged = all(each.converged for each in lassos)
    return Model(basis, {"n_slices": len(sizes)}, converged, kept=kept)
