"""Checks of the method, its options and d in a public call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from kdrstat import _checks
from kdrstat._frame.problem import Problem
from kdrstat._methods.registry import METHODS, Estimator
from kdrstat.exceptions import KdrstatError

_NAMES_IN_R = {"numdir": "d", "nslices": "n_slices"}


def _slice_counts(name: str, value: Any) -> int | list[int]:
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        return [_checks.whole_number(name, count, 2) for count in value]
    return _checks.whole_number(name, value, 2)


def _shrinkage(name: str, value: Any) -> float | None:
    is_zero = isinstance(value, Real) and not isinstance(value, bool) and value == 0
    return 0.0 if is_zero else _checks.positive_or_auto(name, value)


def _sparse(name: str, value: Any) -> bool | None:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if not isinstance(value, str) or value != "auto":
        raise KdrstatError(f"{name} must be True, False or 'auto', not {value!r}.")
    return None


_OPTION_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "bandwidth": _checks.positive_or_auto,
    "response_bandwidth": _checks.positive_or_auto,
    "regularization": _checks.positive_or_auto,
    "shrinkage": _shrinkage,
    "sparse": _sparse,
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


def suited(estimator: Estimator, problem: Problem) -> Estimator:
    """The estimator with the predictors' names, less a response bandwidth that cannot apply."""
    estimator = replace(estimator, predictor_names=problem.blueprint.used_names)
    if (width := estimator.options.get("response_bandwidth")) is None:
        return estimator
    return estimator.with_options(response_bandwidth=problem.data.response.checked_bandwidth(width))


def is_auto(d: Any) -> bool:
    return isinstance(d, str) and d == "auto"


def checked_d(d: Any, problem: Problem, auto: str = "") -> int:
    n, p = problem.n_rows, problem.data.x.shape[1]
    most = min(p, int(n) - 3)
    if isinstance(d, bool) or not isinstance(d, Integral) or not 1 <= int(d) <= most:
        raise KdrstatError(
            f"d must be {auto}a whole number from 1 to {most}, with {p} usable predictors and "
            f"{n:.10g} rows, not {d!r}."
        )
    return int(d)
