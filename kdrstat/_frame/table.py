"""The user's table, and the scope in which a formula's other names are found."""

import difflib
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from kdrstat._checks import calling_frame
from kdrstat._formula.precision import DOUBLE, is_long, precision_of
from kdrstat._formula.vectors import settle
from kdrstat._phrases import listed
from kdrstat.exceptions import KdrstatError

_is_own_formula = ContextVar("is_own_formula", default=False)


def caller_scope() -> Mapping[str, Any]:
    """The variables of the nearest code outside this package and the table's own."""
    frame = calling_frame()[0]
    return {} if _is_own_formula.get() else ChainMap(frame.f_locals, frame.f_globals)


@contextmanager
def without_caller_scope() -> Iterator[None]:
    """Hide the caller's variables while reading a formula that this package wrote."""
    token = _is_own_formula.set(True)
    try:
        yield
    finally:
        _is_own_formula.reset(token)


def _as_frame(data: Any) -> Any:
    """A pandas table, or a narwhals view of another kind, whose columns are not yet read."""
    if isinstance(data, pd.DataFrame):
        return data
    if is_dask_dataframe(data):
        raise KdrstatError(
            "Only kdr(), sdr() and a fit's predictions take a Dask table. Pass a sample of it, "
            "such as table.sample(frac=0.01).compute()."
        )
    try:
        if isinstance(data, Mapping):
            return pd.DataFrame({key: _in_own_type(values) for key, values in data.items()})
        return narwhals.from_native(data, eager_only=True)
    except (TypeError, ValueError) as error:
        raise KdrstatError(
            "The data must be a pandas or polars DataFrame, or a dict of equally long lists; "
            f"this {type(data).__name__} is not one."
        ) from error


def _in_own_type(values: Any) -> Any:
    """A vector from outside a table, in a form that pandas takes without changing its values."""
    if isinstance(values, list | tuple) and (guess := pd.Series(values)).dtype == float:
        # One None would turn whole numbers into floats.
        return np.array(values, dtype=object) if is_long(guess.to_numpy()).any() else values
    if isinstance(values, pd.Series):
        return values
    column = narwhals.from_native(values, series_only=True, pass_through=True)
    return _as_pandas(column).array if isinstance(column, narwhals.Series) else values


def _as_pandas(column: Any) -> pd.Series:
    if isinstance(column, pd.Series):
        return _decoded(column)
    if _is_dictionary(getattr(column.to_native(), "type", None)):
        return _dictionary_values(column.to_native())
    if column.dtype in (narwhals.Int128, narwhals.UInt128):
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype.is_integer() and column.null_count():
        parts = column.fill_null(0).to_numpy(), column.is_null().to_numpy()
        return pd.Series(pd.arrays.IntegerArray(*parts))
    if column.dtype.is_numeric():
        return pd.Series(column.to_numpy())
    if zone := getattr(column.dtype, "time_zone", None):
        instants = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(instants).dt.tz_localize("UTC").dt.tz_convert(zone)
    if column.dtype == narwhals.Enum:
        return pd.Series(pd.Categorical(column.to_list(), column.dtype.categories, ordered=True))
    if column.dtype in (narwhals.String, narwhals.Boolean, narwhals.Datetime, narwhals.Date):
        return pd.Series(column.to_numpy())
    # numpy has no form for the rest, such as lists and structs.
    return pd.Series(column.to_list(), dtype=object)


def _is_dictionary(arrow_type: Any) -> bool:
    return hasattr(arrow_type, "index_type")


def _decoded(column: pd.Series) -> pd.Series:
    is_coded = _is_dictionary(getattr(column.dtype, "pyarrow_dtype", None))
    return _dictionary_values(column.array.__arrow_array__()) if is_coded else column


def _dictionary_values(chunks: Any) -> pd.Series:
    """Decode an Arrow dictionary by way of a list. In numpy, a null gets another row's value."""
    values = pd.Series(chunks.to_pylist(), dtype=object)
    if not chunks.type.ordered:
        return values
    levels = pd.Index(chunks.combine_chunks().dictionary.to_pylist()).dropna()
    return values.astype(pd.CategoricalDtype(levels, ordered=True))


class Table:
    """Columns by name and rows by position. The caller's vectors count as further columns."""

    def __init__(self, data: Any, scope: Mapping[str, Any]) -> None:
        self._frame, self.scope = _as_frame(data), scope
        self.is_pandas = isinstance(self._frame, pd.DataFrame)
        self.index = self._frame.index if self.is_pandas else pd.RangeIndex(len(self._frame))
        keys = list(self._frame.columns)
        self.names = [str(key) for key in keys]
        self._keys = dict(zip(self.names, keys, strict=True))
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._columns: dict[str, pd.Series | pd.DataFrame] = {}
        self._missing: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.index)

    def row_name(self, position: int) -> str:
        return str(self.index[position])

    def owns(self, name: str) -> bool:
        """Whether the name is a column of the table itself."""
        return name in self._keys

    def has(self, name: str) -> bool:
        if self.owns(name) or name in self._columns:
            return True
        vector = self.scope.get(name)
        shape = (len(vector),) if isinstance(vector, list) else getattr(vector, "shape", None)
        return isinstance(shape, tuple) and shape[:1] == (len(self),)

    def unknown(self, name: str) -> KdrstatError:
        lowered = {column.lower(): column for column in self.names}
        nearest = difflib.get_close_matches(name.lower(), lowered, n=1, cutoff=0.5)
        columns = f"Its columns are {listed(self.names)}."
        hint = f"Did you mean {lowered[nearest[0]]!r}?" if nearest else columns
        return KdrstatError(f"The data has no column {name!r}. {hint}")

    def add_vector(self, name: str, values: Any) -> None:
        """Values from outside the table, which are matched to its rows by position."""
        index = self.index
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
        if np.ndim(values) == 1:
            self._columns[name] = _decoded(pd.Series(_in_own_type(values)))
        else:
            self._columns[name] = pd.DataFrame(values)

    def column(self, name: str) -> pd.Series | pd.DataFrame:
        if name in self._repeated:
            raise KdrstatError(f"The data has several columns named {name!r}. Rename them.")
        if name not in self._columns:
            if self.owns(name):
                self._columns[name] = _as_pandas(self._frame[self._keys[name]])
            elif self.has(name):
                self.add_vector(name, self.scope[name])
            else:
                raise self.unknown(name)
        return self._columns[name]

    def precision(self, name: str) -> np.dtype:
        column = self.column(name)
        return precision_of(column.dtype) if column.ndim == 1 else DOUBLE

    def missing(self, name: str) -> np.ndarray:
        if name not in self._missing:
            column = self.column(name)
            absent = pd.isna(column.to_numpy())
            self._missing[name] = absent if column.ndim == 1 else absent.any(axis=1)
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
        column = self.column(name)
        if column.ndim == 1 and column.dtype == float:
            return column.to_numpy() if rows.all() else column.to_numpy()[rows]
        column = column if rows.all() else column[rows]
        return settle(column) if column.ndim == 1 else column.to_numpy()
