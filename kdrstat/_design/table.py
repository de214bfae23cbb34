"""The user's table, and the scope in which a formula's other names are found."""

import difflib
from collections import ChainMap, Counter
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pandas as pd

from kdrstat._checks import calling_frame
from kdrstat.exceptions import KdrstatError

_REAL = ("floating", "integer", "mixed-integer-float", "decimal", "empty")


def caller_scope() -> Mapping[str, Any]:
    """The variables of the nearest code outside this package."""
    frame = calling_frame()[0]
    return ChainMap(frame.f_locals, frame.f_globals)


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    try:
        if isinstance(data, Mapping):
            return pd.DataFrame(dict(data))
        frame = narwhals.from_native(data, eager_only=True)
    except (TypeError, ValueError) as error:
        raise KdrstatError(
            "The data must be a pandas or polars DataFrame, or a dict of equally long lists; "
            f"this {type(data).__name__} is not one."
        ) from error
    columns = {}
    for name, dtype in frame.schema.items():
        columns[name] = frame[name].to_numpy()
        if dtype == narwhals.Enum:
            columns[name] = pd.Categorical(
                columns[name], frame[name].cat.get_categories().to_list()
            )
    return pd.DataFrame(columns)


def settle(column: pd.Series) -> Any:
    """Complete values as float64, bool, a Categorical, or an array of other objects."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return column.to_numpy(dtype=float)
    values = column.to_numpy(dtype=object)
    content = pd.api.types.infer_dtype(values)
    return values.astype(float if content in _REAL else bool if content == "boolean" else object)


class Table:
    """Columns by name and rows by position. The caller's vectors count as further columns."""

    def __init__(self, data: Any, scope: Mapping[str, Any]) -> None:
        self.frame, self.scope = as_frame(data), scope
        self.names = [str(name) for name in self.frame.columns]
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._columns: dict[str, pd.Series | pd.DataFrame] = {}
        self._missing: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def row_name(self, position: int) -> str:
        return str(self.frame.index[position])

    def has(self, name: str) -> bool:
        if name in self._positions or name in self._columns:
            return True
        vector = self.scope.get(name)
        shape = (len(vector),) if isinstance(vector, list) else getattr(vector, "shape", None)
        return isinstance(shape, tuple) and shape[:1] == (len(self),)

    def unknown(self, name: str) -> KdrstatError:
        lowered = {column.lower(): column for column in self.names}
        nearest = difflib.get_close_matches(name.lower(), lowered, n=1, cutoff=0.5)
        listed = ", ".join(map(repr, self.names[:8])) + ", ..." * (len(self.names) > 8)
        hint = f"Did you mean {lowered[nearest[0]]!r}?" if nearest else f"Its columns are {listed}."
        return KdrstatError(f"The data has no column {name!r}. {hint}")

    def add_vector(self, name: str, values: Any) -> None:
        """Values from outside the table, which are matched to its rows by position."""
        index = self.frame.index
        if (
            isinstance(values, pd.Series | pd.DataFrame)
            and not values.index.equals(index)
            and len(values) == len(index)
            and values.index.isin(index).all()
        ):
            raise KdrstatError(
                f"{name} has the table's row labels in another order. Make it a column."
            )
        if np.ndim(values) not in (1, 2) or len(values) != len(self):
            raise KdrstatError(f"{name} must have one value for each of the {len(self)} rows.")
        self._columns[name] = pd.Series(values) if np.ndim(values) == 1 else pd.DataFrame(values)

    def column(self, name: str) -> pd.Series | pd.DataFrame:
        if name in self._repeated:
            raise KdrstatError(f"The data has several columns named {name!r}. Rename them.")
        if name not in self._columns:
            if name in self._positions:
                self._columns[name] = self.frame[self.frame.columns[self._positions[name]]]
            elif self.has(name):
                self.add_vector(name, self.scope[name])
            else:
                raise self.unknown(name)
        return self._columns[name]

    def missing(self, name: str) -> np.ndarray:
        if name not in self._missing:
            values = self.column(name).to_numpy()
            self._missing[name] = pd.isna(values).any(axis=tuple(range(1, values.ndim)))
        return self._missing[name]

    def infinite(self, name: str) -> np.ndarray:
        cells = pd.DataFrame(self.column(name)).to_numpy()
        if cells.dtype.kind == "f":
            return np.isinf(cells).any(axis=1)
        return pd.DataFrame(cells).isin([np.inf, -np.inf]).to_numpy().any(axis=1)

    def complete(self, names: list[str]) -> np.ndarray:
        rows = np.ones(len(self), dtype=bool)
        for name in names:
            rows &= ~self.missing(name)
        return rows

    def values(self, name: str, rows: np.ndarray) -> Any:
        column = self.column(name) if rows.all() else self.column(name)[rows]
        return settle(column) if column.ndim == 1 else column.to_numpy()
