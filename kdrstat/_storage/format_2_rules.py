"""How format 2 reads a formula's columns on new rows. Its fits keep the meaning that they had.

Every number is widened or rounded to float64, and outside pandas a time loses its zone. Do not
correct these.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula.evaluation import Value
from kdrstat._formula.precision import as_floats
from kdrstat._formula.vectors import settle
from kdrstat._frame.expressions import Expression
from kdrstat._frame.table import Table


def _without_integers(result: Any) -> Any:
    return result.astype(float) if pd.api.types.is_integer_dtype(result) else result


class Format2Expression(Expression):
    def column_values(self, table: Table, name: str, rows: np.ndarray) -> Any:
        column = table.column(name)
        if not table.is_pandas and isinstance(getattr(column, "dtype", None), pd.DatetimeTZDtype):
            return settle(column[rows].dt.tz_convert(None))
        return as_floats(table.values(name, rows))

    def _column(self, table: Table, name: str, rows: np.ndarray) -> Value:
        return Value(self.column_values(table, name, rows), table.missing(name)[rows])

    def _function(self, name: str, table: Table) -> Callable[..., Any]:
        function = super()._function(name, table)
        return lambda *unnamed, **named: _without_integers(function(*unnamed, **named))
