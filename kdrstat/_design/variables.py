"""Evaluated expressions as numbers or factors, with the checks on what they hold."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.expressions import Expression
from kdrstat._design.table import Table
from kdrstat.exceptions import KdrstatError

_NUMBER = re.compile(r"\s*[-+]?[$€£]?\s*(\d[\d.,' ]*|[.,]\d+)([eE][-+]?\d+)?\s*%?\s*")
_LARGEST = 1e100
_MOST_NUMBERED_CLASSES = 20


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


def _plain_level(level: Any) -> Any:
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, str | int | float) else str(level)


def factorize(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Codes and the levels that occur, in a category's own order and otherwise sorted."""
    codes, levels = pd.factorize(values, sort=True)
    return codes, [_plain_level(level) for level in levels]


def _check_text(name: str, values: np.ndarray, is_response: bool) -> None:
    strange = next((value for value in values if not isinstance(value, str | int | float)), None)
    if strange is not None:
        dated = hasattr(strange, "year") or hasattr(strange, "days")
        content = "dates or times" if dated else f"{type(strange).__name__} objects"
        raise KdrstatError(
            f"{name!r} holds {content}. Convert it to numbers{', such as days' * dated}, or leave "
            "it out of the formula."
        )
    distinct = [str(value) for value in pd.unique(values)]
    numbers = [text for text in distinct if _NUMBER.fullmatch(text)]
    if 2 * len(numbers) <= len(distinct):
        return
    numbered = len(distinct) <= _MOST_NUMBERED_CLASSES and all(map(str.isdigit, distinct))
    if is_response and (numbered or len(distinct) == 2):
        return
    strays = [text for text in distinct if not _NUMBER.fullmatch(text)]
    example = (strays or [text for text in numbers if "," in text] or numbers)[0]
    raise KdrstatError(
        f"{name!r} holds numbers as text, with values such as {example!r}. Convert it with "
        f"pandas.to_numeric, or write factor({name}) if the values are labels."
    )


def _bad_value(name: str, fault: str, row: str) -> KdrstatError:
    return KdrstatError(
        f"{name!r} is {fault} in row {row}. Correct or drop that row, or use another transform."
    )


def _finite_numbers(name: str, values: np.ndarray, table: Table, rows: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "fiub":
        raise KdrstatError(f"{name!r} must hold numbers, and holds {values.flat[0]!r}.")
    numbers = values.astype(float, copy=False).reshape(len(values), -1)
    if not np.abs(numbers).max() < _LARGEST:
        row, column = np.argwhere(~(np.abs(numbers) < _LARGEST))[0]
        value = numbers[row, column]
        fault = "undefined" if np.isnan(value) else "infinite" if np.isinf(value) else "too large"
        raise _bad_value(name, fault, table.row_name(np.flatnonzero(rows)[row]))
    return numbers


def read_variable(expression: Expression, table: Table, kept: np.ndarray, role: str) -> Variable:
    """Evaluate on every row that allows it, as R does, and keep the model's rows.

    `role` is "predictor", "response", "group" or "opaque".
    """
    if expression.tree[0] == "name":
        values = expression.evaluate(table, kept)
    else:
        rows = table.complete(expression.columns)
        for name in expression.columns:
            # One infinity would spoil a whole column under scale() or poly().
            if (infinite := table.infinite(name))[kept].any():
                raise _bad_value(name, "infinite", table.row_name(int((infinite & kept).argmax())))
            rows &= ~infinite
        values = expression.evaluate(table, rows)
        expression.check_rowwise(table, rows, values)
        values = values[kept[rows]]
    if role == "opaque":
        return Variable(expression, np.asarray(values))
    if values.ndim == 2 or (values.dtype == float and role != "group"):
        return Variable(expression, _finite_numbers(expression.label, values, table, kept))
    name = expression.label
    if pd.isna(values).any():
        row = table.row_name(np.flatnonzero(kept)[pd.isna(values).argmax()])
        raise _bad_value(name, "undefined", row)
    if values.dtype == object and role != "group":
        _check_text(name, values, role == "response")
    codes, levels = factorize(values)
    if len(levels) > max(len(codes) / 2, 10) or len(levels) == len(codes) > 4:
        raise KdrstatError(
            f"{name!r} has {len(levels):,} different values in {len(codes):,} rows, like an "
            f"identifier. Leave it out, as in 'y ~ . - {name}', or merge its levels."
        )
    return Variable(expression, codes, levels)


def replay_variable(
    expression: Expression, levels: list[Any] | None, table: Table, rows: np.ndarray
) -> Variable:
    """The same variable on new rows."""
    name = expression.label
    if not expression.rowwise:
        raise KdrstatError(
            f"{name} depends on all the rows at once, so it cannot be applied to new ones. "
            "Compute it as a column before fitting."
        )
    values = expression.evaluate(table, rows)
    if levels is None:
        return Variable(expression, _finite_numbers(name, np.asarray(values), table, rows))
    codes, found = pd.factorize(values, use_na_sentinel=False)
    known = {level: code for code, level in enumerate(levels)}
    for level in map(_plain_level, found):
        if level not in known:
            raise KdrstatError(
                f"{name!r} has the level {level!r}, which the fit has not seen. Its levels are "
                f"{', '.join(map(repr, levels[:10]))}{', ...' * (len(levels) > 10)}."
            )
    return Variable(expression, np.array([known[_plain_level(v)] for v in found])[codes], levels)
