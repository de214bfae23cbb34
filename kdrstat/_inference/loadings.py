"""Standard errors, tests and intervals of single loadings."""

from typing import NamedTuple

import numpy as np

from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.selection import thresholds
from kdrstat._inference.solution import Solution
from kdrstat._inference.standard_errors import LoadingErrors
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.truncation import truncated_interval, truncated_pvalues


class LoadingTests(NamedTuple):
    """Each (p, d), and NaN for the terms that a selection dropped."""

    std_error: Floats
    statistic: Floats
    pvalue: Floats
    lower: Floats
    upper: Floats


def loading_errors(solution: Solution, seed: int) -> LoadingErrors:
    """By the sandwich, or for a method that has none by the bootstrap."""
    basis = solution.basis
    found = LoadingErrors(basis, basis, np.full(basis.shape, solution.data.design.n_units - 1))
    if solution.sandwich:
        found = solution.sandwich.loading_errors(basis, solution.geometry)
    elif solution.d:
        found = found._replace(errors=bootstrap(solution, 200, seed, None).standard_errors)
    return found._replace(errors=np.where(solution.kept_columns[:, None], found.errors, np.nan))


def loading_tests(solution: Solution, seed: int, level: float) -> LoadingTests:
    """Of terms that were kept for passing a test, they are conditional on that."""
    centres, errors, freedom = loading_errors(solution, seed)
    statistics = centres / np.where(errors > 0, errors, np.nan)
    known, least = np.nan_to_num(statistics), np.zeros_like(centres)
    if solution.keeps_significant_terms:
        least = thresholds(solution.term_evidence, solution.data.terms.of_column, known)
    lower, upper = (
        centres + (end - known) * errors for end in truncated_interval(known, least, freedom, level)
    )
    pvalues = truncated_pvalues(statistics, least, freedom)
    return LoadingTests(
        errors,
        statistics,
        pvalues,
        np.minimum(lower, solution.basis),
        np.maximum(upper, solution.basis),
    )
