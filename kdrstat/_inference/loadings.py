"""Standard errors, tests and intervals of single loadings."""

from typing import Any, NamedTuple

import numpy as np

from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.selection import thresholds
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.truncation import truncated_interval, truncated_pvalues


class LoadingTests(NamedTuple):
    """Each (p, d), and NaN for the terms that a selection dropped."""

    std_error: Floats
    statistic: Floats
    pvalue: Floats
    lower: Floats
    upper: Floats


def loading_errors(solution: Solution, seed: int) -> tuple[Floats, Any]:
    """Standard errors (p, d) and their degrees of freedom, by the sandwich or the bootstrap."""
    errors, freedom = solution.basis, np.asarray(solution.data.design.n_units - 1)
    if solution.sandwich:
        errors, freedom = solution.sandwich.loading_errors(solution.basis, solution.geometry)
    elif solution.d:
        errors = bootstrap(solution, 200, seed, None).standard_errors
    return np.where(solution.kept_columns[:, None], errors, np.nan), freedom


def loading_tests(solution: Solution, seed: int, level: float) -> LoadingTests:
    """Of terms that were kept for passing a test, they are conditional on that."""
    estimates, (errors, freedom) = solution.basis, loading_errors(solution, seed)
    statistics = estimates / np.where(errors > 0, errors, np.nan)
    known, least = np.nan_to_num(statistics), np.zeros_like(estimates)
    if solution.keeps_clear_terms:
        least = thresholds(solution.term_evidence, solution.data.terms.of_column, known)
    lower, upper = truncated_interval(known, least, freedom, level)
    return LoadingTests(
        errors,
        statistics,
        truncated_pvalues(statistics, least, freedom),
        estimates + (lower - known) * errors,
        estimates + (upper - known) * errors,
    )
