"""The bridge from a public call's arguments to a problem and an estimator."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from kdrstat import _checks
from kdrstat._design.blueprint import read_predictors
from kdrstat._design.frame import model_frame
from kdrstat._design.response import Response, read_response
from kdrstat._design.sides import read_block, reads_objects
from kdrstat._methods.records import Observations
from kdrstat._methods.rows import canonical
from kdrstat._methods.table import METHODS, Estimator
from kdrstat._numerics.kernels import is_automatic
from kdrstat._results.dimension import choose_dimension
from kdrstat._results.fit import Fit
from kdrstat._results.problem import Problem
from kdrstat.exceptions import KdrstatError

LEAST_ROWS = 8
_NAMES_IN_R = {"numdir": "d", "nslices": "n_slices"}


def _slice_counts(name: str, value: Any) -> int | list[int]:
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        return [_checks.whole_number(name, count, 2) for count in value]
    return _checks.whole_number(name, value, 2)


_OPTION_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "bandwidth": _checks.positive_or_auto,
    "response_bandwidth": _checks.positive_or_auto,
    "regularization": _checks.positive_or_auto,
    "standardize": _checks.flag,
    "solver": partial(_checks.one_of, allowed=("auto", "exact", "lowrank")),
    "max_iter": partial(_checks.whole_number, minimum=1),
    "n_slices": _slice_counts,
    "variant": partial(_checks.one_of, allowed=("simple", "general")),
    "proportion": _checks.proportion,
    "tube_radius": _checks.positive_number,
}


def checked_estimator(name: Any, options: dict[str, Any]) -> Estimator:
    method, checked = METHODS[_checks.one_of("method", name, METHODS)], {}
    for option, value in options.items():
        if value is None and option in _OPTION_CHECKS:
            continue
        if option not in method.options:
            takes = (
                f"Its options are {', '.join(method.options)}" if method.options else "It has none"
            )
            if option in _NAMES_IN_R:
                takes = f"Here it is called {_NAMES_IN_R[option]}"
            raise KdrstatError(f"{method.label} has no option {option!r}. {takes}.")
        checked[option] = _OPTION_CHECKS[option](option, value)
    return Estimator(name, checked)


def read_problem(
    formula: str,
    data: Any,
    rng: Any,
    response_kernel: Any = "auto",
    standardize: bool = True,
    **rows: Any,
) -> Problem:
    """`rows` are the arguments that choose and weigh them: missing, weights, subset, group."""
    seed = _checks.seed_from(rng)
    frame = model_frame(
        formula, data, opaque=(reads_objects(response_kernel), False, False), **rows
    )
    if frame.given is not None:
        raise KdrstatError(
            "'|' belongs to independence_test and dependence. To condition on a factor here, "
            "pass it as group=."
        )
    if (size := frame.weights.sum()) < LEAST_ROWS:
        counted = "" if size == len(frame.weights) else " (weights count copies of a row)"
        raise KdrstatError(
            f"Too few rows: {size:g} can be used{counted}, and at least {LEAST_ROWS} are needed."
        )
    if is_automatic(response_kernel):
        (response, y, classes), features = read_response(frame), None
    else:
        block = read_block(frame.response, frame, response_kernel, standardize)
        response, features = Response(block.label, [], None), block.gram.factor()
        y, classes = np.empty((len(features), 0)), None
    blueprint, x = read_predictors(frame)
    groups = frame.group.values if frame.group else None
    distinct, positions = canonical(Observations(x, y, frame.weights, classes, features, groups))
    return Problem(
        formula.strip(),
        blueprint,
        response,
        distinct,
        positions,
        frame.index,
        frame.n_dropped,
        seed,
    )


def suited(estimator: Estimator, problem: Problem) -> Estimator:
    """The estimator without a response width that this response cannot use."""
    if estimator.options.get("response_bandwidth") is None or problem.data.y.size:
        return estimator
    if problem.data.features is not None:
        raise KdrstatError("Give response_kernel or response_bandwidth, not both.")
    _checks.warn("response_bandwidth is not used: classes have a delta kernel, which has no width.")
    return Estimator(estimator.name, {**estimator.options, "response_bandwidth": None})


def checked_d(d: Any, problem: Problem, auto: str = "") -> int:
    n, p = problem.data.size, problem.data.x.shape[1]
    most = min(p, int(n) - 3)
    if isinstance(d, bool) or not isinstance(d, Integral) or not 1 <= int(d) <= most:
        raise KdrstatError(
            f"d must be {auto}a whole number from 1 to {most}, with {p} usable predictors and "
            f"{n:g} rows, not {d!r}."
        )
    return int(d)


def fit_problem(problem: Problem, estimator: Estimator, d: Any, n_jobs: Any) -> Fit:
    estimator, dimension = suited(estimator, problem), None
    if estimator.is_kdr and (p := problem.data.x.shape[1]) >= problem.data.size:
        _checks.warn(
            f"There are {p} predictors and only {problem.data.size:g} rows, so some directions fit "
            "any response. Trust only held-out figures."
        )
    if isinstance(d, str) and d == "auto":
        dimension = choose_dimension(problem, estimator, problem.seed, n_jobs=n_jobs)
    solution = problem.solve(
        estimator, dimension.d if dimension else checked_d(d, problem, "'auto' or ")
    )
    if not solution.estimate.converged:
        remedy = "Raise max_iter, or lower d." if estimator.is_kdr else "Lower d."
        _checks.warn(f"{estimator.method.label} did not converge. {remedy}")
    return Fit(solution, dimension)
