"""The stored form of the records that results are made of.

Only what is listed here can be stored, so a new record cannot carry the user's table along.
What a record has cached is not stored, and is computed again.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from kdrstat._data.observations import Observations
from kdrstat._data.partitions import Census
from kdrstat._data.terms import Terms
from kdrstat._frame.problem import Problem
from kdrstat._inference.bootstrap import Bootstrap
from kdrstat._inference.cross_fit import HeldOut
from kdrstat._inference.dimension.criteria import DimensionChoice
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.method_comparison import MethodResult
from kdrstat._inference.solution import Solution
from kdrstat._methods.model import Model
from kdrstat._methods.registry import METHODS, Estimator
from kdrstat._report.document import Document, Section
from kdrstat._storage import stored_fit, stored_tables
from kdrstat._storage.stored_fit import State
from kdrstat._storage.stored_index import read_index, write_index
from kdrstat._variance.whole_table import TableEstimate

# A type, its writer and its reader.
_Form = tuple[type, Callable[[Any], State], Callable[[State], Any]]
# Each of these is stored field by field.
RECORDS = (
    Bootstrap,
    Census,
    DimensionChoice,
    Document,
    Estimator,
    Geometry,
    MethodResult,
    HeldOut,
    Section,
    TableEstimate,
    Terms,
)


def field_names(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields)


def write_fields(record: Any, names: list[str] | None = None) -> State:
    return {name: _write(getattr(record, name)) for name in names or field_names(type(record))}


def read_fields(state: State) -> State:
    return {name: _read(value) for name, value in state.items()}


def _by_field(kind: type, names: list[str] | None = None) -> _Form:
    return (
        kind,
        lambda record: write_fields(record, names),
        lambda state: kind(**read_fields(state)),
    )


def _write_model(model: Model) -> State:
    """The stored model, with its type recorded as the name of a method that returns that type."""
    method = next(name for name, each in METHODS.items() if each.model_type is type(model))
    return stored_fit.write_model(model) | {"like": method}


_FORMS: dict[str, _Form] = {
    **{kind.__name__: _by_field(kind) for kind in RECORDS},
    # Only a fit predicts, and it stores its own forecast.
    "Solution": _by_field(Solution, ["data", "estimator", "model", "geometry", "table_estimates"]),
    "Problem": (Problem, stored_fit.write_problem, stored_fit.read_problem),
    "Observations": (
        Observations,
        lambda data: stored_fit.write_rows(data) | {"terms": _write(data.terms)},
        lambda state: stored_fit.read_rows(state, _read(state["terms"])),
    ),
    "Model": (
        Model,
        _write_model,
        lambda state: stored_fit.read_model(state, Estimator(state["like"])),
    ),
    "DataFrame": (pd.DataFrame, stored_tables.write_frame, stored_tables.read_frame),
    "Series": (pd.Series, stored_tables.write_series, stored_tables.read_series),
    "Index": (pd.Index, write_index, read_index),
    "array": (
        pd.api.extensions.ExtensionArray,
        stored_tables.write_array,
        stored_tables.read_array,
    ),
    "mapping": (Mapping, lambda found: {k: _write(v) for k, v in found.items()}, read_fields),
}


def _write(value: Any) -> Any:
    kind = type(value := stored_tables.in_pandas_or_numpy(value))
    if kind in (list, tuple):
        return kind(map(_write, value))
    for name, (listed, write, _) in _FORMS.items():
        if isinstance(value, listed):
            return {"form": name, "state": write(value)}
    if kind.__module__.startswith("kdrstat.") and kind.__reduce__ is object.__reduce__:
        raise TypeError(f"{kind.__name__} has no stored form. Give it one in {__name__}.")
    return value


def _read(stored: Any) -> Any:
    if type(stored) in (list, tuple):
        return type(stored)(map(_read, stored))
    return _FORMS[stored["form"]][2](stored["state"]) if isinstance(stored, dict) else stored
