"""Wald tests of sets of columns that hold curves.

Most of a curve's loadings are shrunk to nearly nothing. To test them all would cost power, and they
rest on few rows. So the test takes as many of the best determined combinations as the curve has
effective degrees of freedom.
"""

import numpy as np

from kdrstat._inference.solution import Solution
from kdrstat._methods.model import TestRow
from kdrstat._numerics.arrays import Ints
from kdrstat._variance.influence import LoadingEstimates, Tests, wald_tests

# A curve that is shrunk away is still tested for a trend and one turn.
_LEAST_RANK = 2


def _rank(solution: Solution, columns: Ints) -> int:
    terms = solution.data.terms
    own = terms.of_column[columns]
    counts, freedom = np.bincount(own), np.bincount(own, solution.freedom[columns])
    is_curve = np.isin(np.arange(len(counts)), terms.curves)
    return int(np.where(is_curve, np.clip(freedom.round(), _LEAST_RANK, counts), counts).sum())


def _best_determined(found: LoadingEstimates, count: int) -> LoadingEstimates:
    sizes, axes = np.linalg.eigh(found.gains[0].T @ found.gains[0])
    # What cannot be estimated at all has gains of 0.
    kept = axes[:, sizes > 1e-12 * sizes[-1]][:, :count] if sizes[-1] > 0 else axes
    values, moves, gains, bias = (each @ kept for each in found)
    return LoadingEstimates(values, moves, gains, kept.T @ bias)


def curve_test(solution: Solution, columns: Ints) -> TestRow:
    """That these columns have loadings of 0 on every informative axis."""
    assert solution.sandwich is not None
    if not len(columns):
        return dict.fromkeys(Tests._fields, np.nan)
    influence, n_axes = solution.sandwich.influence, solution.model.n_informative
    found = influence.estimates(columns[None], influence.local.axes[:, :n_axes])
    test = wald_tests(_best_determined(found, n_axes * _rank(solution, columns)), influence.units)
    return {name: each.item() for name, each in test._asdict().items()}
