"""Tables and columns as plain values, without their `attrs` or unused levels."""

from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_into_series

from kdrstat._frame.table import Table
from kdrstat._storage.stored_index import read_index, write_index

State = dict[str, Any]


def in_pandas_or_numpy(value: Any) -> Any:
    """Convert another library's table or array, whose slices may be pickled with the whole."""
    if type(value).__module__.partition(".")[0] in ("builtins", "numpy", "pandas"):
        return value
    if is_into_dataframe(value):
        table = Table(value, {})
        return pd.DataFrame({name: table.column(name) for name in table.names})
    if is_into_series(value):
        frame = narwhals.from_native(value, series_only=True).to_frame().to_native()
        return in_pandas_or_numpy(frame).iloc[:, 0]
    is_array = hasattr(value, "__array__") and not hasattr(value, "columns")
    return np.asarray(value) if is_array else value


def write_array(values: Any) -> State:
    return write_index(pd.Index(values, dtype=values.dtype, tupleize_cols=False))


def read_array(state: State) -> Any:
    return read_index(state).array


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind != "O"


def write_frame(frame: pd.DataFrame) -> State:
    columns = [
        column.to_numpy() if _is_plain(column.dtype) else write_array(column.array)
        for _, column in frame.items()
    ]
    return {"index": write_index(frame.index), "names": write_index(frame.columns), "all": columns}


def read_frame(state: State) -> pd.DataFrame:
    index = read_index(state["index"])
    arrays = (read_array(each) if isinstance(each, dict) else each for each in state["all"])
    columns = {j: pd.Series(values, dtype=values.dtype) for j, values in enumerate(arrays)}
    frame = pd.DataFrame(columns, pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(read_index(state["names"]), axis=1)


def write_series(series: pd.Series) -> State:
    return write_frame(series.to_frame(0)) | {"name": series.name}


def read_series(state: State) -> pd.Series:
    return read_frame(state)[0].rename(state["name"])
