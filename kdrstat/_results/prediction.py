"""Scores and predictions for new rows: a row out for every row in."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._methods.kdr.smoother import Predictor
from kdrstat._numerics.arrays import Floats
from kdrstat._results.problem import Problem, Solution
from kdrstat.exceptions import KdrstatError


def _spread(values: Floats, complete: np.ndarray, index: pd.Index, columns: Any) -> pd.DataFrame:
    full = np.full((len(index), len(columns)), np.nan)
    full[complete] = values
    return pd.DataFrame(full, index, columns, copy=False)


def transform(solution: Solution, new: Any) -> pd.DataFrame:
    index, complete, x, _ = solution.problem.blueprint.replay(new)
    return _spread(solution.scores(x), complete, index, solution.direction_names)


def regress(
    problem: Problem, predictor: Predictor | None, new: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The means of the numeric responses, and the probabilities of the classes."""
    if predictor is None:
        raise KdrstatError(
            "A response known only through its kernel has no mean or label to predict. "
            "Use transform(), and a model of your own on the scores."
        )
    if new is None:
        index, complete = problem.index, np.ones(len(problem.index), dtype=bool)
        values = predictor(problem.data.x, problem.data.groups)[problem.positions]
    else:
        index, complete, x, groups = problem.blueprint.replay(new, with_group=True)
        values = predictor(x, groups) if len(x) else np.empty((0, len(predictor.intercept)))
    names, levels = problem.response.numeric_names, problem.response.levels or []
    shares = values[:, len(names) :].clip(1e-6)
    return (
        _spread(values[:, : len(names)], complete, index, names),
        _spread(shares / shares.sum(axis=1, keepdims=True), complete, index, levels),
    )


def predictions(problem: Problem, means: pd.DataFrame, shares: pd.DataFrame) -> Any:
    if problem.response.levels is not None:
        known = shares.notna().all(axis=1).to_numpy()
        labels = pd.Series(shares.columns[shares.fillna(0).to_numpy().argmax(axis=1)], means.index)
        means["class" if means.shape[1] else problem.response.label] = labels.where(known).array
    return means.iloc[:, 0] if means.shape[1] == 1 else means
