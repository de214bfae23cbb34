"""Predicted means and survival curves with their confidence intervals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import proportion
from kdrstat._frame.blueprint import NewRows
from kdrstat._frame.problem import Problem
from kdrstat._inference.effects.margins import Bands, Margins, tests_of_means
from kdrstat._inference.solution import Solution
from kdrstat._tables.by_row import spread
from kdrstat._tables.estimate_tables import checked_times, estimate_columns
from kdrstat._tables.predictions import predicted


def _side_by_side(bands: Bands, level: float, rows: NewRows) -> pd.DataFrame:
    found, count = bands(rows.predictors), len(bands.bands)
    pvalues, ends = tests_of_means(found, bands.outcomes, level)
    columns = estimate_columns(found, ends, pvalues)
    values = np.column_stack(list(columns.values())).reshape(-1, count * len(columns))
    return spread(values, rows, [f"{name}.{k}" for k in range(count) for name in columns])


def _stacked(labels: dict[str, Any], wide: pd.DataFrame) -> pd.DataFrame:
    """Each row's outcomes, one below the other, with a first column for their labels."""
    columns = list(dict.fromkeys(name.partition(".")[0] for name in wide.columns))
    count = wide.shape[1] // len(columns)
    table = pd.DataFrame(
        wide.to_numpy().reshape(-1, len(columns)), wide.index.repeat(count), columns
    )
    for key, names in labels.items():
        table.insert(0, key, pd.Index(names).take(np.tile(np.arange(count), len(wide))).array)
    return table


def _with_intervals(
    problem: Problem,
    solution: Solution,
    margins: Margins,
    labels: dict[str, Any],
    new: Any,
    level: Any,
    unseen: str,
) -> Any:
    tabulate = partial(_side_by_side, margins.bands(), proportion("level", level))
    wide, stack = predicted(problem, solution, new, unseen, tabulate), partial(_stacked, labels)
    if isinstance(wide, pd.DataFrame):
        return stack(wide)
    return wide.map_partitions(stack, meta=stack(wide._meta))


def mean_intervals(problem: Problem, solution: Solution, new: Any, level: Any, unseen: str) -> Any:
    margins, names = Margins(solution), problem.wording.outcomes()
    labels = {"outcome": names} if len(names) > 1 else {}
    return _with_intervals(problem, solution, margins, labels, new, level, unseen)


def survival_bands(
    problem: Problem, solution: Solution, new: Any, times: Any, level: Any, unseen: str
) -> Any:
    at = checked_times(problem, solution, times)
    margins = Margins(solution, at, curves=True)
    labels = {"time": np.atleast_1d(times)}
    return _with_intervals(problem, solution, margins, labels, new, level, unseen)
