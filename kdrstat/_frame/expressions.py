"""An expression of a formula, evaluated on a table and again on new rows."""

import copy
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from kdrstat._formula.evaluation import Evaluation, Value
from kdrstat._formula.functions import CONSTANTS, FUNCTIONS, SPECIALS
from kdrstat._formula.precision import as_typed
from kdrstat._formula.syntax import Node, deparse, label, names_in, walk
from kdrstat._formula.vectors import State, absent_rows, spread, vector
from kdrstat._frame.spelling import stray_in
from kdrstat._frame.table import Table
from kdrstat.exceptions import KdrstatError

_ABSENT = object()


def _dotted(name: str, scope: Mapping[str, Any]) -> Any:
    root, *attributes = name.split(".")
    found = scope.get(root, CONSTANTS.get(root, _ABSENT))
    return reduce(lambda owner, attribute: getattr(owner, attribute, _ABSENT), attributes, found)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float | np.generic | np.ndarray)


def _address(name: str, value: Any, scope: Mapping[str, Any]) -> tuple[str, str]:
    """The module and attribute under which another process may find the caller's object."""
    root, _, rest = name.partition(".")
    if isinstance(module := _dotted(root, scope), ModuleType):
        return module.__name__, rest
    return getattr(value, "__module__", None) or "", getattr(value, "__qualname__", "")


def _unknown_function(call: Node, tree: Node) -> KdrstatError:
    _, name, arguments = call
    if name in SPECIALS:
        parts = [deparse(part) for keyword, part in arguments if not keyword] or ["g"]
        is_crossed = name == "strata" and len(parts) > 1
        written = f"interaction({', '.join(parts)})" if is_crossed else parts[0]
        return KdrstatError(f"{deparse(call)} is not a term here. {SPECIALS[name].format(written)}")
    return KdrstatError(
        f"{label(tree)} calls {name}(), which is neither defined where kdrstat was called nor one "
        "of R's functions that it knows. Define or import it, or make the result a column of the "
        "table."
    )


class Evaluated(NamedTuple):
    """An expression's values, with a row for each of the table's."""

    values: Any
    missing: np.ndarray
    undefined: list[tuple[Node, np.ndarray]]  # each undefined part and its rows, innermost first


@dataclass
class Expression:
    """A parsed expression with the constants that it learnt at the fit, for use on new rows."""

    tree: Node
    columns: list[str]
    constants: dict[str, Any] = field(default_factory=dict)  # the caller's plain values
    addresses: dict[str, tuple[str, str]] = field(default_factory=dict)  # of the caller's objects
    memory: dict[str, State] = field(default_factory=dict)  # what each call has learnt
    rowwise: bool = True
    objects: dict[str, Any] = field(default_factory=dict)  # never stored

    @classmethod
    def bind(cls, tree: Node, table: Table) -> "Expression":
        """Look up each name: among the columns, then the caller's variables, then R's names."""
        if tree[0] == "name" and table.has(tree[1]):
            return cls(tree, [tree[1]])
        if tree[0] == "spectrum":
            return cls(tree, list(tree[2]))
        bound = cls(tree, [name for name in names_in(tree) if table.has(name)])
        for kind, name, *rest in walk(tree):
            if kind == "symbol":
                raise KdrstatError(f"{name!r} cannot be used in {label(tree)!r}. Name the columns.")
            if kind != "call" and (kind != "name" or name in bound.columns):
                continue
            value = _dotted(name, table.scope)
            if kind == "call" and not callable(value):
                if name in FUNCTIONS:
                    continue
                raise _unknown_function((kind, name, *rest), tree)
            if value is _ABSENT:
                raise table.unknown(name)
            if _is_plain(value):
                bound.constants[name] = copy.deepcopy(value)
            else:
                bound.objects[name] = value
                bound.addresses[name] = _address(name, value, table.scope)
        if not bound.columns:
            if names_in(tree):
                raise table.unknown(names_in(tree)[0])
            raise KdrstatError(f"{label(tree)!r} uses no column. Put backticks around odd names.")
        return bound

    @property
    def label(self) -> str:
        return label(self.tree)

    @property
    def is_spectrum(self) -> bool:
        return bool(self.tree[0] == "spectrum")

    def _channels(self, table: Table, rows: np.ndarray) -> Evaluated:
        columns = [self.column_values(table, name, rows) for name in self.columns]
        for name, values in zip(self.columns, columns, strict=True):
            if values.dtype != float or values.ndim > 1:
                raise KdrstatError(
                    f"The channels of {self.label} must be numbers, and {name!r} is not. Convert "
                    f"it with pandas.to_numeric, or write '- {deparse(('name', name))}' to leave "
                    "it out."
                )
        matrix = np.array(columns).T
        return Evaluated(matrix, np.isnan(matrix).any(axis=1), [])

    def _object(self, name: str, scope: Mapping[str, Any]) -> Any:
        if name in self.objects:
            return self.objects[name]
        module, path = self.addresses[name]
        try:
            return reduce(getattr, path.split("."), importlib.import_module(module))
        except (ImportError, AttributeError, ValueError):
            if (found := _dotted(name, scope)) is not _ABSENT:
                return found
        raise KdrstatError(
            f"{self.label} needs {name!r}, which was not stored with the fit. Define or import "
            f"{name!r} where this method is called."
        )

    def column_values(self, table: Table, name: str, rows: np.ndarray) -> Any:
        return as_typed(table.values(name, rows), table.precision(name))

    def _column(self, table: Table, name: str, rows: np.ndarray) -> Value:
        values = self.column_values(table, name, rows)
        return Value(values, table.missing(name)[rows], table.precision(name))

    def _function(self, name: str, table: Table) -> Callable[..., Any]:
        return self._object(name, table.scope)

    def _compute(self, table: Table, rows: np.ndarray, memory: dict[str, State]) -> Evaluated:
        """The outcome on the given rows alone."""
        if self.is_spectrum:
            return self._channels(table, rows)

        def variable(name: str) -> Value:
            if name in self.columns:
                return self._column(table, name, rows)
            if name in self.constants:
                constant = self.constants[name]
                return Value(constant, isinstance(constant, float) and np.isnan(constant))
            return Value(self._object(name, table.scope))

        def own_function(name: str) -> Callable[..., Any] | None:
            return self._function(name, table) if name in self.addresses else None

        evaluation = Evaluation(variable, own_function, memory)
        value = evaluation.value(self.tree)
        return Evaluated(
            value.data, np.broadcast_to(value.missing, rows.sum()), evaluation.undefined
        )

    def _failure(self, error: Exception, table: Table) -> KdrstatError:
        hint, everywhere = "Check its arguments.", np.ones(len(table), dtype=bool)
        # Only these failures can come from the type of a column.
        if not isinstance(error, ValueError) or any(w in str(error) for w in ("number", "float")):
            for name in reversed(self.columns):
                if (stray := stray_in(table.values(name, everywhere))) is not None:
                    value, row = stray[0], table.row_name(stray[1])
                    hint = f"{name!r} is not numeric: it holds {value!r} in row {row}."
        return KdrstatError(f"Cannot evaluate {self.label}: {str(error).rstrip('.')}. {hint}")

    def evaluate(self, table: Table, rows: np.ndarray, learn: bool = False) -> Evaluated:
        """Compute from the given rows; the others count as missing. Only the fit may `learn`."""
        try:
            with np.errstate(all="ignore"):
                outcome = self._compute(table, rows, self.memory if learn else dict(self.memory))
                values = vector(outcome.values)
        except KdrstatError:
            raise
        except Exception as error:
            if (rows & table.complete(self.columns)).any():
                raise self._failure(error, table) from error
            return Evaluated(np.full(len(table), np.nan), np.ones(len(table), dtype=bool), [])
        if values.ndim not in (1, 2) or len(values) != rows.sum():
            raise KdrstatError(f"{self.label} must give one value for each row, and does not.")

        def on_all_rows(marked: np.ndarray) -> np.ndarray:
            full = np.zeros(len(rows), dtype=bool)
            full[rows] = marked
            return full

        undefined = [(node, on_all_rows(where)) for node, where in outcome.undefined]
        return Evaluated(spread(values, rows), ~on_all_rows(~outcome.missing), undefined)

    def learn(self, table: Table) -> None:
        """Learn the expression's constants and discard its value, which may be a single number."""
        try:
            with np.errstate(all="ignore"):
                self._compute(table, np.ones(len(table), dtype=bool), self.memory)
        except KdrstatError:
            raise
        except Exception as error:
            raise self._failure(error, table) from error

    def check_rowwise(self, table: Table, rows: np.ndarray, values: Any) -> None:
        """Find out whether a row's value depends on the other rows, as a rank does."""
        if not self.addresses and not any(node[:2] == ("call", "rank") for node in walk(self.tree)):
            return
        rows = rows & ~absent_rows(values)
        fewer = rows & (np.cumsum(rows) % 3 == 2)
        try:
            again = np.asarray(vector(self.evaluate(table, fewer).values[fewer]))
            first = np.asarray(vector(values[fewer]))
            exact = first.dtype != float or again.dtype != float or again.shape != first.shape
            self.rowwise = bool(
                np.array_equal(again, first) if exact else np.allclose(again, first, 1e-9, 0, True)
            )
        except (KdrstatError, TypeError):
            self.rowwise = False
