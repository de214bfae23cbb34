"""Scores and predictions as tables: a row out for every row in, and lazily for a Dask table."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from kdrstat._checks import warn
from kdrstat._design.blueprint import Blueprint, NewRows
from kdrstat._design.dask_table import lazily, with_columns_of
from kdrstat._design.problem import Problem
from kdrstat._design.response import ResponseNames
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.whitening import Affine
from kdrstat._report.loadings import direction_names
from kdrstat._smoothing.hazard import SurvivalPredictor
from kdrstat._smoothing.predictor import Predictor
from kdrstat.exceptions import KdrstatError

Tabulator = Callable[[NewRows], pd.Series | pd.DataFrame]


def _spread(values: Floats, rows: NewRows, columns: Any) -> pd.DataFrame:
    full = np.full((len(rows.labels), len(columns)), np.nan)
    full[rows.complete] = values
    return pd.DataFrame(full, rows.labels, columns, copy=False)


def _replayed(blueprint: Blueprint, conditioned: bool, tabulate: Tabulator, table: Any) -> Any:
    return tabulate(blueprint.replay(table, conditioned))


def _of_fitted_rows(problem: Problem, tabulate: Tabulator) -> Any:
    if problem.census:
        raise KdrstatError(
            "A stored fit does not hold the rows of its Dask table. Pass the table to "
            "transform() or predict()."
        )
    data = problem.data
    rows = pd.RangeIndex(len(data)), np.ones(len(data), dtype=bool)
    distinct = tabulate(NewRows(*rows, data.x, data.groups, data.given_values))
    return distinct.take(problem.positions).set_axis(problem.index)


def _by_row(problem: Problem, new: Any, tabulate: Tabulator, conditioned: bool = True) -> Any:
    """Without `new`, for the rows that the fit used."""
    if new is None and problem.table is None:
        return _of_fitted_rows(problem, tabulate)
    new = problem.table.used if new is None and problem.table else new
    work = partial(_replayed, problem.blueprint, conditioned, tabulate)
    if not is_dask_dataframe(new):
        return work(new)
    return lazily(with_columns_of(new, (each for each, _ in problem.blueprint.all_recipes)), work)


def _scores(scores: Affine, rows: NewRows) -> pd.DataFrame:
    return _spread(scores(rows.x), rows, direction_names(scores.matrix.shape[1]))


def scores_of(problem: Problem, solution: Solution, new: Any) -> pd.DataFrame:
    return _by_row(problem, new, partial(_scores, solution.scores), conditioned=False)


def _required(predictor: Predictor | SurvivalPredictor | None) -> Predictor | SurvivalPredictor:
    if predictor is None:
        raise KdrstatError(
            "A response known only through its kernel has no mean or label to predict. "
            "Use transform(), and a model of your own on the scores."
        )
    return predictor


def _probabilities(predictor: Any, levels: list[Any], rows: NewRows) -> pd.DataFrame:
    return _spread(predictor(rows.x, rows.groups, rows.given)[1], rows, levels)


def probabilities(problem: Problem, solution: Solution, new: Any) -> pd.DataFrame:
    if not (levels := problem.response.levels):
        raise KdrstatError(
            f"{problem.response.label!r} has no classes to give probabilities for. "
            "Use predict(), or fit with factor() around the response."
        )
    return _by_row(problem, new, partial(_probabilities, _required(solution.predictor), levels))


def _predictions(predictor: Any, response: ResponseNames, rows: NewRows) -> Any:
    (means, shares), names = predictor(rows.x, rows.groups, rows.given), response.numeric_names
    if isinstance(predictor, SurvivalPredictor):
        names = [f"mean time up to {predictor.horizon:g}"]
    table = _spread(means, rows, names)
    if response.levels:
        codes = np.zeros(len(table), dtype=np.intp)
        codes[rows.complete] = shares.argmax(axis=1)
        labels = pd.Series(pd.Index(response.levels)[codes]).where(rows.complete)
        table["class" if names else response.label] = labels.array
    return table.iloc[:, 0] if table.shape[1] == 1 else table


def predictions(problem: Problem, solution: Solution, new: Any) -> pd.Series | pd.DataFrame:
    tabulate = partial(_predictions, _required(solution.predictor), problem.response)
    return _by_row(problem, new, tabulate)


def _survival(predictor: SurvivalPredictor, times: Floats, rows: NewRows) -> pd.DataFrame:
    return _spread(predictor.survival(rows.x, rows.groups, rows.given, times), rows, times)


def survival_curves(problem: Problem, solution: Solution, new: Any, times: Any) -> pd.DataFrame:
    if not isinstance(predictor := solution.predictor, SurvivalPredictor):
        raise KdrstatError(
            f"{problem.response.label!r} is not a censored time. Fit 'Surv(time, event) ~ .'."
        )
    at = np.atleast_1d(np.asarray(times))
    if at.ndim != 1 or at.dtype.kind not in "fiu" or not (at >= 0).all():
        raise KdrstatError(f"times must be a list of numbers of at least 0, not {times!r}.")
    if (at > (last := problem.data.response.values[:, 1].max())).any():
        warn(f"No row was followed beyond {last:g}, so the curves stay level from there on.")
    return _by_row(problem, new, partial(_survival, predictor, at))
