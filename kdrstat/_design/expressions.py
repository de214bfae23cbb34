"""An expression of a formula, evaluated on a table and again on new rows."""

import copy
import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.functions import CONSTANTS, FUNCTIONS, OPERATORS, STATEFUL
from kdrstat._design.syntax import Node, deparse, label, names_in, walk
from kdrstat._design.table import Table, settle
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


@dataclass
class Expression:
    """Everything that the first evaluation learns is kept, so that new rows are treated alike."""

    tree: Node
    columns: list[str]
    constants: dict[str, Any] = field(default_factory=dict)  # the caller's plain values
    addresses: dict[str, tuple[str, str]] = field(default_factory=dict)  # of its other objects
    memory: dict[str, Any] = field(default_factory=dict)  # by call: a summary or a state
    rowwise: bool = True
    objects: dict[str, Any] = field(default_factory=dict)  # never stored

    @classmethod
    def bind(cls, tree: Node, table: Table) -> "Expression":
        """Settle what each name means: a column first, then the caller's, then R's."""
        bound = cls(tree, [name for name in names_in(tree) if table.has(name)])
        for kind, name, *_ in walk(tree):
            if kind == "symbol":
                raise KdrstatError(f"{name!r} cannot be used in {label(tree)!r}. Name the columns.")
            if kind != "call" and (kind != "name" or name in bound.columns):
                continue
            value = _dotted(name, table.scope)
            if kind == "call" and not callable(value):
                if name in FUNCTIONS:
                    continue
                raise KdrstatError(
                    f"{label(tree)} calls {name}(), which is neither defined where kdrstat was "
                    "called nor one of R's functions that it knows. Define or import it, or "
                    "make the result a column of the table."
                )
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

    def _call(self, node: Node, columns: dict[str, Any], scope: Mapping[str, Any]) -> Any:
        _, name, arguments = node
        key, own = deparse(node), name in self.addresses
        if "value" in self.memory.get(key, ()):
            return self.memory[key]["value"]
        values = [(keyword, self._value(part, columns, scope)) for keyword, part in arguments]
        if own:
            # Copies, as pandas columns: the caller's function may change what it is given.
            values = [
                (k, pd.Series(v, copy=True) if getattr(v, "ndim", 0) == 1 else v) for k, v in values
            ]
        options = {keyword.replace(".", "_"): value for keyword, value in values if keyword}
        if name in STATEFUL and not own:
            options["_state"] = self.memory.setdefault(key, {}).setdefault("state", {})
        function = self._object(name, scope) if own else FUNCTIONS[name]
        result = function(*(value for keyword, value in values if not keyword), **options)
        if np.isscalar(result) or (name == "quantile" and not own):
            self.memory[key] = {"value": result}
        return settle(result) if isinstance(result, pd.Series) else result

    def _value(self, node: Node, columns: dict[str, Any], scope: Mapping[str, Any]) -> Any:
        def value(part: Node) -> Any:
            return self._value(part, columns, scope)

        match node:
            case ("name", name) if name in columns or name in self.constants:
                return columns[name] if name in columns else self.constants[name]
            case ("name", name):
                return self._object(name, scope)
            case ("number", text):
                return int(text) if text.isdigit() else float(text)
            case ("text", text):
                return text
            case ("group", inner):
                return value(inner)
            case ("unary", "!", operand):
                return np.logical_not(value(operand))
            case ("unary", sign, operand):
                return OPERATORS[sign](0, value(operand))
            case ("sum", parts):
                return reduce(lambda total, p: OPERATORS[p[0]](total, value(p[1])), parts, 0)
            case ("binary", operator, left, right) if operator in OPERATORS:
                return OPERATORS[operator](value(left), value(right))
            case ("call", _, _):
                return self._call(node, columns, scope)
        raise ValueError(f"{node[1]!r} has no meaning inside a function")

    def evaluate(self, table: Table, rows: np.ndarray) -> Any:
        """The values on the given rows, none of which lacks a column that is read."""
        columns = {name: table.values(name, rows) for name in self.columns}
        if self.tree[0] == "name":
            return columns[self.tree[1]]
        try:
            with np.errstate(all="ignore"):
                result = self._value(self.tree, columns, table.scope)
            if isinstance(result, pd.Categorical):
                values = result
            else:
                values = settle(pd.Series(result)) if np.ndim(result) == 1 else np.asarray(result)
        except KdrstatError:
            raise
        except Exception as error:
            text = [name for name, column in columns.items() if column.dtype not in (float, bool)]
            hint = f"{text[0]!r} is not numeric" if text else "Check its arguments"
            raise KdrstatError(f"Cannot evaluate {self.label}: {error}. {hint}.") from error
        if values.ndim not in (1, 2) or len(values) != rows.sum():
            raise KdrstatError(f"{self.label} must give one value for each row, and does not.")
        return values

    def check_rowwise(self, table: Table, rows: np.ndarray, values: Any) -> None:
        """Find out whether a row's value depends on the other rows, as a rank does."""
        if not self.addresses and not any(node[:2] == ("call", "rank") for node in walk(self.tree)):
            return
        some = np.arange(rows.sum()) % 3 == 1
        fewer = rows.copy()
        fewer[rows] = some
        try:
            again, first = np.asarray(self.evaluate(table, fewer)), np.asarray(values[some])
            exact = first.dtype != float or again.shape != first.shape
            self.rowwise = bool(
                np.array_equal(again, first) if exact else np.allclose(again, first, 1e-9, 0, True)
            )
        except KdrstatError:
            self.rowwise = False
