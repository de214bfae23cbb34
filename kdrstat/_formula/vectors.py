"""R's rules for vectors: how they flatten, convert, compare, and carry what is not available.

A vector is an array of floats, truth values or objects, a Categorical (a factor), or a
BooleanArray (truth values of which some are not available). It may have no dimensions. Whole
numbers that are too long for float64 are objects.
"""

import operator
import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula.precision import as_floats, holds_long_integers, is_long, without_loss
from kdrstat._numerics.rounding import tied, tied_to
from kdrstat._phrases import listed

_REAL = ("floating", "integer", "mixed-integer-float", "decimal", "empty")

State = dict[str, Any]  # what a call learns from the fitted rows, and uses again on new ones

_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?e[-+]\d\d")


def vector(x: Any) -> Any:
    """Any value as a vector. Lists flatten, as `c` does, to the type that holds all their items."""
    if isinstance(x, pd.Categorical | pd.arrays.BooleanArray):
        return x
    if isinstance(x, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return settle(pd.Series(x))
    if pd.api.types.is_list_like(x) and not isinstance(x, np.ndarray | pd.DataFrame):
        items = [item for part in x for item in np.ravel(np.asarray(labels(part))).tolist()]
        flat = settle(pd.Series(items, dtype=object))
        is_numeric = flat.dtype == object and all(isinstance(v, Real | None) for v in flat)
        return without_loss(flat) if is_numeric else flat
    array = np.asarray(x)
    if array.dtype.kind in "fiub":
        return array if array.dtype == bool else without_loss(array)
    return settle(pd.Series(array)) if array.ndim == 1 else array.astype(object)


def labels(x: Any) -> Any:
    """A vector, with a factor's labels in place of its codes."""
    values = vector(x)
    is_factor = isinstance(values, pd.Categorical)
    return settle(pd.Series(values, dtype=object)) if is_factor else values


def is_text(values: Any) -> bool:
    return values.dtype == object and any(isinstance(value, str) for value in values.flat)


def is_logical(values: Any) -> bool:
    return isinstance(values, pd.arrays.BooleanArray) or values.dtype == bool


def absent_rows(values: Any) -> np.ndarray:
    absent = pd.isna(values)
    return absent.any(axis=1) if absent.ndim == 2 else absent


def spread(values: Any, rows: np.ndarray) -> Any:
    """A vector as long as the mask `rows`, with the values in the marked rows and NA elsewhere."""
    if rows.all():
        return values
    positions = np.where(rows, np.cumsum(rows) - 1, -1)
    return vector(pd.api.extensions.take(vector(values), positions, allow_fill=True))


def numbers(x: Any) -> Any:
    """The vector as numbers for arithmetic. Truth values are 0 and 1, and labels are refused."""
    values = vector(x)
    if isinstance(values, pd.Categorical) or is_text(values):
        raise ValueError("it needs numbers, and is given labels")
    if isinstance(values, pd.arrays.BooleanArray):
        return values.to_numpy(dtype=float, na_value=np.nan)
    return as_floats(values) if values.dtype == object else values.astype(float, copy=False)


def exact_numbers(a: Any, b: Any) -> tuple[Any, Any]:
    """Both operands as numbers. Long integers stay exact unless the other has a float as long."""
    sides = vector(a), vector(b)
    floats = [numbers(side) for side in sides if not holds_long_integers(side)]
    if len(floats) == 2 or any(each.dtype != float or is_long(each).any() for each in floats):
        return numbers(sides[0]), numbers(sides[1])
    first, second = (s if holds_long_integers(s) else _as_objects(numbers(s)) for s in sides)
    return first, second


def _as_objects(floats: np.ndarray) -> np.ndarray:
    items = [None if np.isnan(number) else plain_level(number) for number in floats.flat]
    return np.array(items, dtype=object).reshape(floats.shape)


def exact_arithmetic(operation: np.ufunc, a: Any, b: Any) -> Any:
    a, b = exact_numbers(a, b)
    if not (holds_long_integers(a) and holds_long_integers(b)):
        return operation(as_floats(a), as_floats(b))
    a, b = np.broadcast_arrays(a, b)
    known = ~np.asarray(pd.isna(a) | pd.isna(b))
    results = np.full(a.shape, np.nan, dtype=object)
    results[known] = operation(a[known], b[known])
    return without_loss(results)


def logical(truths: Any) -> Any:
    """Truth values from 0, 1 and NaN."""
    absent = np.isnan(truths)
    if not absent.any():
        return truths != 0
    return pd.arrays.BooleanArray(truths != 0, absent) if np.ndim(truths) == 1 else truths


def truth(x: Any) -> Any:
    """1 for true or non-zero, 0 for false, and NaN for not available."""
    return np.abs(np.sign(numbers(x)))


def negation(x: Any) -> Any:
    return logical(1 - truth(x))


def conjunction(a: Any, b: Any) -> Any:
    """R's &: false if either operand is false, even when the other is NA."""
    a, b = truth(a), truth(b)
    return logical(np.where((a == 0) | (b == 0), 0.0, a * b))


def disjunction(a: Any, b: Any) -> Any:
    return negation(conjunction(negation(a), negation(b)))


def spelling(value: Any) -> str:
    """A value as R writes it when it meets text."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, Integral) and is_long(np.array(float(value))):
        return str(value)
    if isinstance(value, str) and _SCIENTIFIC.fullmatch(value):
        # R writes 100000 as 1e+05 unless it is stored as an integer, so both must match.
        value = float(value)
    return f"{float(value) + 0.0:.15g}" if isinstance(value, Real) else str(value)


def as_text(x: Any) -> np.ndarray:
    values = vector(x)
    codes, distinct = pd.factorize(values.ravel() if isinstance(values, np.ndarray) else values)
    return np.array([*map(spelling, distinct), None], dtype=object)[codes].reshape(values.shape)


def _as_dates(dates: np.ndarray, text: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = pd.to_datetime(dates.ravel())
    read = pd.to_datetime(text.ravel())
    read = read if read.tz else read.tz_localize(known.tz)
    return known.to_numpy(object).reshape(dates.shape), read.to_numpy(object).reshape(text.shape)


def _is_dated(values: Any) -> bool:
    content = pd.api.types.infer_dtype(values.ravel()) if values.dtype == object else None
    return content in ("date", "datetime")


def common_type(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray]:
    """Both vectors as text if either is text, else as numbers. Text beside a date is a date."""
    a, b = labels(a), labels(b)
    if _is_dated(a) and is_text(b):
        return _as_dates(a, b)
    if _is_dated(b) and is_text(a):
        return _as_dates(b, a)[::-1]
    return (as_text(a), as_text(b)) if is_text(a) or is_text(b) else exact_numbers(a, b)


def factorized(values: Any, precision: Any = float) -> tuple[np.ndarray, Any]:
    """Codes, and the sorted values that occur. Those that differ only by rounding are one."""
    is_float = isinstance(values, np.ndarray) and values.dtype == float
    return pd.factorize(tied(values, precision) if is_float else values, sort=True)


def among_levels(values: Any, levels: list[Any], precision: Any = float) -> Any:
    """The values, with each number that differs from a level only by rounding set to it."""
    if not isinstance(values, np.ndarray) or values.dtype != float:
        return values
    known = [level for level in levels if isinstance(level, Real)]
    return tied_to(values, np.array(known, dtype=float), precision)


def match(x: Any, table: Any) -> np.ndarray:
    """The first position of each value in the table, or -1."""
    sought, among = common_type(x, table)
    known = pd.Index(among.ravel(), dtype=among.dtype)
    first = np.flatnonzero(~known.duplicated())
    found = known[first].get_indexer(pd.Index(sought.ravel(), dtype=sought.dtype))
    return np.append(first, -1)[found].reshape(sought.shape)


def level_numbers(x: Any, levels: list[Any]) -> np.ndarray:
    """Where each value stands among the levels, from 1, and NaN if it is not available."""
    values = among_levels(labels(x), levels)
    found, absent = match(values, levels), np.asarray(pd.isna(values))
    if (unlisted := (found < 0) & ~absent).any():
        value = plain_level(np.asarray(values)[unlisted][0])
        raise ValueError(f"the list of levels lacks the value {value!r}: it holds {listed(levels)}")
    return np.where(absent, np.nan, found + 1)


def plain_level(level: Any) -> Any:
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, str | int | float) else str(level)


def levels_of(factor: pd.Categorical) -> list[Any]:
    return [plain_level(level) for level in factor.categories]


def compare(relation: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    a, b = common_type(a, b)
    if a.size != b.size and 1 not in (a.size, b.size):
        raise ValueError(
            f"it compares {a.size:,} values with {b.size:,}; to look for any of several, use %in%"
        )
    a, b = np.broadcast_arrays(a, b)
    known = ~np.asarray(pd.isna(a) | pd.isna(b))
    truths = np.full(a.shape, np.nan)
    truths[known] = relation(a[known], b[known])
    return logical(truths)


def order(relation: Callable[[Any, Any], Any], a: Any, b: Any, *, _state: State) -> Any:
    """An ordered factor compares by the order of its fitted levels, whatever new rows hold."""
    if not _state:
        factors = [side for side in (a, b) if isinstance(side, pd.Categorical)]
        if not all(factor.ordered for factor in factors):
            raise ValueError("this factor has no order; give it one with ordered(x, levels = ...)")
        _state["levels"] = levels_of(factors[0]) if factors else None
    if (levels := _state["levels"]) is not None:
        return compare(relation, level_numbers(a, levels), level_numbers(b, levels))
    a, b = labels(a), labels(b)
    for text, other in ((a, b), (b, a)):
        if text.ndim and is_text(text) and as_floats(other).dtype == float:
            raise ValueError("it orders text against a number, and '10' would come before 9")
    return compare(relation, a, b)


def choose(test: Any, yes: Any, no: Any) -> Any:
    """R's ifelse, except that a factor gives its labels."""
    truths, branches = truth(test), (labels(yes), labels(no))
    first, second = common_type(*branches)
    chosen = np.where(np.isnan(truths), np.nan, np.where(truths == 1, first, second))
    return logical(chosen) if all(map(is_logical, branches)) else chosen


RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
EQUALITIES = {"==": operator.eq, "!=": operator.ne}


def settle(column: pd.Series) -> Any:
    """Values as float64, bool, a Categorical, or an array of other objects.

    Where some are missing, numbers hold NaN and truth values are a BooleanArray. Whole numbers
    that are too long for float64 stay objects, since they may be labels.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy() if column.dtype == bool else without_loss(column.to_numpy())
    values = column.to_numpy(dtype=object)
    absent = pd.isna(values)
    content = pd.api.types.infer_dtype(values[~absent])
    if content in _REAL:
        return without_loss(np.where(absent, np.nan, values))
    if content == "boolean":
        truths = np.where(absent, False, values).astype(bool)
        return pd.arrays.BooleanArray(truths, absent) if absent.any() else truths
    return np.where(absent, np.array(None), values)
