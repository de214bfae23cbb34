"""Fits to several imputations of one table: their common subspace, and Rubin's rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._families.outcomes import Outcomes
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.loading_tests import loading_estimates
from kdrstat._methods.model import Model, TestRow
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.subspace import complement, orthonormal
from kdrstat._sampling.independent import Independent
from kdrstat._variance.estimates import Estimates


class PooledEstimates(NamedTuple):
    estimates: Estimates
    missing_information: Floats  # as a fraction
    increase: Floats  # the variance that the imputations add, over that within them


def rubins_rules(each: Estimates) -> PooledEstimates:
    """Pool arrays (imputations, ...), with Barnard and Rubin's degrees of freedom."""
    m, complete = len(each.values), each.freedom.mean(axis=0)
    between = (1 + 1 / m) * each.values.var(axis=0, ddof=1)
    within = (each.errors**2).mean(axis=0)
    total = within + between
    share = between / (total + 1e-300)
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    # Where the fits have next to no variance of their own, the formula would fall to 0.
    freedom = (1 / (share**2 / (m - 1) + 1 / (observed + 1e-300))).clip(1)
    found = Estimates(each.values.mean(axis=0), np.sqrt(total), freedom)
    return PooledEstimates(
        found,
        share + (1 - share) * 2 / (freedom + 3),
        between / (within + 1e-30 * between + 1e-300),
    )


def stacked(each: Sequence[Estimates]) -> Estimates:
    return Estimates(*np.array([own[:3] for own in each]).swapaxes(0, 1))


def joined(each: Sequence[Estimates]) -> Estimates:
    """The estimates of one fit, or those of several by Rubin's rules."""
    return each[0] if len(each) == 1 else rubins_rules(stacked(each)).estimates


def mean_limits(each: Sequence[Outcomes]) -> Floats:
    """(2, outcomes): the least and the greatest value that a mean can have in any of the fits."""
    found = [own.limits for own in each]
    return np.array([np.min(found, axis=0)[0], np.max(found, axis=0)[1]])


def combined_test(tests: Sequence[TestRow], increase: float) -> TestRow:
    """An F test from the mean chi-square, and the estimates' relative `increase` in variance.

    Each p-value becomes a chi-square with the same tail, and so keeps its small-sample correction.
    If the increase is NaN, the spread of the chi-squares gives it (the test D2 of Li, Meng,
    Raghunathan and Rubin). That loses power, as a large statistic varies with its standard error.
    """
    m, pvalues = len(tests), np.array([row["pvalue"] for row in tests])
    k = max(np.nan_to_num([1, *(row.get("df", 1) for row in tests)]))
    squares = scipy.special.chdtri(k, pvalues.clip(1e-300))
    if np.isnan(increase):
        increase = (1 + 1 / m) * np.sqrt(squares).var(ddof=1)
        excess, freedom = (m + 1) / (m - 1) * increase, k ** (-3 / m) * (m - 1)
    else:
        # The mean of the chi-squares exceeds that of the mean estimate by the estimates' spread.
        excess, freedom = (m - 1) / (m + 1) * increase, (k + 1) * (m - 1) / 2
    share = increase / (1 + increase)
    statistic = np.maximum(squares.mean() / k - excess, 0) / (1 + increase)
    freedom /= np.maximum(share**2, 1e-9)
    return {
        "statistic": statistic,
        "df": int(k),
        "df_denominator": freedom,
        "pvalue": scipy.special.fdtrc(k, freedom, statistic),
        "fmi": share,
    }


def _stacked_geometry(solutions: Sequence[Solution]) -> Geometry:
    """The geometry of all the completed tables, stacked. Its response is a placeholder."""
    first, x = solutions[0].data, np.vstack([each.data.x for each in solutions])
    design = Independent.of(np.concatenate([each.data.weights for each in solutions]))
    response = first.response.take(np.zeros(len(x), dtype=np.intp))
    return Geometry(Observations(x, response, design, first.terms))


def _mean_basis(bases: Floats, geometry: Geometry) -> Floats:
    """The leading eigenvectors of the mean projector, among scores so that units do not matter.

    Within that subspace, direction k is orthogonal to the earlier ones and closest to the first k
    columns of the bases (m, p, d). Each is a combination of the bases, so a row of zeros stays
    zero.
    """
    d, scores = bases.shape[2], geometry.as_scores(bases)
    white = bases @ np.linalg.inv(orthonormal(scores).mT @ scores)
    joined = np.hstack(list(white))
    axes, sizes, right_vectors = np.linalg.svd(geometry.as_scores(joined), full_matrices=False)
    within, chosen = axes[:, :d].T @ geometry.as_scores(white), np.empty((d, 0))
    for k in range(d):
        rest = complement(chosen)
        shared = np.linalg.svd(rest.T @ np.hstack(list(within[:, :, : k + 1])))[0][:, :1]
        chosen = np.hstack([chosen, rest @ shared])
    return joined @ (right_vectors[:d].T / sizes[:d]) @ chosen


def common_solution(solutions: Sequence[Solution]) -> Solution:
    """The pooled directions and their geometry, as a solution that cannot predict."""
    first, geometry = solutions[0], _stacked_geometry(solutions)
    bases = np.array([each.basis for each in solutions])
    basis = geometry.presented(_mean_basis(bases, geometry)) if first.d else first.basis
    kept = np.unique(first.data.terms.of_column[basis.any(axis=1)])
    is_sparse = all(each.model.kept is not None for each in solutions)
    shares = np.mean([each.shares for each in solutions], axis=0)
    model = Model(basis, eigenvalues=shares, kept=kept if is_sparse else None)
    return Solution(first.data, first.estimator, model, geometry)


def angles_to(common: Solution, solutions: Sequence[Solution]) -> Floats:
    """The largest angle, in degrees, between each solution's scores and the common ones."""
    if not common.d:
        return np.zeros(len(solutions))
    return common.geometry.angle(np.array([each.basis for each in solutions]), common.basis)


def combined_loadings(
    common: Solution, solutions: Sequence[Solution], seeds: Sequence[int]
) -> PooledEstimates:
    """Rubin's rules for the loadings, after rotating each basis to match the common one."""
    found = []
    for each, seed in zip(solutions, seeds, strict=True):
        basis = common.geometry.aligned(each.basis, common.basis) if each.d else each.basis
        model = replace(each.model, basis=basis)
        found.append(loading_estimates(replace(each, model=model), seed))
    return rubins_rules(stacked(found))


def column_increases(loadings: PooledEstimates, solutions: Sequence[Solution]) -> Floats:
    """Each column's mean `increase` on the informative directions; NaN where there is none.

    Directions that span all their predictors have no error to judge it by.
    """
    count = min(each.model.n_informative for each in solutions)
    if not count or any(each.kept_columns.sum() <= each.d for each in solutions):
        return np.full(len(loadings.increase), np.nan)
    return loadings.increase[:, :count].mean(axis=1)
