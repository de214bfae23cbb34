"""The criteria for the number of directions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdrstat._checks import one_of, whole_number
from kdrstat._data.observations import Observations
from kdrstat._families.kinds import suits_classical_tests
from kdrstat._inference.bootstrap import bootstrap, resampled_bases
from kdrstat._inference.cross_fit import CrossFits
from kdrstat._inference.dimension.held_out_rule import (
    FIRST_MAX_D,
    LEVEL,
    Choice,
    held_out_dimension,
)
from kdrstat._inference.dimension.sufficiency import Sufficiency
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.solution import Solution, solve
from kdrstat._methods.model import TestRow
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.chisquare import monte_carlo_pvalue
from kdrstat._numerics.subspace import vector_correlation
from kdrstat._numerics.whitening import column_scales
from kdrstat._row_caps import CROSS_FIT_ROWS, LARGE_CROSS_FIT_ROWS
from kdrstat._runtime.parallel import run_tasks
from kdrstat._sampling.design import N_FOLDS, Draw
from kdrstat.exceptions import KdrstatError

_NOISE_VARIABILITY = 0.2
_NEGLIGIBLE_VARIABILITY = 0.01


class DimensionChoice(NamedTuple):
    d: int
    criterion: str
    columns: dict[str, Floats]  # each with an entry for d = 0, 1, ...
    subsample: int | None  # how many rows were used, if not all
    plausible: list[int]
    pvalue: float | None  # of the test of d = 0, under the held-out rule


def _variability(geometry: Geometry, bases: Floats, basis: Floats) -> float:
    correlations = vector_correlation(geometry.as_scores(bases), geometry.as_scores(basis))
    return 1 - float(correlations.mean())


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
        found = bootstrap(solve(estimator, data, d), n_resamples, seed, n_jobs)
        variability.append(_variability(found.geometry, found.bases, found.basis))
    # Below the true d, a subspace can rotate freely within the true one. So each d takes the least
    # variability of itself and all larger d.
    least = np.minimum.accumulate(variability[::-1])[::-1]
    rises = np.diff(np.log(np.append(least, _NOISE_VARIABILITY) + _NEGLIGIBLE_VARIABILITY))
    return Choice(int(rises.argmax()), {"variability": np.array(variability)})


def _eigenvectors(estimator: Estimator, data: Observations, count: int, draw: Draw) -> Floats:
    return estimator.method.fit(data.drawn(draw), count, **estimator.options).basis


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
        scales = column_scales(data.response.values, data.weights)
        data = replace(data, response=data.response.rescaled(scales))
    model = estimator.method.fit(data, max(top, 1), **estimator.options)
    if model.eigenvalues is None:
        raise KdrstatError(
            f"The ladle needs a candidate matrix, which {estimator.method.label} does not have. "
            "Use criterion='cv'."
        )
    refit = partial(_eigenvectors, estimator.holding(model), data, model.d)
    bases = resampled_bases(refit, data.response, data.design.resample, n_resamples, seed, n_jobs)
    geometry = Geometry(data)
    by_dimension = [
        _variability(geometry, bases[:, :, :k], model.basis[:, :k]) for k in range(1, top + 1)
    ]
    variability, values = np.array([0.0, *by_dimension]), np.abs(model.eigenvalues[: top + 1])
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
    if not suits_classical_tests(data):
        raise KdrstatError(
            f"{estimator.method.label}'s dimension test assumes independent rows of equal weight, "
            "in memory and with no censoring. Use criterion='cv' or 'permutation'."
        )
    if data.terms.curves:
        raise KdrstatError(
            f"The columns of s() break the conditions of {estimator.method.label}'s dimension "
            "test. Use criterion='cv'."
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
        statistic, pvalue, *_ = check.test()
        # Rows that cannot be shuffled keep the null of random signs on the sampled units.
        if check.design.is_exchangeable:
            seeds = [(seed, m, i) for i in range(n_resamples)]
            draws = run_tasks(check.shuffled_pvalue, seeds, n_jobs, f"Test of d = {m}")
            pvalue = monte_carlo_pvalue(-np.log(pvalue + 1e-300), -np.log(np.array(draws) + 1e-300))
        rows.append({"statistic": statistic, "pvalue": pvalue})
        if rows[-1]["pvalue"] > LEVEL:
            break
    return _sequential(rows)


_RESAMPLING_CRITERIA: dict[str, Callable[..., Choice]] = {
    "bootstrap": bootstrap_dimension,
    "ladle": ladle_dimension,
    "permutation": permutation_dimension,
}


def choose_dimension(
    cross_fits: CrossFits,
    seed: int,
    *,
    criterion: str = "cv",
    max_d: int | None = None,
    n_resamples: int = 200,
    max_rows: int = LARGE_CROSS_FIT_ROWS,
    n_jobs: Any = None,
    at_least: int = FIRST_MAX_D,
) -> DimensionChoice:
    """`at_least` asks the held-out table to reach that d, where it can."""
    estimator, data = cross_fits.estimator, cross_fits.data
    one_of("criterion", criterion, ("cv", *_RESAMPLING_CRITERIA, "test"))
    max_d = None if max_d is None else whole_number("max_d", max_d, 1)
    n_resamples = whole_number("n_resamples", n_resamples, 20)
    if criterion == "test":
        estimator.check(data, 1)
        return _named(tested_dimension(estimator, data, max_d), criterion, None)
    max_rows = whole_number("max_rows", max_rows, 50)
    if criterion == "cv":
        for rows in sorted({min(CROSS_FIT_ROWS, max_rows), max_rows}):
            cross_fit = cross_fits.on(rows, seed)
            part = cross_fit.data
            estimator.check(part.take(np.arange(len(part)) % N_FOLDS > 0), 1)
            choice = held_out_dimension(cross_fit, data, n_jobs, max_d, at_least)
            # Each loading costs 1/2 in held-out log likelihood. A larger sample is tried unless
            # those costs are well below the loss that is negligible.
            # A table that is not twice as large would add little.
            is_enough = part.size * choice.negligible > part.terms.n_linear
            if not part.design.is_subsample or is_enough or data.design.n_rows < 2 * len(part):
                break
        return _named(choice, criterion, part)
    part, choose = data.validation_sample(max_rows), _RESAMPLING_CRITERIA[criterion]
    estimator.check(part, 1)
    return _named(choose(estimator, part, max_d, n_resamples, seed, n_jobs), criterion, part)


def _named(choice: Choice, criterion: str, part: Observations | None) -> DimensionChoice:
    subsample = len(part) if part and part.design.is_subsample else None
    plausible = choice.plausible or [choice.d]
    return DimensionChoice(choice.d, criterion, choice.columns, subsample, plausible, choice.pvalue)


def solve_by_choice(
    estimator: Estimator, data: Observations, d: int | None, seed: int, n_jobs: Any
) -> tuple[Solution, DimensionChoice | None]:
    """The solution and the choice of d, which held-out rows make unless d is given."""
    estimator.check(data, d or 1)
    if d is not None:
        return solve(estimator, data, d), None
    cross_fits = CrossFits(estimator, data)
    chosen = choose_dimension(cross_fits, seed, n_jobs=n_jobs, at_least=2)
    return solve(estimator, data, chosen.d, cross_fits), chosen
