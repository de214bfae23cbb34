"""Tables with one row for each row of the input: the fitted rows, new ones, or a Dask table."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from kdrstat._checks import one_of
from kdrstat._frame.blueprint import Blueprint, NewRows
from kdrstat._frame.counterfactuals.aliases import Aliases
from kdrstat._frame.counterfactuals.inputs import Inputs
from kdrstat._frame.dask.dask_table import lazily, with_columns_of
from kdrstat._frame.problem import Problem
from kdrstat._numerics.arrays import Floats
from kdrstat.exceptions import KdrstatError

Tabulator = Callable[[NewRows], pd.Series | pd.DataFrame]


def spread(values: Floats, rows: NewRows, columns: Any) -> pd.DataFrame:
    """The complete rows' values as a table of all the rows, with NaN for the incomplete ones."""
    full = np.full((len(rows.labels), len(columns)), np.nan)
    full[rows.complete] = values
    return pd.DataFrame(full, rows.labels, columns, copy=False)


def for_fitted_rows(problem: Problem, tabulate: Tabulator) -> Any:
    """The tabulator sees each distinct row once, in the order of `problem.data`."""
    if problem.census:
        raise KdrstatError(
            "The fit does not hold the rows of its Dask table. Pass the table to transform() or "
            "predict()."
        )
    data = problem.data
    rows = pd.RangeIndex(len(data)), np.ones(len(data), dtype=bool)
    distinct = tabulate(
        NewRows(*rows, data.x, data.groups, data.given_values, data.response.exposure)
    )
    return distinct.take(problem.positions).set_axis(problem.index)


def _determined(rows: NewRows, table: Any, aliases: Aliases, skips: bool) -> NewRows:
    """Drop the rows whose combination of values the fit has not seen; raise unless `skips`."""
    lost = [side.replay(table, skip_unseen=True) for side in aliases.sides]
    columns = np.hstack([each.x[rows.complete[each.complete]] for each in lost])
    is_undetermined = np.abs(aliases.departures(rows.predictors, columns)) > 1
    if is_undetermined.any() and not skips:
        row, column = np.argwhere(is_undetermined)[0]
        raise KdrstatError(
            f"Row {rows.labels[rows.complete][row]} has a combination of values that the fit has "
            f"not seen, and for which it left out {aliases.names[column]!r}. In a prediction, "
            "unseen='nan' gives NaN for such rows."
        )
    return rows.keeping(~np.any(is_undetermined, axis=1))


def _replayed(
    blueprint: Blueprint, aliases: Aliases | None, tabulate: Tabulator, options: Any, table: Any
) -> Any:
    rows = blueprint.replay(table, *options)
    return tabulate(_determined(rows, table, aliases, options[1]) if aliases else rows)


def _aliases(problem: Problem, conditioned: bool) -> Aliases | None:
    """The aliased columns, or None if they cannot be determined.

    They may involve covariates that were not asked for, or columns that a fit stored by an earlier
    release does not hold.
    """
    blueprint, rows = problem.blueprint, np.unique(problem.positions, return_index=True)[1]
    if conditioned or not (blueprint.given or blueprint.group):
        with suppress(KdrstatError):
            return Inputs(problem, rows, problem.data.weights).aliases
    return None


def by_row(
    problem: Problem, new: Any, unseen: str, tabulate: Tabulator, conditioned: bool = True
) -> Any:
    """Apply `tabulate` to the rows of `new`, or else to the rows that the fit used."""
    options = conditioned, one_of("unseen", unseen, ("raise", "nan")) == "nan"
    if new is None and problem.table is None:
        return for_fitted_rows(problem, tabulate)
    is_new = new is not None
    new = problem.table.used if new is None and problem.table else new
    aliases = _aliases(problem, conditioned) if problem.blueprint.has_unused_columns else None
    work = partial(_replayed, problem.blueprint, aliases, tabulate, options)
    if not is_dask_dataframe(new):
        return work(new)
    needed = with_columns_of(new, (each for each, _ in problem.blueprint.all_recipes))
    return lazily(needed, work, may_lack=is_new)
