"""Scores and predictions as tables: a row out for every row in."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import warn
from kdrstat._design.problem import Problem
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats
from kdrstat._report.loadings import direction_names
from kdrstat._smoothing.hazard import SurvivalPredictor
from kdrstat._smoothing.predictor import Predictor
from kdrstat.exceptions import KdrstatError


def _spread(values: Floats, complete: np.ndarray, index: pd.Index, columns: Any) -> pd.DataFrame:
    full = np.full((len(index), len(columns)), np.nan)
    full[complete] = values
    return pd.DataFrame(full, index, columns, copy=False)


def new_scores(problem: Problem, solution: Solution, new: Any) -> pd.DataFrame:
    index, complete, x, *_ = problem.blueprint.replay(new)
    return _spread(solution.scores(x), complete, index, direction_names(solution.d))


def _means_and_probabilities(
    problem: Problem, predictor: Predictor | SurvivalPredictor | None, new: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    if predictor is None:
        raise KdrstatError(
            "A response known only through its kernel has no mean or label to predict. "
            "Use transform(), and a model of your own on the scores."
        )
    if new is None:
        index, complete = problem.index, np.ones(len(problem.index), dtype=bool)
        distinct = predictor(problem.data.x, problem.data.groups, problem.data.given_values)
        means, shares = (values[problem.positions] for values in distinct)
    else:
        index, complete, x, groups, given = problem.blueprint.replay(new, conditioned=True)
        means, shares = predictor(x, groups, given)
    names = problem.response.numeric_names
    if isinstance(predictor, SurvivalPredictor):
        names = [f"mean time up to {predictor.horizon:g}"]
    return (
        _spread(means, complete, index, names),
        _spread(shares, complete, index, problem.response.levels or []),
    )


def probabilities(problem: Problem, solution: Solution, new: Any) -> pd.DataFrame:
    if not problem.response.levels:
        raise KdrstatError(
            f"{problem.response.label!r} has no classes to give probabilities for. "
            "Use predict(), or fit with factor() around the response."
        )
    return _means_and_probabilities(problem, solution.predictor, new)[1]


def predictions(problem: Problem, solution: Solution, new: Any) -> pd.Series | pd.DataFrame:
    means, shares = _means_and_probabilities(problem, solution.predictor, new)
    if shares.shape[1]:
        known = shares.notna().all(axis=1).to_numpy()
        labels = pd.Series(shares.columns[shares.fillna(0).to_numpy().argmax(axis=1)], means.index)
        means["class" if means.shape[1] else problem.response.label] = labels.where(known).array
    return means.iloc[:, 0] if means.shape[1] == 1 else means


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
    index, complete, x, groups, given = problem.blueprint.replay(new, conditioned=True)
    return _spread(predictor.survival(x, groups, given, at), complete, index, at)
