"""Estimates, tests and intervals of loadings, and of contrasts among them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.false_discoveries import thresholds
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
    contrasts = scipy.sparse.eye_array(len(solution.basis)) if contrasts is None else contrasts
    contrasts = scipy.sparse.csr_array(contrasts)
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


def loading_tests(
    solution: Solution, seed: int, level: float, contrasts: Any = None
) -> LoadingTests:
    """Of terms that were kept for passing a test, they are conditional on that."""
    found = loading_estimates(solution, seed, contrasts)
    values, errors, freedom, _ = found
    statistics = values / np.where(errors > 0, errors, np.nan)
    if not solution.keeps_significant_terms:
        return LoadingTests(values, errors, statistics, found.pvalues(), *found.ends(level))
    known = np.nan_to_num(statistics)
    least = thresholds(solution.term_evidence, solution.data.terms.of_column, known)
    ends = (
        values + (end - known) * errors for end in truncated_interval(known, least, freedom, level)
    )
    return LoadingTests(
        values, errors, statistics, truncated_pvalues(statistics, least, freedom), *ends
    )
