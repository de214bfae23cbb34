"""How much each curve bends, how much it counts, and how well it is known."""

from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.term_tests import pvalues_of, term_tests
from kdrstat._numerics.arrays import Floats
from kdrstat._row_caps import CROSS_FIT_ROWS

_RESAMPLES = 200


class Bends(NamedTuple):
    """For each of the terms' curves."""

    freedom: Floats  # its effective number of loadings in a direction
    pvalues: Floats  # of the test that it is straight; NaN if there is none


def curve_shares(solution: Solution) -> Floats:
    """The variance of each curve over the sum of every term's, in each direction; (curves, d)."""
    terms, squares = solution.data.terms, solution.geometry.sizes(solution.basis) ** 2
    return squares[[terms.columns[j][0] for j in terms.curves]] / squares.sum(axis=0)


def bends(solution: Solution) -> Bends:
    terms, is_kept = solution.data.terms, solution.kept_columns
    columns = [terms.columns[j] for j in terms.curves]
    freedom = np.array([solution.freedom[own].sum() for own in columns])
    cosines = [own[1:][is_kept[own[1:]]] for own in columns]
    # A conditional test has nothing to find here: the cosines are functions of the linear part.
    return Bends(freedom, pvalues_of(term_tests(solution, cosines, quick=True)))


def _sandwich_errors(solution: Solution, contrasts: Floats) -> Floats:
    """Under the wider prior of the tests, so that a curve's smoothing has little bias."""
    sandwich, geometry, basis = solution.sandwich, solution.geometry, solution.basis
    assert sandwich is not None
    influence, data, model = sandwich.influence, sandwich.data, sandwich.model
    roots, standardization = np.sqrt(data.weights)[:, None], model.standardization(data)
    # A change within the subspace is no error.
    slopes = np.linalg.lstsq(solution.scores(data.x) * roots, influence.x * roots)[0]
    weights = contrasts @ standardization.loadings(np.eye(len(basis))) - contrasts @ basis @ slopes
    # An axis that is not informative has no part in the errors of the others.
    axes, leading = influence.local.axes, solution.model.n_determined
    along = geometry.as_scores(model.scoring.matrix @ axes)
    mixing = np.linalg.lstsq(along, geometry.as_scores(basis))[0]
    mixing[leading:, :leading] = 0
    change, moves, gains = (each @ axes @ mixing for each in influence.of_sums(weights))
    jackknife = np.tensordot(influence.units.counts * influence.units.corrections, moves**2, 1)
    model_based = (gains**2).sum(axis=0) * data.design.finite_correction
    return np.sqrt(np.maximum(jackknife, model_based) + change[0] ** 2)


def half_widths(solution: Solution, contrasts: Floats, seed: int) -> Floats:
    """Of the 95% intervals of `contrasts @ basis`; (contrasts, d)."""
    if solution.sandwich:
        errors = _sandwich_errors(solution, contrasts)
    else:
        deviations = bootstrap(solution, _RESAMPLES, seed, None, CROSS_FIT_ROWS).deviations
        errors = np.sqrt(((contrasts @ deviations) ** 2).mean(axis=0))
    return errors * scipy.special.stdtrit(solution.data.design.freedom, 0.975)
