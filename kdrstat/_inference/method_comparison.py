"""Several methods on the same rows: their fits, held-out scores and stability."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kdrstat._checks import one_of, whole_number
from kdrstat._data.observations import Observations
from kdrstat._families.kinds import kind_of
from kdrstat._inference.bootstrap import DEGENERATE, bootstrap
from kdrstat._inference.dimension.criteria import solve_by_choice
from kdrstat._inference.performance.held_out_measures import main_measure
from kdrstat._inference.solution import Solution
from kdrstat._methods.registry import DEFAULT_METHODS, METHODS, Estimator
from kdrstat._row_caps import CROSS_FIT_ROWS
from kdrstat._runtime.parallel import checked_jobs
from kdrstat.exceptions import KdrstatError


@dataclass
class MethodResult:
    """What could be measured of one method."""

    estimator: Estimator
    solution: Solution | None = None
    shortfall: str = ""  # why it has fewer directions than were asked for
    failure: str = ""  # why it has no score
    seconds: float = np.nan
    measure: str = ""
    score: float = np.nan
    se: float = np.nan
    median_angle: float = np.nan


def estimators_named(
    methods: Any, data: Observations, own: Estimator | None = None
) -> list[Estimator]:
    """With their default options; a fit's own method comes first and keeps its options."""
    if methods is DEFAULT_METHODS:
        methods = kind_of(data.response).compared
    if isinstance(methods, str) or not isinstance(methods, Sequence) or not methods:
        raise KdrstatError("methods must be a list of names, such as ['kdr', 'sir', 'save'].")
    names = dict.fromkeys(one_of("Each method", name, METHODS) for name in methods)
    columns = own.predictor_names if own else ()
    others = [Estimator(name, {}, columns) for name in names if own is None or name != own.name]
    return others if own is None else [own, *others]


def _fit_timed(
    result: MethodResult, data: Observations, d: int, seed: int, n_jobs: Any
) -> Solution:
    most, reason = result.estimator.most_directions(data)
    result.shortfall = reason if 0 < most < d else ""
    start = time.perf_counter()
    solution = solve_by_choice(result.estimator, data, max(1, min(d, most)), seed, n_jobs)[0]
    result.seconds = time.perf_counter() - start
    return solution


def compare_methods(
    data: Observations,
    estimators: list[Estimator],
    d: int,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
) -> list[MethodResult]:
    """A method that fails keeps its place, with the reason."""
    n_resamples, n_jobs = whole_number("n_resamples", n_resamples, 0), checked_jobs(n_jobs)
    if n_resamples == 1:
        raise KdrstatError("n_resamples must be at least 2, or 0 to leave stability out.")
    part = data.validation_sample(CROSS_FIT_ROWS)
    part.design.folds(np.random.default_rng(seed))  # raises on too few rows, before any method
    results = [MethodResult(estimator) for estimator in estimators]
    for result in results:
        try:
            solution = result.solution = _fit_timed(result, data, d, seed, n_jobs)
            cross_fit = solution.cross_fits.on(CROSS_FIT_ROWS, seed)
            found = main_measure(cross_fit.held_out(solution.d, n_jobs, means_only=True))
            result.measure, result.score, result.se = found.name, found.estimate, found.se
            if n_resamples:
                moved = bootstrap(solution, n_resamples, seed, n_jobs, CROSS_FIT_ROWS).movements[-1]
                result.median_angle = float(np.degrees(np.median(moved.angles[:, 0])))
        except DEGENERATE as error:
            result.failure = str(error)
    return results
