"""What effects and means are about, by name; and the columns of every table of estimates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kdrstat._checks import warn
from kdrstat._design.problem import Problem
from kdrstat._design.variables import level_name
from kdrstat._inference.effects import Estimates
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats
from kdrstat.exceptions import KdrstatError


def estimate_columns(found: Estimates, ends: Floats) -> dict[str, Floats]:
    columns = found.values, found.errors, found.pvalues(), *ends
    names = "estimate", "std_error", "pvalue", "lower", "upper"
    return {name: column.ravel() for name, column in zip(names, columns, strict=True)}


def checked_numbers(name: str, values: Any, rule: str, holds: Callable[[Any], Any]) -> Floats:
    found = np.atleast_1d(np.asarray(values))
    if found.ndim != 1 or found.dtype.kind not in "fiu" or not holds(found).all():
        raise KdrstatError(f"{name} must be a list of numbers {rule}, not {values!r}.")
    return found


def checked_times(problem: Problem, solution: Solution, times: Any) -> Floats:
    if solution.forecast.horizon is None:
        raise KdrstatError(
            f"{problem.response.label!r} is not a censored time. Fit 'Surv(time, event) ~ .'."
        )
    at = checked_numbers("times", times, "of at least 0", lambda at: at >= 0)
    if (at > (last := problem.data.response.values[:, 1].max())).any():
        warn(f"No row was followed beyond {last:g}, so the curves stay level from there on.")
    return at


def checked_time(problem: Problem, solution: Solution, time: Any) -> Floats | None:
    if time is None:
        return None
    if np.ndim(time) or np.asarray(time).dtype.kind not in "fiu" or not time > 0:
        raise KdrstatError(f"time must be one positive number, not {time!r}.")
    return checked_times(problem, solution, time)


def outcome_names(problem: Problem, solution: Solution, time: Any = None) -> list[Any]:
    """A class is known by its level. Of two, only the second is an outcome."""
    response, horizon = problem.response, solution.forecast.horizon
    if response.arms:
        first, *others = map(level_name, response.arms)
        return [f"{arm} - {first}" for arm in others]
    if response.causes:
        return response.causes[1:]
    if horizon is not None:
        return [f"mean time up to {horizon:g}" if time is None else f"survival at {time:g}"]
    levels = response.levels or []
    return [*response.numeric_names, *(levels[1:] if len(levels) == 2 else levels)]


def outcome_phrases(problem: Problem, solution: Solution, time: Any = None) -> list[str]:
    """For an axis or a caption."""
    response, names = problem.response, outcome_names(problem, solution, time)
    if response.arms:
        return [f"the effect of {response.treatment} ({name})" for name in names]
    if response.causes:
        end = solution.forecast.horizon if time is None else time
        return [f"P({level_name(cause)} by {end:g})" for cause in names]
    count = len(names) if response.levels is None else len(response.numeric_names)
    subject = "" if count else f"{response.label} = "
    return [*names[:count], *(f"P({subject}{level_name(level)})" for level in names[count:])]
