"""Standard errors, tests and intervals of single loadings."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.solution import Solution
from kdrstat._inference.standard_errors import Contrasts, LoadingErrors
from kdrstat._inference.terms.false_discoveries import thresholds
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.truncation import truncated_interval, truncated_pvalues
from kdrstat._row_caps import CROSS_FIT_ROWS
from kdrstat._sampling.design import N_FOLDS
from kdrstat.exceptions import KdrstatError

# The jackknife of five folds is so many times the true error once in a hundred.
_CONTRADICTING = float(np.sqrt(scipy.special.chdtri(N_FOLDS - 1, 0.01) / (N_FOLDS - 1)))


class LoadingTests(NamedTuple):
    """Each (p, d), and NaN for the terms that a selection dropped."""

    std_error: Floats
    statistic: Floats
    pvalue: Floats
    lower: Floats
    upper: Floats


def _refits(solution: Solution, seed: int) -> list[Model]:
    """Of the folds; none if those are not of all the rows, or cannot be fitted."""
    with suppress(KdrstatError):
        cross_fit = solution.cross_fits.on(CROSS_FIT_ROWS, seed)
        if not cross_fit.data.design.is_subsample:
            return cross_fit.models(solution.d)
    return []


def _refit_errors(solution: Solution, refits: list[Model], contrasts: Contrasts) -> Floats:
    """By the jackknife of the folds.

    Several directions, or a weak one, can have rival optima, which a linearisation does not see.
    """
    if not (bases := [each.basis for each in refits if each.d == solution.d]):
        return np.zeros(solution.basis.shape)
    moves = contrasts(solution.geometry.aligned(np.array(bases), solution.basis) - solution.basis)
    return np.sqrt((N_FOLDS - 1) * (moves**2).mean(axis=0) * solution.data.design.finite_correction)


def _selection_is_in_doubt(solution: Solution, refits: list[Model]) -> bool:
    """Whether the fit keeps faint terms, or most folds keep a term that it dropped."""
    if not solution.keeps_significant_terms:
        return solution.model.kept is not None
    # A fold of "auto" may be dense, which says nothing of the dropped terms.
    sparse = (each for each in refits if each.kept is not None)
    return sum(each.basis[~solution.kept_columns].any() for each in sparse) > N_FOLDS / 2


def loading_errors(
    solution: Solution, seed: int, contrasts: Contrasts = np.asarray
) -> LoadingErrors:
    """By the sandwich, or for a method that has none by the bootstrap."""
    basis = contrasts(solution.basis)
    found = LoadingErrors(basis, basis, np.full(basis.shape, solution.data.design.freedom))
    if solution.sandwich:
        found = solution.sandwich.loading_errors(solution.basis, solution.geometry, contrasts)
        has_rivals = solution.model.n_informative != 1
        refits = _refits(solution, seed) if has_rivals or solution.model.kept is not None else []
        if (in_doubt := _selection_is_in_doubt(solution, refits)) or has_rivals:
            errors = _refit_errors(solution, refits, contrasts)
            is_contradicted = errors > (1 if in_doubt else _CONTRADICTING) * found.errors
            found = found._replace(errors=np.where(is_contradicted, errors, found.errors))
    elif solution.d:
        deviations = contrasts(bootstrap(solution, 200, seed, None).deviations)
        found = found._replace(errors=np.sqrt((deviations**2).mean(axis=0)))
    return found._replace(errors=np.where(solution.kept_columns[:, None], found.errors, np.nan))


def loading_tests(
    solution: Solution, seed: int, level: float, contrasts: Contrasts = np.asarray
) -> LoadingTests:
    """Of terms that were kept for passing a test, they are conditional on that."""
    centres, errors, freedom = loading_errors(solution, seed, contrasts)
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
        np.minimum(lower, contrasts(solution.basis)),
        np.maximum(upper, contrasts(solution.basis)),
    )
