"""A table's index as plain values."""

from typing import Any

import pandas as pd


def write_index(index: pd.Index) -> dict[str, Any]:
    state: dict[str, Any] = {"names": list(index.names), "dtype": str(index.dtype)}
    if isinstance(index, pd.RangeIndex):
        return state | {"range": (index.start, index.stop, index.step)}
    if isinstance(index, pd.MultiIndex):
        return state | {
            "levels": [write_index(index.get_level_values(i)) for i in range(index.nlevels)]
        }
    if isinstance(index, pd.CategoricalIndex):
        categories = write_index(index.categories)
        return state | {"categories": categories, "codes": index.codes, "ordered": index.ordered}
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        return state | {"values": index.tz_convert(None).to_numpy(), "zone": str(index.tz)}
    if isinstance(index, pd.PeriodIndex):
        return state | {"values": [str(period) for period in index]}
    return state | {"values": index.to_numpy()}


def read_index(state: dict[str, Any]) -> pd.Index:
    if "range" in state:
        index = pd.RangeIndex(*state["range"])
    elif "levels" in state:
        index = pd.MultiIndex.from_arrays([read_index(level) for level in state["levels"]])
    elif "categories" in state:
        categories = read_index(state["categories"])
        index = pd.Index(pd.Categorical.from_codes(state["codes"], categories, state["ordered"]))
    elif "zone" in state:
        index = pd.DatetimeIndex(state["values"], tz="UTC").tz_convert(state["zone"])
    else:
        index = pd.Index(state["values"], dtype=state["dtype"], tupleize_cols=False)
    return index.set_names(state["names"])
