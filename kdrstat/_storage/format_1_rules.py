"""How format 1 evaluates a formula on new rows. Its fits keep the meaning that they had.

Operators are numpy's: text never equals a number, `c` does not flatten, and an undefined value
compares as false. A row that lacks any column of an expression is missing. Do not correct these.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula.basis_functions import orthogonal_polynomials, spline_basis
from kdrstat._formula.evaluation import call_python
from kdrstat._formula.functions import NUMPY_NAMES
from kdrstat._formula.syntax import Node, deparse
from kdrstat._formula.vectors import EQUALITIES, RELATIONS, State, absent_rows, spread, vector
from kdrstat._frame.expressions import Evaluated
from kdrstat._frame.table import Table
from kdrstat._storage.format_2_rules import Format2Expression


def _scale(state: State, x: Any, *_: Any, **__: Any) -> Any:
    return (x - state["center"]) / state["scale"]


def _poly(state: State, x: Any, degree: float = 1, raw: bool = False) -> Any:
    column = np.asarray(x, dtype=float)
    if raw:
        return column[:, None] ** np.arange(1, int(degree) + 1)
    return orthogonal_polynomials(column, state["centres"][0], state["norms"][0])


def _bs(state: State, x: Any, df: Any = None, **options: Any) -> Any:
    """The knots stay in the order in which they were written."""
    passed = {key: options[key] for key in ("degree", "include_intercept") if key in options}
    ends = options.get("degree", 3) + 1
    extrapolation = options.get("extrapolation", "extend")
    knots = state["knot_sequence"][ends:-ends]
    return spline_basis("bs", x, knots, state["boundary"], extrapolation=extrapolation, **passed)


def _cr(state: State, x: Any, df: Any = None, **options: Any) -> Any:
    passed = {key: options[key] for key in ("cyclic", "extrapolation") if key in options}
    return spline_basis("cr", x, **state, **passed)


def _cut(state: State, x: Any, breaks: Any, right: bool = True) -> pd.Categorical:
    intervals = pd.cut(np.asarray(x), state["breaks"].astype(float), right)
    return intervals.rename_categories(lambda each: str(each).replace(" ", ""))


def _factor(x: Any, levels: Any = None) -> pd.Categorical:
    if levels is not None and (unlisted := set(x) - set(levels)):
        raise ValueError(f"levels lacks the value {unlisted.pop()!r}")
    return pd.Categorical(x) if levels is None else pd.Categorical(np.asarray(x), list(levels))


def _relevel(x: Any, ref: Any) -> pd.Categorical:
    return _factor(x, [ref, *(level for level in pd.Categorical(x).categories if level != ref)])


def _on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands, **named: function(
        *(np.multiply(operand, 1.0) for operand in (*operands, *named.values()))
    )


# The summaries are absent because their values are stored, and rank because it takes no new rows.
_WITH_STATE: dict[str, Callable[..., Any]] = {"scale": _scale, "center": _scale, "poly": _poly}
_WITH_STATE |= {"bs": _bs, "cr": _cr, "cut": _cut}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _on_floats(getattr(np, in_numpy)) for name, in_numpy in NUMPY_NAMES.items()},
    **dict.fromkeys(["factor", "as.factor", "ordered", "C"], _factor),
    "relevel": _relevel,
    "I": lambda x: x,
    "log": lambda x, base=math.e: np.log(x) / np.log(base),
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "pmin": lambda *columns: reduce(np.minimum, columns),
    "pmax": lambda *columns: reduce(np.maximum, columns),
    "ifelse": lambda test, yes, no: np.where(test, yes, no),
    "as.numeric": lambda x: np.asarray(x, dtype=float),
    "as.integer": lambda x: np.trunc(np.asarray(x, dtype=float)),
    "c": lambda *items: list(items),
    "cbind": lambda *columns: np.column_stack(columns),
}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{sign: _on_floats(operation) for sign, operation in _ARITHMETIC.items()},
    **RELATIONS,
    **EQUALITIES,
    "%%": _on_floats(np.mod),
    "%/%": _on_floats(np.floor_divide),
    ":": lambda a, b: a + np.sign(b - a) * np.arange(int(abs(b - a)) + 1),
    "&": np.logical_and,
    "|": np.logical_or,
    "%in%": lambda a, b: pd.Series(a).isin(np.atleast_1d(np.asarray(b, dtype=object))).to_numpy(),
}


class Format1Expression(Format2Expression):
    def _compute(self, table: Table, rows: np.ndarray, memory: dict[str, State]) -> Evaluated:
        complete = rows & table.complete(self.columns)
        result = self._value(self.tree, table, complete)
        values = vector(pd.Series(result) if np.ndim(result) == 1 else np.asarray(result))
        values, missing = spread(values, complete[rows]), ~complete[rows]
        return Evaluated(values, missing, [(self.tree, absent_rows(values) & ~missing)])

    def _value(self, node: Node, table: Table, rows: np.ndarray) -> Any:
        def of(part: Node) -> Any:
            return self._value(part, table, rows)

        kind, first, *rest = node
        if kind == "name":
            if first in self.columns:
                return self.column_values(table, first, rows)
            is_plain = first in self.constants
            return self.constants[first] if is_plain else self._object(first, table.scope)
        if kind == "number":
            return int(first) if first.isdigit() else float(first)
        if kind in ("text", "group"):
            return first if kind == "text" else of(first)
        if kind == "unary":
            return np.logical_not(of(*rest)) if first == "!" else _OPERATORS[first](0, of(*rest))
        if kind == "sum":
            return reduce(lambda total, part: _OPERATORS[part[0]](total, of(part[1])), first, 0)
        if kind == "binary":
            return _OPERATORS[first](*map(of, rest))
        if "value" in (state := self.memory.get(deparse(node), {})):
            return state["value"]
        arguments = [(keyword.replace(".", "_"), of(part)) for keyword, part in rest[0]]
        if first in self.addresses:
            return call_python(self._function(first, table), arguments)
        unnamed = [value for keyword, value in arguments if not keyword]
        named = {keyword: value for keyword, value in arguments if keyword}
        if first in _WITH_STATE:
            return _WITH_STATE[first](state, *unnamed, **named)
        return _FUNCTIONS[first](*unnamed, **named)


def memory_from_format_1(call: str, stored: dict[str, Any]) -> State:
    """What a call had learnt, under this package's own keys."""
    if "value" in stored:
        return {"value": stored["value"]}
    name, state = call.partition("(")[0], stored["state"]
    if name in ("scale", "center"):
        return {"center": np.array(state["center"]), "scale": np.array(state["scale"])}
    if name == "cut":
        return {"breaks": np.array(state["breaks"], dtype=float)}
    if name == "poly" and (moments := state["moments"]):
        return {
            key: np.array([[moments[theirs][k] for k in sorted(moments[theirs])]])
            for key, theirs in (("centres", "alpha"), ("norms", "norms2"))
        }
    if name in ("bs", "cr"):
        knots = np.array(state["knots"], dtype=float)
        boundary = np.array([state["lower_bound"], state["upper_bound"]], dtype=float)
        if name == "bs":
            return {"knot_sequence": knots, "boundary": boundary}
        return {"knots": knots[1:-1], "boundary": boundary, "constraints": state["constraints"]}
    return {}
