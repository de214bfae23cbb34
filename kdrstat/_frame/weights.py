"""The arguments that count the rows, weigh them and put them in order."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula.precision import as_floats, as_typed
from kdrstat._formula.vectors import plain_level
from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.spelling import stray_in
from kdrstat._frame.variables import several_variables
from kdrstat._numerics.rounding import tied
from kdrstat.exceptions import KdrstatError

_LARGEST_WEIGHT = 1e15
_ROUNDING = 1e-9  # relative, of a count that was computed, as from a share


def checked_weights(reading: ExpressionValues | None, rows: np.ndarray, rule: str) -> np.ndarray:
    """A checked, non-negative weight for every row of the table, which is 0 outside `rows`."""
    weights = rows.astype(float)
    if reading is not None and rows.any():
        given = as_floats(reading.values(rows))
        if given.dtype not in (float, bool) or given.ndim != 1:
            stray = stray_in(given)
            found = (
                f", and row {reading.row_name(rows, stray[1])} has {stray[0]!r}" if stray else ""
            )
            raise KdrstatError(f"{rule}, one number for each row{found}.")
        if len(bad := np.flatnonzero(~((given >= 0) & (given < _LARGEST_WEIGHT)))):
            row = reading.row_name(rows, bad[0])
            raise KdrstatError(f"{rule}, and row {row} has {given[bad[0]]:g}.")
        weights[rows] = given
    return weights


def are_fractional(weights: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.abs(weights - np.rint(weights)) > _ROUNDING * np.abs(weights)


def frequencies(reading: ExpressionValues | None, rows: np.ndarray) -> np.ndarray:
    """The frequency weights. A fraction is refused in any row, used or not: it is no count."""
    counts = checked_weights(reading, rows, "weights must be finite counts of at least 0")
    if reading is None:
        return counts
    given = reading.numbers()
    if len(fractions := given[are_fractional(given.to_numpy())]):
        raise KdrstatError(
            f"weights must be whole numbers, as they count copies of a row, and there is "
            f"{fractions.iloc[0]:.10g} in row {reading.table.row_name(fractions.index[0])}. "
            "Pass weights of any other kind as sampling_weights=."
        )
    return np.rint(counts)


def table_copies(reading: ExpressionValues | None, n_rows: int) -> np.ndarray:
    """The frequency weight of every row, used or not; 0 where it is missing or invalid."""
    if reading is None:
        return np.ones(n_rows)
    given = reading.numbers().reindex(range(n_rows)).to_numpy()
    return np.where((given > 0) & (given < _LARGEST_WEIGHT), np.rint(given), 0)


def require_complete(name: str, reading: ExpressionValues, rows: np.ndarray) -> None:
    """Refuse missing design values, since dropping their rows would silently change the design."""
    if (lacking := reading.missing & rows).any():
        raise KdrstatError(
            f"{name} is missing in {lacking.sum():,} of {rows.sum():,} rows, first in row "
            f"{reading.table.row_name(int(lacking.argmax()))}. Fill it in, or leave those rows "
            "out with subset."
        )


def sampling_weights(reading: ExpressionValues, rows: np.ndarray) -> np.ndarray:
    weights = checked_weights(reading, rows, "sampling_weights must be finite and at least 0")
    if rows.any() and not weights.any():
        raise KdrstatError("sampling_weights are all 0. Give each row 1 over its chance.")
    return weights


def one_column(name: str, reading: ExpressionValues, rows: np.ndarray) -> Any:
    if (values := reading.defined_values(rows)).ndim != 1:
        raise several_variables(name, reading.label)
    return values


def without_rounding(values: Any, reading: ExpressionValues) -> Any:
    """Numbers that differ only by rounding become one value. Ordered levels keep their order."""
    if isinstance(values, pd.Categorical) and not values.ordered:
        values = np.asarray(values, dtype=float) if values.categories.dtype.kind == "f" else values
    if values.dtype != float:
        return values
    return tied(as_typed(values, reading.precision), reading.precision)


def _comparable(values: Any) -> Any:
    """Values that sort in time order. Text must be ISO dates, as its own order is alphabetical."""
    if isinstance(values, pd.Categorical):
        if values.ordered:
            return values
        values = np.asarray(values)
    if values.dtype != object or not any(isinstance(value, str) for value in values):
        return values
    dates = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True)
    if dates.isna().any():
        raise KdrstatError(
            f"order_by holds text, such as {values[dates.isna().argmax()]!r}, which has no order "
            "in time. Convert it with pandas.to_datetime or pandas.to_numeric."
        )
    return dates


def time_ranks(
    reading: ExpressionValues, rows: np.ndarray, clusters: np.ndarray | None
) -> np.ndarray:
    values = without_rounding(one_column("order_by", reading, rows), reading)
    ranks = pd.factorize(_comparable(values), sort=True)[0]
    repeated = pd.DataFrame(
        {"time": ranks, "cluster": 0 if clusters is None else clusters}
    ).duplicated()
    if repeated.any():
        row = int(repeated.argmax())
        remedy = "If there are several series, name them with cluster=."
        raise KdrstatError(
            f"order_by has tied times: {plain_level(values[row])} occurs again in row "
            f"{reading.row_name(rows, row)}. "
            f"{remedy if clusters is None else 'Each cluster needs distinct times.'}"
        )
    return ranks
