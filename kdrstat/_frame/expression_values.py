"""An expression read from one table: which rows lack it, and its values on the others."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula.precision import DOUBLE
from kdrstat._formula.syntax import Node, deparse, names_in
from kdrstat._formula.vectors import absent_rows, plain_level, settle
from kdrstat._frame.expressions import Expression
from kdrstat._frame.table import Table
from kdrstat.exceptions import KdrstatError

_REMEDY = "Correct or drop that row, or use another transform."


class ExpressionValues:
    """As in R, an expression is computed on the whole table before any row is dropped."""

    def __init__(self, expression: Expression, table: Table, learn: bool = False) -> None:
        self.expression, self.table = expression, table
        self.label, self.is_column = expression.label, expression.tree[0] == "name"
        self._infinite: dict[str, np.ndarray] = {}
        if self.is_column:
            self.missing = table.missing(self.label)
            return
        # One infinity would spoil a whole column under scale() or mean(). If the model keeps
        # its row, that is an error.
        self._infinite = {name: table.infinite(name) for name in expression.columns if learn}
        finite = ~np.any([np.zeros(len(table), dtype=bool), *self._infinite.values()], axis=0)
        self._outcome = expression.evaluate(table, finite, learn)
        self.missing = np.where(finite, self._outcome.missing, ~table.complete(expression.columns))
        if learn:
            expression.check_rowwise(table, finite, self._outcome.values)

    @property
    def precision(self) -> np.dtype:
        """The float type in which a column is stored. Expressions are computed in float64."""
        return self.table.precision(self.label) if self.is_column else DOUBLE

    def row_name(self, rows: np.ndarray, position: int) -> str:
        """The name of the row at this position among the marked rows."""
        return self.table.row_name(np.flatnonzero(rows)[position])

    def values(self, rows: np.ndarray) -> Any:
        """The values on the marked rows, which must not be missing. Some may be undefined."""
        if self.is_column:
            return self.expression.column_values(self.table, self.label, rows)
        for name, infinite in self._infinite.items():
            if (infinite & rows).any():
                row = self.table.row_name(int((infinite & rows).argmax()))
                raise KdrstatError(f"{name!r} is infinite in row {row}. {_REMEDY}")
        values = self._outcome.values[rows]
        return settle(pd.Series(values)) if values.ndim == 1 else values

    def whole_column(self) -> pd.Series:
        """The values that the table has, by position, whichever rows the model keeps."""
        if self.is_column:
            rows = ~self.missing
            values = self.values(rows)
        else:
            rows = ~absent_rows(self._outcome.values)
            values = self._outcome.values[rows]
        cells = np.asarray(values)
        return pd.Series(cells if cells.ndim == 1 else cells[:, 0], np.flatnonzero(rows))

    def numbers(self) -> pd.Series:
        """Those of the whole column's values that are numbers or truth values."""
        return pd.to_numeric(self.whole_column(), errors="coerce").dropna().astype(float)

    def defined_values(self, rows: np.ndarray) -> Any:
        values = self.values(rows)
        if not self.is_column and (undefined := absent_rows(values)).any():
            raise self._undefined(int(np.flatnonzero(rows)[undefined.argmax()]))
        return values

    def bad_value(self, fault: str, row: int) -> KdrstatError:
        cells = "" if self.is_column else self._cells(self.expression.tree, row)
        place = self.table.row_name(row)
        return KdrstatError(f"{self.label!r} is {fault} in row {place}{cells}. {_REMEDY}")

    def _cells(self, node: Node, row: int) -> str:
        names = [name for name in names_in(node) if name in self.expression.columns]
        cells = [f"{name} is {plain_level(self.table.column(name).iloc[row])!r}" for name in names]
        return f", where {' and '.join(cells)}" if cells else ""

    def _undefined(self, row: int) -> KdrstatError:
        """The error for an undefined value, which names the innermost part at fault.

        That part may be undefined in another row, if a summary such as sum() spreads it.
        """
        parts = self._outcome.undefined
        if not parts:
            return self.bad_value("undefined", row)
        is_everywhere = (parts[-1][1] | self.missing).all()
        node, where = next((p for p in parts if p[1][row] and not is_everywhere), parts[0])
        origin, remedy = row if where[row] else int(where.argmax()), _REMEDY
        message = f"{self.label!r} is undefined in row {self.table.row_name(row)}"
        if node != self.expression.tree:
            message += f", as {deparse(node)!r} is undefined in row {self.table.row_name(origin)}"
        breaks = self.expression.memory.get(deparse(node), {}).get("breaks")
        if breaks is not None:
            remedy = (
                f"That is out of the range of the breaks, {breaks[0]:.6g} to {breaks[-1]:.6g}, or "
                "on its open end. Fit with wider breaks, such as c(-Inf, ..., Inf), or with "
                "include.lowest = TRUE."
            )
        return KdrstatError(f"{message}{self._cells(node, origin)}. {remedy}")
