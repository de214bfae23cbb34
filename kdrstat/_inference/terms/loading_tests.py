"""Estimates, tests and intervals of loadings, and of contrasts among them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.false_discoveries import thresholds
from kdrstat._inference.terms.term_tests import pvalues_of, tests_of_terms
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.truncation import truncated_interval, truncated_pvalues
from kdrstat._variance.derivatives import LoadingEstimator, blocks_for
from kdrstat._variance.estimates import Estimates

_RESAMPLES = 200


class LoadingTests(NamedTuple):
    """Each (p, d), and NaN for the terms that a selection dropped."""

    estimate: Floats
    std_error: Floats
    statistic: Floats
    pvalue: Floats
    lower: Floats
    upper: Floats


def _as_matrix(solution: Solution, contrasts: Any) -> Any:
    every = scipy.sparse.eye_array(len(solution.basis))
    return scipy.sparse.csr_array(every if contrasts is None else contrasts)


def _from_regression(solution: Solution, contrasts: Any) -> Estimates:
    fit, geometry = solution.regressions, solution.geometry
    scaling = fit.coordinates.standardization
    scaling = replace(scaling, centre=0 * scaling.centre)
    own, presented = map(geometry.as_scores, (fit.index.scoring.matrix, solution.basis))
    mixing = np.linalg.lstsq(own, presented)[0]
    blocks = blocks_for(fit, contrasts.shape[0], solution.d)
    steps = (scaling(contrasts[rows].toarray()) for rows in blocks)
    return LoadingEstimator(fit).estimates(steps, mixing)


def loading_estimates(
    solution: Solution, seed: int, contrasts: Any = None, max_rows: int | None = None
) -> Estimates:
    """Of `contrasts @ basis`, by default the loadings; (contrasts, d).

    A method without a link of its own has its loadings, with their bootstrap errors.
    """
    contrasts = _as_matrix(solution, contrasts)
    values, freedom = contrasts @ solution.basis, solution.data.design.freedom
    found = np.array([values, np.nan * values, 0 * values + freedom, 0 * values])
    if len(kept := np.flatnonzero(abs(contrasts) @ solution.kept_columns)) and solution.d:
        if solution.model.kernels:
            found[:, kept] = _from_regression(solution, contrasts[kept])
        else:
            deviations = bootstrap(solution, _RESAMPLES, seed, None, max_rows).deviations
            found[1, kept] = np.sqrt(
                np.mean([(contrasts[kept] @ each) ** 2 for each in deviations], 0)
            )
    return Estimates(*found)


def with_score_tests(
    wald: LoadingTests, pvalues: Floats, freedom: Floats, level: float
) -> LoadingTests:
    """The tests with these p-values where they are not NaN, and with intervals that match.

    Wald's statistic T and the score test's z differ where the likelihood is not quadratic, as
    under a sharp link. A value that lies t standard errors from the estimate, towards 0, gets the
    statistic r with 1 / r^2 = 1 / t^2 + 1 / z^2 - 1 / T^2. That is about t near the estimate, and z
    at 0. Beyond 0 it grows as t does. The interval ends where r reaches the quantile q.
    """
    sizes, signs = np.abs(wald.statistic), np.sign(wald.estimate)
    z, q = (-scipy.special.stdtrit(freedom, p / 2) for p in (pvalues.clip(1e-100), 1 - level))
    with np.errstate(all="ignore"):
        t = np.where(z > q, (q**-2 - z**-2 + sizes**-2) ** -0.5, sizes + q - z)
    near, is_tested = wald.estimate - signs * t * wald.std_error, np.isfinite(t)
    return wald._replace(
        statistic=np.where(is_tested & (pvalues > 1e-100), signs * z, wald.statistic),
        pvalue=np.where(is_tested, pvalues, wald.pvalue),
        lower=np.where(is_tested & (signs > 0), near, wald.lower),
        upper=np.where(is_tested & (signs < 0), near, wald.upper),
    )


def _column_pvalues(solution: Solution, contrasts: Any) -> Floats:
    """For each contrast that is one linear column, the test that it can be left out; else NaN."""
    terms, used = solution.data.terms, _as_matrix(solution, contrasts) != 0
    is_single = used.sum(axis=1) == 1
    of_terms = pvalues_of(tests_of_terms(solution))
    pvalues = np.where(terms.sizes == 1, of_terms, np.nan)[terms.of_column]
    if not solution.keeps_significant_terms:
        others = np.flatnonzero(
            (is_single @ used) & np.isnan(pvalues) & ~terms.are_cosines & ~terms.are_channels
        )
        pvalues[others] = solution.tester(list(others[:, None])).pvalue
    return np.where(is_single, used @ pvalues, np.nan)[:, None]


def loading_tests(
    solution: Solution, seed: int, level: float, contrasts: Any = None
) -> LoadingTests:
    """Of terms that were kept for passing a test, they are conditional on that."""
    found = loading_estimates(solution, seed, contrasts)
    values, errors, freedom, _ = found
    statistics = values / np.where(errors > 0, errors, np.nan)
    pvalues, (lower, upper) = found.pvalues(), found.ends(level)
    if solution.keeps_significant_terms:
        known = np.nan_to_num(statistics)
        least = thresholds(solution.term_evidence, solution.data.terms.of_column, known)
        ends = truncated_interval(known, least, freedom, level)
        lower, upper = (values + (end - known) * errors for end in ends)
        pvalues = truncated_pvalues(statistics, least, freedom)
    tests = LoadingTests(values, errors, statistics, pvalues, lower, upper)
    if solution.d != 1 or not solution.model.kernels:
        return tests
    # With one direction, a loading is 0 exactly when its column can be left out.
    return with_score_tests(tests, _column_pvalues(solution, contrasts), freedom, level)
