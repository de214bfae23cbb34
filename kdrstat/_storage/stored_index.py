"""A table's index as plain values. Unused levels are left out: they name other rows."""

import datetime
import decimal
import importlib
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

State = dict[str, Any]

_FIXED_OFFSET = re.compile(
    r"pytz\.FixedOffset\((?P<minutes>-?\d+)\)|tzoffset\(.*, (?P<seconds>-?\d+)\)"
    r"|(?:UTC)?(?P<sign>[-+])(?P<clock>\d\d:\d\d(?::\d\d)?)"
)
_ZONE_FILE = re.compile(r"tzfile\('(?:.*zoneinfo[^/]*/)?(.*)'\)")
_ARROW_DECIMAL = re.compile(r"(decimal\d+)\((\d+), (-?\d+)\)\[pyarrow\]")


def _write_zone(zone: datetime.tzinfo) -> str | float:
    """Seconds east of UTC if that never changes, and otherwise the zone as it prints."""
    offset = zone.utcoffset(None)
    is_named = hasattr(zone, "key") or getattr(zone, "zone", None)
    return str(zone) if offset is None or is_named else offset.total_seconds()


def _read_zone(zone: str | float) -> datetime.tzinfo | str:
    if not isinstance(zone, str):
        return datetime.timezone(datetime.timedelta(seconds=zone))
    if fixed := _FIXED_OFFSET.fullmatch(zone):
        parts = fixed["clock"].split(":") if fixed["clock"] else [0, fixed["minutes"] or 0]
        seconds = sum(int(part) * unit for part, unit in zip(parts, (3600, 60, 1), strict=False))
        return _read_zone(
            -seconds if fixed["sign"] == "-" else seconds + int(fixed["seconds"] or 0)
        )
    return f"dateutil/{file[1]}" if (file := _ZONE_FILE.fullmatch(zone)) else zone


def _read_instants(state: State) -> pd.Index:
    instants = pd.DatetimeIndex(state["values"], tz="UTC")
    try:
        local = instants.tz_convert(_read_zone(state["zone"]))
    except (KeyError, ValueError, OSError):
        # A zone that has no name, or none on this machine. The instants are the same in UTC.
        return instants
    return instants if local.tz is None else local


# Labels of these types are stored as an index of their own, or as text.
_AS_AN_INDEX = (pd.Period, pd.Interval, datetime.datetime, datetime.timedelta)
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "NA": (type(pd.NA), lambda _: pd.NA),
    "NaT": (type(pd.NaT), lambda _: pd.NaT),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
}
_TAGS = {kind: tag for tag, (kind, _) in _AS_TEXT.items()}


def _write_label(label: Any) -> Any:
    """A label as plain values. A stored list is always [tag, content]."""
    if type(label) in _TAGS:
        return [_TAGS[type(label)], str(label)]
    if isinstance(label, tuple):
        return ["tuple", [_write_label(part) for part in label]]
    if isinstance(label, _AS_AN_INDEX) and (alone := pd.Index([label])).dtype != object:
        return ["index", write_index(alone)]
    return ["list", label] if isinstance(label, list) else label


def _read_label(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    tag, content = stored
    if tag == "tuple":
        return tuple(map(_read_label, content))
    if tag == "index":
        return read_index(content)[0]
    return content if tag == "list" else _AS_TEXT[tag][1](content)


def _typed(values: np.ndarray, dtype: str) -> pd.Index:
    """An index with the named dtype, or with an inferred one if pandas cannot rebuild that."""
    try:
        if exact := _ARROW_DECIMAL.fullmatch(dtype):
            make = getattr(importlib.import_module("pyarrow"), exact[1])
            return pd.Index(values, dtype=pd.ArrowDtype(make(int(exact[2]), int(exact[3]))))
        return pd.Index(values, dtype=dtype, tupleize_cols=False)
    except (TypeError, ValueError, NotImplementedError, ImportError, KeyError):
        return pd.Index(values, tupleize_cols=False)


def _write_values(index: pd.Index) -> State:
    if isinstance(index, pd.RangeIndex):
        return {"kind": "range", "range": (index.start, index.stop, index.step)}
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        levels = [write_index(level) for level in index.levels]
        return {"kind": "multiple", "levels": levels, "codes": [np.array(c) for c in index.codes]}
    if isinstance(index, pd.CategoricalIndex):
        index = index.remove_unused_categories()
        kinds = {"categories": write_index(index.categories), "ordered": index.ordered}
        return {"kind": "categories", "codes": np.array(index.codes), **kinds}
    if isinstance(index, pd.IntervalIndex):
        ends = {"left": write_index(index.left), "right": write_index(index.right)}
        return {"kind": "intervals", "closed": index.closed, **ends}
    if isinstance(index, pd.PeriodIndex):
        return {"kind": "periods", "ordinals": index.asi8, "dtype": str(index.dtype)}
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        values = index.tz_convert(None).to_numpy()
        return {"kind": "instants", "values": values, "zone": _write_zone(index.tz)}
    # Nullable integers would become floats, which cannot hold the large ones.
    is_nullable = not isinstance(index.dtype, np.dtype) and index.hasnans
    values = index.to_numpy(dtype=object if is_nullable else None)
    if values.dtype != object or pd.api.types.infer_dtype(values, skipna=False) == "string":
        return {"kind": "array", "values": values, "dtype": str(index.dtype)}
    return {"kind": "labels", "labels": list(map(_write_label, values)), "dtype": str(index.dtype)}


def write_index(index: pd.Index) -> State:
    return _write_values(index) | {"names": [_write_label(name) for name in index.names]}


def _read_values(state: State) -> pd.Index:
    match state["kind"]:
        case "range":
            return pd.RangeIndex(*state["range"])
        case "multiple":
            return pd.MultiIndex([read_index(level) for level in state["levels"]], state["codes"])
        case "categories":
            categories = read_index(state["categories"])
            return pd.Index(pd.Categorical.from_codes(state["codes"], categories, state["ordered"]))
        case "intervals":
            left, right = read_index(state["left"]), read_index(state["right"])
            return pd.IntervalIndex.from_arrays(left, right, state["closed"])
        case "periods":
            frequency = pd.api.types.pandas_dtype(state["dtype"]).freq
            return pd.PeriodIndex.from_ordinals(state["ordinals"], freq=frequency)
        case "instants":
            return _read_instants(state)
        case "labels":
            return _typed(np.fromiter(map(_read_label, state["labels"]), object), state["dtype"])
    return _typed(np.asarray(state["values"]), state["dtype"])


def _read_format_1(state: State) -> pd.Index:
    """Format 1 has no "kind": its keys tell, and a MultiIndex holds each level in full."""
    if "levels" in state:
        return pd.MultiIndex.from_arrays([read_index(level) for level in state["levels"]])
    kinds = {"range": "range", "categories": "categories", "zone": "instants"}
    kind = next((kind for key, kind in kinds.items() if key in state), "array")
    return _read_values(state | {"kind": kind})


def read_index(state: State) -> pd.Index:
    if "kind" not in state:
        return _read_format_1(state).set_names(state["names"])
    return _read_values(state).set_names([_read_label(name) for name in state["names"]])
