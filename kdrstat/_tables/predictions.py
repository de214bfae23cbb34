"""Scores, predictions and residuals, with their names and the checks on what is asked."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import proportion, warn
from kdrstat._data.observations import Predictors
from kdrstat._data.response_names import ResponseNames
from kdrstat._families.family import Forecast
from kdrstat._formula.precision import is_long
from kdrstat._frame.blueprint import NewRows
from kdrstat._frame.problem import Problem
from kdrstat._inference.cross_fit import HeldOut, over_copies
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.whitening import Affine
from kdrstat._phrases import direction_names, listed
from kdrstat._tables.by_row import by_row, for_fitted_rows, spread
from kdrstat._tables.estimate_tables import checked_numbers, checked_times
from kdrstat.exceptions import KdrstatError


def _scores(scores: Affine, rows: NewRows) -> pd.DataFrame:
    return spread(scores(rows.x), rows, direction_names(scores.matrix.shape[1]))


def scores_of(problem: Problem, solution: Solution, new: Any, unseen: str = "raise") -> Any:
    return by_row(problem, new, unseen, partial(_scores, solution.scores), conditioned=False)


def _warned(scores: Affine, limits: Floats, tabulate: Callable[..., Any], rows: NewRows) -> Any:
    values = scores(rows.x)
    if (far := ((values < limits[0]) | (values > limits[1])).any(axis=1)).any():
        warn(
            f"{far.sum():,} of {len(far):,} new rows, first row "
            f"{rows.labels[rows.complete][far.argmax()]}, lie far outside the fitted scores, so "
            "their predictions are extrapolated. Check their values and units."
        )
    return tabulate(rows)


def predicted(
    problem: Problem, solution: Solution, new: Any, unseen: str, tabulate: Callable[..., Any]
) -> Any:
    if new is not None:
        tabulate = partial(_warned, solution.scores, solution.score_limits, tabulate)
    return by_row(problem, new, unseen, tabulate)


def _require_values(problem: Problem) -> None:
    if not problem.wording.residuals():
        raise KdrstatError(
            "A response known only through its kernel has no mean or label to predict. "
            "Use transform(), and a model of your own on the scores."
        )


def _levels(problem: Problem) -> list[Any]:
    if not problem.response.levels:
        raise KdrstatError(
            f"{problem.response.label!r} has no classes to give probabilities for. "
            "Use predict(), or fit with factor() around the response."
        )
    return problem.response.levels


def _probabilities(forecast: Forecast, levels: list[Any], rows: NewRows) -> pd.DataFrame:
    return spread(forecast.shares(rows.predictors), rows, levels)


def probabilities(problem: Problem, solution: Solution, new: Any, unseen: str) -> pd.DataFrame:
    levels = _levels(problem)
    return predicted(
        problem, solution, new, unseen, partial(_probabilities, solution.forecast, levels)
    )


def _single(table: pd.DataFrame) -> pd.Series | pd.DataFrame:
    return table.iloc[:, 0] if table.shape[1] == 1 else table


def _named(
    means: Floats, shares: Floats, response: ResponseNames, names: list[str], rows: NewRows
) -> Any:
    table = spread(means, rows, names)
    if response.levels:
        codes = np.zeros(len(table), dtype=np.intp)
        codes[rows.complete] = shares.argmax(axis=1)
        levels = pd.Index(response.levels)
        if levels.dtype.kind in "iu" and is_long(levels.to_numpy(float)).any():
            levels = levels.astype(object)  # a gap would make them floats, and so merge them
        labels = pd.Series(levels[codes]).where(rows.complete)
        table["class" if names else response.label] = labels.array
    return _single(table)


def _predictions(
    forecast: Forecast, response: ResponseNames, names: list[str], rows: NewRows
) -> Any:
    new = rows.predictors
    return _named(forecast.means(new), forecast.shares(new), response, names, rows)


def predictions(problem: Problem, solution: Solution, new: Any, unseen: str) -> Any:
    _require_values(problem)
    tabulate = partial(_predictions, solution.forecast, problem.response, problem.wording.means())
    return predicted(problem, solution, new, unseen, tabulate)


def held_out_scores(problem: Problem, solution: Solution, held_out: HeldOut) -> pd.DataFrame:
    scores = over_copies(problem.data, held_out.scores(solution.basis, solution.geometry))
    return for_fitted_rows(problem, partial(spread, scores, columns=direction_names(solution.d)))


def held_out_predictions(problem: Problem, held_out: HeldOut) -> pd.Series | pd.DataFrame:
    _require_values(problem)
    means, shares = (over_copies(problem.data, each) for each in (held_out.means, held_out.shares))
    found = means, shares, problem.response, problem.wording.means()
    return for_fitted_rows(problem, partial(_named, *found))


def held_out_probabilities(problem: Problem, held_out: HeldOut) -> pd.DataFrame:
    shares = over_copies(problem.data, held_out.shares)
    return for_fitted_rows(problem, partial(spread, shares, columns=_levels(problem)))


def residuals_of(problem: Problem, solution: Solution) -> pd.Series | pd.DataFrame:
    _require_values(problem)
    names, data = problem.wording.residuals(), problem.data
    if problem.pieces is not None:
        rows = replace(data.take(problem.positions), response=problem.pieces)
        return _single(pd.DataFrame(solution.forecast.residuals(rows), problem.index, names))
    return for_fitted_rows(
        problem, lambda rows: _single(spread(solution.forecast.residuals(data), rows, names))
    )


def _of_curves(method: Callable[..., Any], at: Floats, names: Any, rows: NewRows) -> pd.DataFrame:
    return spread(method(rows.predictors, at), rows, names)


def survival_curves(
    problem: Problem, solution: Solution, new: Any, times: Any, unseen: str
) -> pd.DataFrame:
    at = checked_times(problem, solution, times)
    tabulate = partial(_of_curves, solution.forecast.survival, at, np.atleast_1d(times))
    return predicted(problem, solution, new, unseen, tabulate)


def _incidences(forecast: Forecast, cause: int, new: Predictors, times: Floats) -> Floats:
    found = forecast.incidences(new, times)
    assert found is not None
    return found[:, :, cause]


def incidence_curves(
    problem: Problem, solution: Solution, new: Any, times: Any, cause: Any, unseen: str
) -> pd.DataFrame:
    if not (levels := problem.response.causes):
        raise KdrstatError(
            f"{problem.response.label!r} has no competing risks. Fit 'Surv(time, cause) ~ .' with "
            "a factor of three levels or more; with one cause, take 1 - predict_survival()."
        )
    if np.ndim(cause) or cause not in levels[1:]:
        raise KdrstatError(
            f"{cause!r} is not a cause. The causes are {listed(levels[1:])}, and {levels[0]!r} is "
            "censoring."
        )
    at = checked_times(problem, solution, times)
    curves = partial(_incidences, solution.forecast, levels[1:].index(cause))
    tabulate = partial(_of_curves, curves, at, np.atleast_1d(times))
    return predicted(problem, solution, new, unseen, tabulate)


def _quantiles(
    forecast: Forecast, levels: Floats, names: Any, response: ResponseNames, rows: NewRows
) -> pd.DataFrame:
    """The table of quantiles. Those of an ordered factor are given as its levels."""
    table = _of_curves(forecast.quantiles, levels, names, rows)
    if not response.levels:
        return table
    dtype = pd.CategoricalDtype(response.levels, ordered=True)
    return table.apply(
        lambda codes: pd.Series(
            pd.Categorical.from_codes(codes.fillna(-1).astype(int), dtype=dtype), codes.index
        ),
        result_type=None,
    )


def quantiles(
    problem: Problem, solution: Solution, new: Any, q: Any, unseen: str, names: Any = None
) -> pd.DataFrame:
    levels = checked_numbers("q", q, "between 0 and 1", lambda q: (q > 0) & (q < 1))
    forecast = solution.calibrated_forecast
    if forecast.quantiles(problem.data.take([0]).predictors, levels) is None:
        raise KdrstatError(
            f"Quantiles need one numeric or ordered response, not {problem.response.label!r}. "
            f"{problem.wording.instead_of_quantiles}."
        )
    tabulate = partial(
        _quantiles, forecast, levels, levels if names is None else names, problem.response
    )
    return predicted(problem, solution, new, unseen, tabulate)


def intervals(problem: Problem, solution: Solution, new: Any, level: float, unseen: str) -> Any:
    tail = (1 - proportion("level", level)) / 2
    return quantiles(problem, solution, new, [tail, 1 - tail], unseen, ["lower", "upper"])
