"""How much each curve bends, and how much it counts."""

from typing import NamedTuple

import numpy as np

from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.term_tests import pvalues_of, term_tests
from kdrstat._numerics.arrays import Floats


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
