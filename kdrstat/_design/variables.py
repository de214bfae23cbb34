"""Evaluated expressions as numbers or factors, with the checks on what they hold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.expressions import Expression
from kdrstat._design.reading import Reading
from kdrstat._design.syntax import deparse
from kdrstat._design.table import listed
from kdrstat._design.text import looks_numeric, stray_in
from kdrstat._design.vectors import plain_level
from kdrstat.exceptions import KdrstatError

_LARGEST = 1e100
_MOST_NUMBERED_CLASSES = 20
FEW_LEVELS = 10


@dataclass(frozen=True)
class Variable:
    """Numbers (n, k), the codes (n,) of `levels`, or objects that only a user's kernel reads."""

    expression: Expression
    values: np.ndarray
    levels: list[Any] | None = None

    @property
    def label(self) -> str:
        return self.expression.label

    @cached_property
    def column_names(self) -> list[str]:
        if self.levels is not None:
            return [self.label + level_name(level) for level in self.levels]
        width = self.values.shape[1]
        return [self.label] if width == 1 else [f"{self.label}{j + 1}" for j in range(width)]


def level_name(level: Any) -> str:
    return str(level).upper() if isinstance(level, bool) else str(level)


def factorize(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Codes and the levels that occur, in a category's own order and otherwise sorted."""
    codes, levels = pd.factorize(values, sort=True)
    return codes, [plain_level(level) for level in levels]


def _stray(reading: Reading, values: Any, rows: np.ndarray) -> tuple[Any, str]:
    """A value that is no number, and its row. One that is dropped still makes its column text."""
    if reading.is_column:
        rows = ~reading.missing
        values = reading.values(rows)
    value, position = stray_in(values) or (np.asarray(values).flat[0], 0)
    return value, reading.row_name(rows, position)


def _check_text(reading: Reading, values: np.ndarray, rows: np.ndarray, role: str) -> None:
    name = reading.label
    strange = next((value for value in values if not isinstance(value, str | int | float)), None)
    if strange is not None:
        dated = hasattr(strange, "year") or hasattr(strange, "days")
        content = "dates or times" if dated else f"{type(strange).__name__} objects"
        raise KdrstatError(
            f"{name!r} holds {content}. Convert it to numbers{', such as days' if dated else ''}, "
            "or leave it out of the formula."
        )
    distinct = [str(value) for value in pd.unique(values)]
    if 2 * sum(map(looks_numeric, distinct)) <= len(distinct):
        return
    numbered = len(distinct) <= _MOST_NUMBERED_CLASSES and all(map(str.isdigit, distinct))
    if role == "response" and (numbered or len(distinct) == 2):
        return
    value, row = _stray(reading, values, rows)
    raise KdrstatError(
        f"{name!r} holds numbers as text, with values such as {value!r}. Convert it with "
        f"pandas.to_numeric, after a look at that value in row {row}, or write "
        f"factor({deparse(reading.expression.tree)}) if the values are labels."
    )


def _finite_numbers(reading: Reading, values: Any, rows: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "fiub":
        value, place = _stray(reading, values, rows)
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


def advice_for_a_numeric_group(written: str) -> str:
    return (
        f"Cut a measurement into a few groups, as in group='cut({written}, 4)'. Or adjust "
        f"for it as a number: 'y ~ x | {written}'."
    )


def _too_many_levels(reading: Reading, levels: list[Any], n_rows: int, role: str) -> KdrstatError:
    written = deparse(reading.expression.tree)
    remedy = f"Leave it out, as in 'y ~ . - {written}', or merge its levels."
    if role == "response":
        remedy = "Classes need several rows each: merge its labels, or choose another response."
    elif role == "group":
        is_text = isinstance(levels[0], str)
        remedy = "Merge its levels." if is_text else advice_for_a_numeric_group(written)
    return KdrstatError(
        f"{reading.label!r} has {len(levels):,} different values in {n_rows:,} rows, like an "
        f"identifier: {listed(levels[:3])} and so on. {remedy}"
    )


def read_variable(reading: Reading, kept: np.ndarray, role: str) -> Variable:
    """The variable on the model's rows. `role` is "predictor", "response", "group" or "opaque"."""
    if role == "opaque":
        return Variable(reading.expression, np.asarray(reading.values(kept)))
    values = reading.defined_values(kept)
    if values.ndim == 2 or (values.dtype == float and role != "group"):
        return Variable(reading.expression, _finite_numbers(reading, values, kept))
    if values.dtype == object and role != "group":
        _check_text(reading, values, kept, role)
    codes, levels = factorize(values)
    if len(levels) > max(len(codes) / 2, FEW_LEVELS) or len(levels) == len(codes) > 4:
        raise _too_many_levels(reading, levels, len(codes), role)
    return Variable(reading.expression, codes, levels)


def level_codes(reading: Reading, levels: list[Any], rows: np.ndarray) -> np.ndarray:
    """-1 for a value that is not among the levels."""
    codes, found = pd.factorize(reading.defined_values(rows))
    known = {level: code for code, level in enumerate(levels)}
    return np.array([known.get(plain_level(level), -1) for level in found])[codes]


def replay_variable(reading: Reading, levels: list[Any] | None, rows: np.ndarray) -> Variable:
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
