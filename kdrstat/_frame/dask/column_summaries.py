"""What a formula learns from whole columns of a Dask table: summaries, knots, breaks and levels.

Each call that learns gets a miniature of the table: a plain random sample of the rows that have
its arguments, with their extremes and a row of each of their levels.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._formula.functions import learns
from kdrstat._formula.precision import as_floats
from kdrstat._formula.syntax import Node, deparse, names_in, walk
from kdrstat._formula.vectors import RELATIONS, State
from kdrstat._frame.dask.dask_table import MOST_LEVELS, random_keys, reduced
from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.expressions import Expression
from kdrstat._frame.table import Table
from kdrstat._row_caps import MINIATURE_ROWS
from kdrstat.exceptions import KdrstatError

# The most cells that the miniatures of one read may hold together.
_MINIATURE_CELLS = 12_000_000
# These take numbers as labels, and learn only if they are given more than the column.
_OF_LABELS = ("factor", "ordered", "as.factor", "C", "relevel")
_KEY, _STREAM = "key=", 0


class _Miniature(NamedTuple):
    rows: pd.DataFrame  # with their random keys
    n_rows: int  # the number of the table's rows that the miniature represents


def _part_of(whole: Expression, node: Node) -> Expression:
    """A sub-expression of `whole`, which shares its memory of learnt constants."""
    columns = [name for name in names_in(node) if name in whole.columns]
    return replace(whole, tree=node, columns=columns)


def _operands(call: Node) -> list[Node]:
    return [node for _, node in call[2]] if call[0] == "call" else list(call[2:])


def _learns(whole: Expression, node: Node) -> bool:
    match node:
        case ("call", name, arguments):
            is_bare = name in _OF_LABELS and len(arguments) == 1
            return name in whole.addresses or (learns(name) and not is_bare)
        case ("binary", sign, *_) if sign in RELATIONS:  # the order of a factor's levels
            return any(part[0] == "call" and part[1] in _OF_LABELS for part in walk(node))
    return False


def _learning_calls(whole: Expression, tree: Node) -> Iterator[Node]:
    return (node for node in walk(tree) if _learns(whole, node) and _part_of(whole, node).columns)


def _depth(whole: Expression, call: Node) -> int:
    """How many layers of calls within it must learn first."""
    inner = (node for argument in _operands(call) for node in _learning_calls(whole, argument))
    return max((1 + _depth(whole, node) for node in inner), default=0)


def _arguments(call: Expression, table: Table) -> Iterator[ExpressionValues]:
    """The call's arguments that read a column. Their errors are raised when the call learns."""
    for argument in (_part_of(call, node) for node in _operands(call.tree)):
        if argument.columns:
            with suppress(KdrstatError):
                yield ExpressionValues(argument, table)


def _extreme_rows(reading: ExpressionValues, rows: np.ndarray, are_labels: bool) -> np.ndarray:
    """The positions of the rows with the least and greatest numbers, or the first of each label."""
    positions, values = np.flatnonzero(rows), reading.values(rows)
    values = values if are_labels else as_floats(values)
    if values.ndim == 1 and (are_labels or values.dtype != float):
        return positions[~pd.Series(values).duplicated().to_numpy()][:MOST_LEVELS]
    return positions[np.append(values.argmin(axis=0), values.argmax(axis=0))]


def _miniature_of(call: Expression, size: int, rows: pd.DataFrame) -> _Miniature:
    """The miniature of these rows: the `size` or so with the least keys, and the extremes.

    The rows with the least keys are a random sample, however often miniatures are merged.
    """
    table = Table(rows, {})
    finite = ~np.any([table.infinite(name) for name in call.columns], axis=0)
    readings = list(_arguments(call, table))
    known = finite & ~np.all([each.missing for each in readings], axis=0) if readings else finite
    keys = rows[_KEY].to_numpy()
    kept = known & (keys <= (np.partition(keys[known], size)[size] if known.sum() > size else 1))
    for reading in readings:
        if (has_value := finite & ~reading.missing).any():
            kept[_extreme_rows(reading, has_value, call.tree[1] in _OF_LABELS)] = True
    return _Miniature(rows[kept], int(known.sum()))


def _miniatures(
    calls: list[Expression], size: int, part: pd.DataFrame, number: int
) -> list[_Miniature]:
    part = part.rename(columns=str).assign(**{_KEY: random_keys(_STREAM, number, len(part))})
    return [_miniature_of(call, size, part[[*call.columns, _KEY]]) for call in calls]


def _merge_pair(call: Expression, size: int, a: _Miniature, b: _Miniature) -> _Miniature:
    # Unlike pandas' concat, this joins the categories. An empty partition's are only a stand-in.
    from dask.dataframe.dispatch import concat

    rows = concat([each.rows for each in (a, b) if len(each.rows)] or [a.rows])
    return _Miniature(_miniature_of(call, size, rows).rows, a.n_rows + b.n_rows)


def _merge_miniatures(
    calls: list[Expression], size: int, a: list[_Miniature], b: list[_Miniature]
) -> list[_Miniature]:
    return [_merge_pair(call, size, x, y) for call, x, y in zip(calls, a, b, strict=True)]


def _is_total(once: Any, twice: Any) -> bool:
    is_numeric = isinstance(once, float | int | np.number | np.ndarray)
    return is_numeric and np.asarray(once).dtype != object and np.allclose(twice, 2 * once, 1e-9, 0)


def _state(call: Expression, rows: pd.DataFrame) -> State:
    trial = replace(call, memory=dict(call.memory))
    trial.learn(Table(rows, {}))
    return trial.memory.get(deparse(call.tree), {})


def _table_state(call: Expression, miniature: _Miniature) -> State:
    """The constants that the call would learn from the whole table, estimated from a miniature.

    A constant that doubles when the rows are doubled, such as a sum or a polynomial's norms, is
    multiplied by (rows of the table) / (rows of the miniature).
    """
    rows, n_rows = miniature
    state = _state(call, rows)
    if not state or len(rows) == n_rows:
        return state
    doubled = _state(call, pd.concat([rows, rows]))
    return {
        name: value * (n_rows / len(rows)) if _is_total(value, doubled[name]) else value
        for name, value in state.items()
    }


def learn_from(table: Any, expressions: list[Expression]) -> None:
    """Fill the expressions' memories, with one read for each layer of calls that learn."""
    layers: dict[int, list[Expression]] = {}
    for whole in expressions:
        for node in dict.fromkeys(_learning_calls(whole, whole.tree)):
            layers.setdefault(_depth(whole, node), []).append(_part_of(whole, node))
    for _, calls in sorted(layers.items()):
        size = min(MINIATURE_ROWS, _MINIATURE_CELLS // sum(len(call.columns) for call in calls))
        found = reduced(
            table, partial(_miniatures, calls, size), partial(_merge_miniatures, calls, size)
        )
        for call, miniature in zip(calls, found, strict=True):
            if miniature.n_rows and (state := _table_state(call, miniature)):
                call.memory[deparse(call.tree)] = state
