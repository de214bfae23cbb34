"""Further ways to choose the number of directions, beside the held-out contrast."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kdrstat._inference.bootstrap import bootstrap, resample
from kdrstat._inference.dimension import FIRST_MAX_D, Choice
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.parallel import run_tasks
from kdrstat._inference.sufficiency import Sufficiency
from kdrstat._methods.records import Estimate, Observations, TestRow
from kdrstat._methods.table import Estimator
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.chisquare import monte_carlo_pvalue
from kdrstat._numerics.subspace import vector_correlation
from kdrstat._numerics.whitening import column_scales
from kdrstat.exceptions import KdrstatError

LEVEL = 0.05
_NOISE_VARIABILITY = 0.2
_NEGLIGIBLE_VARIABILITY = 0.01


def _variability(geometry: Geometry, bases: Floats, basis: Floats) -> float:
    return 1 - float(
        vector_correlation(geometry.as_scores(bases), geometry.as_scores(basis)).mean()
    )


def bootstrap_dimension(
    estimator: Estimator,
    data: Observations,
    max_d: int | None,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
) -> Choice:
    """The d beyond which the subspace's bootstrap variability jumps (cf. Ye and Weiss 2003)."""
    top = min(max_d or FIRST_MAX_D + 1, estimator.most_directions(data)[0], data.x.shape[1] - 1)
    variability = [0.0]
    for d in range(1, top + 1):
        estimate = estimator.fit(data, d)
        bases = bootstrap(estimator, data, estimate, n_resamples, seed, n_jobs).bases
        variability.append(_variability(Geometry(data), bases, estimate.basis))
    # Part of the true subspace can turn freely within it, so each d takes the least from there on.
    least = np.minimum.accumulate(variability[::-1])[::-1]
    rises = np.diff(np.log(np.append(least, _NOISE_VARIABILITY) + _NEGLIGIBLE_VARIABILITY))
    return Choice(int(rises.argmax()), {"variability": np.array(variability)})


def _eigenvectors(
    estimator: Estimator, data: Observations, estimate: Estimate, rows: Ints, weights: Floats
) -> Floats:
    options = {**estimator.options, **estimate.tuning}
    return estimator.method.fit(data.take(rows, weights), estimate.basis.shape[1], **options).basis


def ladle_dimension(
    estimator: Estimator,
    data: Observations,
    max_d: int | None,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
) -> Choice:
    """Where falling eigenvalues meet rising variability of the eigenvectors (Luo and Li 2016)."""
    p = data.x.shape[1]
    top = min(max_d or (p if p <= 10 else int(p / np.log(p))), p - 1)
    if estimator.options.get("standardize", True):
        data = replace(data, y=data.y / column_scales(data.y, data.weights))
    estimate = estimator.method.fit(data, max(top, 1), **estimator.options)
    if estimate.eigenvalues is None:
        raise KdrstatError(
            f"The ladle needs a candidate matrix, which {estimator.method.label} does not have. "
            "Use criterion='cv'."
        )
    refit = partial(_eigenvectors, estimator, data, estimate)
    bases, geometry = resample(refit, data, n_resamples, seed, n_jobs).bases, Geometry(data)
    moves = [
        _variability(geometry, bases[:, :, :k], estimate.basis[:, :k]) for k in range(1, top + 1)
    ]
    variability, values = np.array([0.0, *moves]), np.abs(estimate.eigenvalues[: top + 1])
    ladle = variability / (1 + variability.sum()) + values / (1 + values.sum())
    top = min(top, estimator.most_directions(data)[0])
    columns = {"ladle": ladle, "variability": variability, "next_eigenvalue": values}
    return Choice(int(ladle[: top + 1].argmin()), columns)


def _sequential(rows: list[TestRow]) -> Choice:
    """The first d that is not rejected; a general p-value is preferred, as it assumes less."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}
    accepted = np.flatnonzero(~(columns.get("pvalue_general", columns["pvalue"]) <= LEVEL))
    return Choice(int(accepted[0]) if len(accepted) else len(rows), columns)


def tested_dimension(estimator: Estimator, data: Observations, max_d: int | None) -> Choice:
    """The method's own large-sample tests of d = 0, 1, ... against more."""
    test = estimator.method.dimension_test
    if test is None:
        raise KdrstatError(
            f"{estimator.method.label} has no large-sample dimension test. "
            "Use select_dimension() with criterion='cv' or 'permutation'."
        )
    top = min(max_d or FIRST_MAX_D + 1, estimator.most_directions(data)[0])
    return _sequential([test(data, m, **estimator.options) for m in range(top)])


def permutation_dimension(
    estimator: Estimator,
    data: Observations,
    max_d: int | None,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
) -> Choice:
    """Tests of d = 0, 1, ... that shuffle the rest of x among the rows (Cook and Yin 2001)."""
    rows: list[TestRow] = []
    for m in range(min(max_d or FIRST_MAX_D + 1, estimator.most_directions(data)[0])):
        check = Sufficiency(data, estimator.fit(data, m))
        seeds = [(seed, m, i) for i in range(n_resamples)]
        draws = np.array(run_tasks(check.shuffled_statistic, seeds, n_jobs, f"Test of d = {m}"))
        statistic = check.test()[0]
        rows.append({"statistic": statistic, "pvalue": monte_carlo_pvalue(statistic, draws)})
        if rows[-1]["pvalue"] > LEVEL:
            break
    return _sequential(rows)


RESAMPLING_CRITERIA: dict[str, Callable[..., Choice]] = {
    "bootstrap": bootstrap_dimension,
    "ladle": ladle_dimension,
    "permutation": permutation_dimension,
}
