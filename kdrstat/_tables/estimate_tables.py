"""The columns of every table of estimates, and the checks of the times that it is asked for."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import warn
from kdrstat._data.observations import Observations
from kdrstat._formula.precision import as_typed, precision_of
from kdrstat._frame.problem import Problem
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats, evenly_spaced
from kdrstat._numerics.rounding import tied_to
from kdrstat._variance.estimates import Estimates
from kdrstat.exceptions import KdrstatError

_SINGLE, _PROBED_TIMES = np.dtype(np.float32), 1000


def estimate_columns(
    found: Estimates, ends: Floats, pvalues: Floats | None = None
) -> dict[str, Floats]:
    columns = found.values, found.errors, found.pvalues() if pvalues is None else pvalues, *ends
    names = "estimate", "std_error", "pvalue", "lower", "upper"
    return {name: column.ravel() for name, column in zip(names, columns, strict=True)}


def require_same_labels(labels: Sequence[pd.DataFrame]) -> None:
    """Of the fits to several imputations, whose estimates are to be pooled."""
    for k, own in enumerate(labels):
        if not own.equals(labels[0]):
            raise KdrstatError(
                f"fits[{k}] and fits[0] have different contrasts or groups, so they do not "
                "estimate the same things. Impute only values that the column can have, and for "
                "by= cut a measurement at fixed points."
            )


def checked_numbers(name: str, values: Any, rule: str, holds: Callable[[Any], Any]) -> Floats:
    found = np.atleast_1d(np.asarray(values))
    if found.ndim != 1 or found.dtype.kind not in "fiu" or not holds(found).all():
        raise KdrstatError(f"{name} must be a list of numbers {rule}, not {values!r}.")
    return found


def _require_censoring(problem: Problem, solution: Solution) -> None:
    if solution.forecast.horizon is None:
        raise KdrstatError(
            f"{problem.response.label!r} is not a censored time. Fit 'Surv(time, event) ~ .'."
        )


def _came_from_float32(times: Floats) -> bool:
    """Whether the times seem to have been float32, since a fit does not keep its columns' types.

    They do if float32 holds them all, unless all are short decimals, which any type could hold.
    """
    probed = times[evenly_spaced(len(times), _PROBED_TIMES)]
    are_short = all(float(f"{time:.6g}") == time for time in probed)
    return not are_short and bool((as_typed(probed, _SINGLE) == probed).all())


def as_fitted_times(times: Any, data: Observations) -> Floats:
    """Each time, or the fitted one from which it differs only by rounding.

    Curves step at the fitted times, so 5 * (1 / 12) would otherwise miss the events at 5 / 12.
    """
    asked, fitted = np.atleast_1d(times), np.unique(data.response.values)
    fitted = fitted[fitted >= 0]  # rows without delayed entry start at -1
    precision = _SINGLE if _came_from_float32(fitted) else precision_of(asked.dtype)
    return tied_to(asked.astype(float), fitted, precision)


def checked_times(problem: Problem, solution: Solution, times: Any) -> Floats:
    """The times at which to compute. Results are labelled with the user's own."""
    _require_censoring(problem, solution)
    at = checked_numbers("times", times, "of at least 0", lambda at: at >= 0)
    at = as_fitted_times(at, problem.data)
    if (at > (last := problem.data.response.values[:, 1].max())).any():
        warn(f"No row was followed beyond {last:g}, so the curves stay level from there on.")
    return at


def _require_positive(name: str, value: Any) -> None:
    if np.ndim(value) or np.asarray(value).dtype.kind not in "fiu" or not value > 0:
        raise KdrstatError(f"{name} must be one positive number, not {value!r}.")


def checked_time(problem: Problem, solution: Solution, time: Any) -> Floats | None:
    if time is None:
        return None
    _require_positive("time", time)
    return checked_times(problem, solution, time)


def checked_horizon(problem: Problem, solution: Solution, horizon: Any, time: Any) -> float | None:
    if horizon is None:
        return None
    _require_positive("horizon", horizon)
    _require_censoring(problem, solution)
    if time is not None:
        raise KdrstatError("Give horizon for the restricted mean or time for survival, not both.")
    horizon = as_fitted_times(horizon, problem.data)[0]
    if horizon > (last := problem.data.response.values[:, 1].max()):
        raise KdrstatError(f"No row was followed beyond {last:g}. Give an earlier horizon.")
    return float(horizon)
