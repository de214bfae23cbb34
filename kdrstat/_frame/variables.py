"""Evaluated expressions as numbers or factors, with the checks on what they hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula.precision import (
    DOUBLE,
    as_floats,
    as_typed,
    holds_long_integers,
    precision_of,
)
from kdrstat._formula.syntax import deparse
from kdrstat._formula.vectors import among_levels, factorized, is_text, plain_level, settle
from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.expressions import Expression
from kdrstat._frame.spelling import are_mostly_numbers, is_partly_labelled, stray_in
from kdrstat._numerics.rounding import tied_columns
from kdrstat._phrases import level_name, listed
from kdrstat._runtime.caching import cached_property
from kdrstat.exceptions import KdrstatError

_LARGEST, _LARGEST_OFFSET = 1e100, 50
_MOST_NUMBERED_CLASSES = 20
FEW_LEVELS = 10


@dataclass(frozen=True)
class Variable:
    """Numbers (n, k), the codes (n,) of `levels`, or objects that only a user's kernel reads."""

    expression: Expression
    values: np.ndarray
    levels: list[Any] | None = None
    is_ordered: bool = False

    @property
    def label(self) -> str:
        return self.expression.label

    @cached_property
    def column_names(self) -> list[str]:
        if self.levels is not None:
            return [self.label + level_name(level) for level in self.levels]
        if self.expression.is_spectrum:
            return self.expression.columns
        width = self.values.shape[1]
        return [self.label] if width == 1 else [f"{self.label}{j + 1}" for j in range(width)]


def factorize(values: Any, precision: Any = float) -> tuple[np.ndarray, list[Any]]:
    """Codes and the levels that occur, in a category's own order and otherwise sorted."""
    codes, levels = factorized(values, precision)
    return codes, [plain_level(level) for level in levels]


def factorize_column(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    precision = precision_of(column.dtype)
    return factorize(as_typed(settle(column), precision), precision)


def _non_numeric_value(reading: ExpressionValues, values: Any, rows: np.ndarray) -> tuple[Any, str]:
    """A non-numeric value and its row's name. Even a dropped row can make a column text."""
    if reading.is_column:
        rows = ~reading.missing
        values = reading.values(rows)
    value, position = stray_in(values) or (np.asarray(values).flat[0], 0)
    return value, reading.row_name(rows, position)


def _check_text(reading: ExpressionValues, values: np.ndarray, rows: np.ndarray, role: str) -> None:
    name = reading.label
    strange = next((value for value in values if not isinstance(value, str | int | float)), None)
    if strange is not None:
        dated = hasattr(strange, "year") or hasattr(strange, "days")
        content = "dates or times" if dated else f"{type(strange).__name__} objects"
        raise KdrstatError(
            f"{name!r} holds {content}. Convert it to numbers{', such as days' if dated else ''}, "
            "or leave it out of the formula."
        )
    distinct = [str(value) for value in reading.whole_column().unique()]
    if not are_mostly_numbers(distinct):
        return
    numbered = len(distinct) <= _MOST_NUMBERED_CLASSES and all(map(str.isdigit, distinct))
    if role == "response" and (numbered or len(distinct) == 2):
        return
    value, row = _non_numeric_value(reading, values, rows)
    raise _numbers_as_text(reading, value, f" in row {row}")


def _numbers_as_text(reading: ExpressionValues, value: Any, place: str) -> KdrstatError:
    return KdrstatError(
        f"{reading.label!r} holds numbers as text, with values such as {value!r}. Convert it with "
        f"pandas.to_numeric, after a look at that value{place}, or write "
        f"factor({deparse(reading.expression.tree)}) if the values are labels."
    )


def _check_categories(reading: ExpressionValues, values: pd.Categorical) -> None:
    if reading.is_column and is_partly_labelled(values.categories):
        label = next(level for level in values.categories if isinstance(level, str))
        rows = np.flatnonzero(reading.table.column(reading.label) == label)
        place = f" in row {reading.table.row_name(rows[0])}" if len(rows) else ""
        raise _numbers_as_text(reading, label, place)


def _holds_labels(reading: ExpressionValues) -> bool:
    """Whether the whole column holds labels, although the model's rows may show only numbers."""
    if not reading.is_column or reading.table.column(reading.label).dtype != object:
        return False
    distinct = np.asarray(reading.whole_column().unique())
    return is_text(distinct) and not are_mostly_numbers(distinct)


def _finite_numbers(reading: ExpressionValues, values: Any, rows: np.ndarray) -> np.ndarray:
    if (values := as_floats(values)).dtype.kind not in "fiub":
        value, place = _non_numeric_value(reading, values, rows)
        raise KdrstatError(
            f"{reading.label!r} must hold numbers, and holds {value!r} in row {place}. "
            "Correct it, and convert the column with pandas.to_numeric."
        )
    numbers = values.astype(float, copy=False).reshape(len(values), -1)
    if not np.abs(numbers).max() < _LARGEST:
        row, column = np.argwhere(~(np.abs(numbers) < _LARGEST))[0]
        fault = "infinite" if np.isinf(numbers[row, column]) else "too large"
        raise reading.bad_value(fault, np.flatnonzero(rows)[row])
    return numbers


def exposure_of(offset: ExpressionValues, rows: np.ndarray) -> np.ndarray:
    values = as_floats(offset.values(rows))
    if values.dtype == float and values.ndim == 1:
        for wrong, fault in [
            (~(values > -np.inf), "needs an exposure above 0, and is not finite"),
            (np.abs(values) > _LARGEST_OFFSET, "must be the log of the exposure, and is too large"),
        ]:
            if wrong.any():
                row = np.flatnonzero(rows)[wrong.argmax()]
                raise offset.bad_value(f"the offset, which {fault}", row)
    if (numbers := _finite_numbers(offset, values, rows)).shape[1] > 1:
        raise KdrstatError(f"The offset {offset.label!r} has several columns. Give one.")
    return np.exp(numbers[:, 0])


def several_variables(argument: str, written: str) -> KdrstatError:
    nested = "For nested clusters give the largest. " if argument == "cluster" else ""
    return KdrstatError(
        f"{argument} takes one variable, not {written!r}. {nested}For the cells of several write "
        "'interaction(a, b)', and for arithmetic 'I(a + b)'."
    )


def advice_for_a_numeric_group(written: str) -> str:
    return (
        f"Cut a measurement into a few groups, as in group='cut({written}, 4)'. Or adjust "
        f"for it as a number: 'y ~ x | {written}'."
    )


def _too_many_levels(
    reading: ExpressionValues, levels: list[Any], n_rows: int, role: str
) -> KdrstatError:
    written = deparse(reading.expression.tree)
    remedy = f"Leave it out, as in 'y ~ . - {written}', or merge its levels."
    if role == "response":
        remedy = "Classes need several rows each: merge its labels, or choose another response."
    elif role == "group":
        is_named = isinstance(levels[0], str)
        remedy = "Merge its levels." if is_named else advice_for_a_numeric_group(written)
    return KdrstatError(
        f"{reading.label!r} has {len(levels):,} different values in {n_rows:,} rows, like an "
        f"identifier: {listed(levels[:3])} and so on. {remedy}"
    )


def _is_numeric(reading: ExpressionValues, values: Any, role: str) -> bool:
    if holds_long_integers(values):
        # Two values are classes, whose labels must keep their digits.
        return role != "response" or len(pd.unique(values)) != 2
    return values.dtype == float and not _holds_labels(reading)


def read_variable(reading: ExpressionValues, kept: np.ndarray, role: str) -> Variable:
    """An expression on the model's rows, as numbers or as a factor.

    `role` is "predictor", "response", "surv", "group" or "opaque".
    """
    if role == "opaque":
        return Variable(reading.expression, np.asarray(reading.values(kept)))
    values = reading.defined_values(kept)
    if role == "group":
        if values.ndim == 2:
            raise several_variables("group", reading.label)
    elif values.ndim == 2 or _is_numeric(reading, values, role):
        numbers = _finite_numbers(reading, values, kept)
        # Only here is it known that a column's rounding errors are those of a narrow float.
        if reading.precision != DOUBLE:
            numbers = tied_columns(numbers, reading.precision)
        return Variable(reading.expression, numbers)
    elif isinstance(values, pd.Categorical):
        _check_categories(reading, values)
    elif values.dtype == object and not holds_long_integers(values):
        _check_text(reading, values, kept, role)
    codes, levels = factorize(values, reading.precision)
    if len(levels) > max(len(codes) / 2, FEW_LEVELS) or len(levels) == len(codes) > 4:
        raise _too_many_levels(reading, levels, len(codes), role)
    is_ordered = isinstance(values, pd.Categorical) and bool(values.ordered)
    return Variable(reading.expression, codes, levels, is_ordered)


def level_codes(reading: ExpressionValues, levels: list[Any], rows: np.ndarray) -> np.ndarray:
    """The position of each marked row's value among the levels, or -1 if it is not there."""
    values = among_levels(reading.defined_values(rows), levels, reading.precision)
    codes, found = pd.factorize(values)

    def key(level: Any) -> Any:
        """A number is found at the precision of the new column."""
        level = plain_level(level)
        return reading.precision.type(level) if isinstance(level, float) else level

    known = {key(level): code for code, level in enumerate(levels)}
    return np.array([known.get(key(level), -1) for level in found])[codes]


def replay_variable(
    reading: ExpressionValues, levels: list[Any] | None, rows: np.ndarray
) -> Variable:
    """The same variable on new rows."""
    if levels is None:
        values = np.asarray(reading.defined_values(rows))
        return Variable(reading.expression, _finite_numbers(reading, values, rows))
    codes = level_codes(reading, levels, rows)
    if codes[first := int(codes.argmin())] < 0:
        raise KdrstatError(
            f"{reading.label!r} has the level {plain_level(reading.values(rows)[first])!r}, which "
            f"the fit has not seen, in row {reading.row_name(rows, first)}. Its levels are "
            f"{listed(levels)}. In a prediction, unseen='nan' gives NaN for such rows."
        )
    return Variable(reading.expression, codes, levels)
