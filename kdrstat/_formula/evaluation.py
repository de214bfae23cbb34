"""One pass over an expression's tree, which tells missing values from undefined ones.

Both are "not available" to R's rules. A value is missing if it comes from a missing cell or from
NA, and its row is dropped. Any other, such as log(-1), is undefined, and is an error.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._formula import vectors
from kdrstat._formula.functions import COMPARING, OPERATORS, SUMMARIES, apply
from kdrstat._formula.precision import DOUBLE, as_typed, holds_long_integers
from kdrstat._formula.syntax import Node, deparse
from kdrstat._formula.vectors import State, absent_rows, vector


class Value(NamedTuple):
    data: Any
    missing: Any = False  # a mask if the data has a value for each row, and otherwise one flag
    precision: np.dtype = DOUBLE  # the float type in which the column is stored

    @property
    def is_by_row(self) -> bool:
        return np.ndim(self.missing) > 0


Arguments = Sequence[tuple[str, Value]]


def _any_missing(arguments: Arguments) -> Any:
    return reduce(np.logical_or, (value.missing for _, value in arguments), np.False_)


def _has_length(data: Any, n_rows: int) -> bool:
    return np.ndim(data) in (1, 2) and len(data) == n_rows


def _subset(data: Any, rows: np.ndarray) -> Any:
    if isinstance(data, list):
        return [_subset(part, rows) for part in data]
    if rows.all() or not _has_length(data, len(rows)):
        return data
    return vector(pd.Series(data[rows])) if isinstance(data, pd.arrays.BooleanArray) else data[rows]


def _at_lowest_precision(arguments: Arguments) -> Arguments:
    """As in pandas, a number that meets a float32 column is rounded like it."""
    least = min((value.precision for _, value in arguments), key=_size, default=DOUBLE)

    def rounded(value: Value) -> Value:
        if value.precision == least or (values := vector(value.data)).dtype != float:
            return value
        return value._replace(data=as_typed(values, least))

    return [(keyword, rounded(value)) for keyword, value in arguments]


def _size(precision: np.dtype) -> int:
    return precision.itemsize


def _as_column(values: Any) -> pd.Series:
    """A copy, since the caller's function may change what it is given."""
    column = pd.Series(values, copy=True)
    return column.infer_objects() if holds_long_integers(values) else column


def call_python(function: Callable[..., Any], arguments: Sequence[tuple[str, Any]]) -> Any:
    given = [(k, _as_column(v) if getattr(v, "ndim", 0) == 1 else v) for k, v in arguments]
    options = {keyword.replace(".", "_"): value for keyword, value in given if keyword}
    result = function(*(value for keyword, value in given if not keyword), **options)
    return vector(result) if isinstance(result, pd.Series) else result


class Evaluation:
    def __init__(
        self,
        variable: Callable[[str], Value],
        own_function: Callable[[str], Callable[..., Any] | None],
        memory: dict[str, State],
    ) -> None:
        self.variable, self.own_function, self.memory = variable, own_function, memory
        self.undefined: list[tuple[Node, np.ndarray]] = []  # (part, its rows), innermost first

    def value(self, node: Node) -> Value:
        match node:
            case ("name", name):
                return self.variable(name)
            case ("number", text):
                return Value(int(text) if text.isdigit() else float(text))
            case ("text", text):
                return Value(text)
            case ("group", inner):
                return self.value(inner)
            case ("unary", "!", operand):
                return self.operate(node, "!", self.value(operand))
            case ("unary", sign, operand):
                return self.operate(node, sign, Value(0), self.value(operand))
            case ("sum", parts):
                total = self.value(parts[0][1])
                for sign, part in parts[1:]:
                    total = self.operate(node, sign, total, self.value(part))
                return total
            case ("binary", operator, left, right) if operator in OPERATORS:
                return self.operate(node, operator, self.value(left), self.value(right))
            case ("call", name, parts):
                if "value" in (state := self.memory.get(deparse(node), {})):
                    return Value(state["value"])
                return self.call(node, name, [(key, self.value(part)) for key, part in parts])
        raise ValueError(f"{node[1]!r} has no meaning inside a function")

    def operate(self, node: Node, operator: str, *operands: Value) -> Value:
        arguments = [("", operand) for operand in operands]
        data = self.apply(node, operator, arguments)
        if operator == "%in%" and operands[0].is_by_row:
            # R's %in% is FALSE for both missing and undefined values. An undefined one must stay
            # NA here, or its error would be hidden.
            undefined = absent_rows(vector(operands[0].data)) & ~operands[0].missing
            data = vectors.logical(np.where(undefined, np.nan, data.ravel()))
        return self.classify_na(node, data, _any_missing(arguments))

    def apply(self, node: Node, name: str, arguments: Arguments) -> Any:
        key = "" if node[0] == "sum" else deparse(node)
        state = self.memory.get(key, {})
        arguments = _at_lowest_precision(arguments) if name in COMPARING else arguments
        data = apply(name, [(keyword, value.data) for keyword, value in arguments], state)
        if state:
            self.memory[key] = state
        return data[()] if isinstance(data, np.ndarray) and data.ndim == 0 else data

    def call(self, node: Node, name: str, arguments: Arguments) -> Value:
        missing = _any_missing(arguments)
        if (function := self.own_function(name)) is not None:
            data = self.call_own(function, arguments, missing)
        elif name in SUMMARIES:
            known = [
                (key, Value(_subset(v.data, ~v.missing)) if v.is_by_row else v)
                for key, v in arguments
            ]
            return self.remember(node, self.apply(node, name, known))
        else:
            data = self.apply(node, name, arguments)
            if name == "c":
                return Value(data, missing)
            if name == "ifelse" and np.ndim(missing):
                missing = self.missing_in_chosen_branch(arguments)
        return (
            self.remember(node, data)
            if np.isscalar(data)
            else self.classify_na(node, data, missing)
        )

    def missing_in_chosen_branch(self, arguments: Arguments) -> np.ndarray:
        named = {key: value for key, value in arguments if key}
        unnamed = (value for key, value in arguments if not key)
        test, yes, no = (named.get(key) or next(unnamed) for key in ("test", "yes", "no"))
        truths = vectors.truth(test.data)
        truths = truths[:, 0] if truths.ndim == 2 else truths
        return test.missing | ((truths == 1) & yes.missing) | ((truths == 0) & no.missing)

    def call_own(self, function: Callable[..., Any], arguments: Arguments, missing: Any) -> Any:
        """The caller's functions know nothing of R's rules, so they get no missing value."""
        if not np.ndim(missing):
            return call_python(function, [(key, value.data) for key, value in arguments])
        rows = np.ones(len(missing), dtype=bool)
        for _, value in (argument for argument in arguments if argument[1].is_by_row):
            is_undecided = isinstance(value.data, pd.arrays.BooleanArray)
            rows &= ~(absent_rows(value.data) if is_undecided else value.missing)
        given = [(k, _subset(v.data, rows) if v.is_by_row else v.data) for k, v in arguments]
        data = call_python(function, given)
        if not _has_length(data, rows.sum()):
            return data
        if isinstance(data, list | tuple):
            data = vector(pd.Series(data)) if np.ndim(data) == 1 else np.asarray(data)
        return vectors.spread(data, rows)

    def remember(self, node: Node, data: Any) -> Value:
        self.memory[deparse(node)] = {"value": data}
        return Value(data)

    def classify_na(self, node: Node, data: Any, could_be_missing: Any) -> Value:
        """Mark an NA in the result as missing if an input was missing, and else as undefined."""
        if not np.ndim(could_be_missing):
            return Value(data, bool(could_be_missing))
        if not _has_length(data, len(could_be_missing)):
            return Value(data)
        absent = absent_rows(data)
        if (undefined := absent & ~could_be_missing).any():
            self.undefined.append((node, undefined))
        return Value(data, absent & could_be_missing)
