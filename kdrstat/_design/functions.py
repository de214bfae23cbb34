"""The functions and constants of R that formulas may use."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

State = dict[str, Any]


def _scale(x: Any, center: Any = True, scale: Any = True, *, _state: State) -> Any:
    if not _state:
        _state["center"] = np.mean(x, axis=0) if center is True else center or 0.0
        spread = np.sqrt(np.sum((x - _state["center"]) ** 2, axis=0) / max(len(x) - 1, 1))
        # A constant stays constant, to be left out by name like any other.
        _state["scale"] = (
            np.where(np.ptp(x, axis=0) > 0, spread, 1) if scale is True else scale or 1
        )
    return (x - _state["center"]) / _state["scale"]


def _center(x: Any, *, _state: State) -> Any:
    return _scale(x, scale=False, _state=_state)


def _poly(x: Any, degree: float = 1, raw: bool = False, *, _state: State) -> Any:
    if not _state and not (degree == int(degree) and 0 < degree < len(np.unique(x))):
        raise ValueError("the degree must be a whole number below the count of distinct values")
    _state["degree"] = int(degree)
    return TRANSFORMS["poly"](x, int(degree), raw=raw, _state=_state.setdefault("moments", {}))


def _spline(name: str) -> Callable[..., Any]:
    def spline(x: Any, df: int | None = None, *, _state: State, **options: Any) -> Any:
        columns = TRANSFORMS[name](x, df, **{"extrapolation": "extend"} | options, _state=_state)
        return np.column_stack([np.asarray(columns[key]) for key in columns])

    return spline


def _factor(x: Any, levels: Any = None) -> pd.Categorical:
    if levels is None:
        return pd.Categorical(x)
    unlisted = set(x) - set(levels)
    if unlisted:
        raise ValueError(f"levels lacks the value {unlisted.pop()!r}")
    return pd.Categorical(np.asarray(x), categories=list(levels))


def _relevel(x: Any, ref: Any, *, _state: State) -> pd.Categorical:
    others = [level for level in pd.Categorical(x).categories if level != ref]
    if not _state and ref not in set(x):
        raise ValueError(f"{ref!r} is not a level")
    _state["checked"] = True
    return _factor(x, [ref, *others])


def _cut(x: Any, breaks: Any, right: bool = True, *, _state: State) -> pd.Categorical:
    if not _state:
        count = np.ndim(breaks) == 0
        _state["breaks"] = pd.cut(x, breaks, right, retbins=True)[1] if count else np.sort(breaks)
    intervals = pd.cut(np.asarray(x), _state["breaks"].astype(float), right)
    return intervals.rename_categories(lambda each: str(each).replace(" ", ""))


def _sequence(first: float, last: float) -> np.ndarray:
    if np.ndim(first) or np.ndim(last) or abs(last - first) > 1e6:
        raise ValueError("inside a function, ':' is a short sequence such as 1:5; '*' multiplies")
    return first + np.sign(last - first) * np.arange(int(abs(last - first)) + 1)


def _log(x: Any, base: float = np.e) -> Any:
    return np.log(x) / np.log(base)


def _unary(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """numpy would take a second argument as the place to write the result."""
    return lambda x: function(x * 1.0)


STATEFUL: dict[str, Callable[..., Any]] = {
    "scale": _scale,
    "center": _center,
    "poly": _poly,
    "bs": _spline("bs"),
    "cr": _spline("cr"),
    "relevel": _relevel,
    "cut": _cut,
}
_AS_IN_NUMPY = "log2 log10 log1p exp expm1 sqrt abs sign floor trunc sin cos tan sinh cosh tanh"
_RENAMED = {"ceiling": "ceil", "asin": "arcsin", "acos": "arccos", "atan": "arctan"}
_RENAMED |= {"asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh"}
_RENAMED |= {name: name for name in [*_AS_IN_NUMPY.split(), "mean", "median", "sum", "min", "max"]}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, in_numpy)) for name, in_numpy in _RENAMED.items()},
    **dict.fromkeys(["factor", "as.factor", "ordered", "C"], _factor),
    **STATEFUL,
    "I": lambda x: x,
    "log": _log,
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "sd": lambda x: np.std(x, ddof=1),
    "var": lambda x: np.var(x, ddof=1),
    "quantile": lambda x, probs: np.quantile(x, probs),
    "rank": lambda x: pd.Series(x).rank(),
    "pmin": lambda *columns: reduce(np.minimum, columns),
    "pmax": lambda *columns: reduce(np.maximum, columns),
    "ifelse": lambda test, yes, no: np.where(test, yes, no),
    "as.numeric": lambda x: np.asarray(x, dtype=float),
    "as.integer": lambda x: np.trunc(np.asarray(x, dtype=float)),
    "c": lambda *items: list(items),
    "cbind": lambda *columns: np.column_stack(columns),
}
CONSTANTS: dict[str, Any] = {"TRUE": True, "FALSE": False, "T": True, "F": False, "pi": np.pi}
CONSTANTS |= {"True": True, "False": False, "None": None, "Inf": np.inf, "np": np}


def _arithmetic(operation: np.ufunc) -> Callable[[Any, Any], Any]:
    # Adding logicals must count them, as in R, and not take their union.
    return lambda a, b: operation(np.multiply(a, 1.0), np.multiply(b, 1.0))


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": _arithmetic(np.add),
    "-": _arithmetic(np.subtract),
    "*": _arithmetic(np.multiply),
    "/": _arithmetic(np.divide),
    "^": _arithmetic(np.power),
    "%%": _arithmetic(np.mod),
    "%/%": _arithmetic(np.floor_divide),
    "<": lambda a, b: a < b,
    "<=": lambda a, b: a <= b,
    ">": lambda a, b: a > b,
    ">=": lambda a, b: a >= b,
    "==": lambda a, b: a == b,
    "!=": lambda a, b: a != b,
    ":": _sequence,
    "&": np.logical_and,
    "|": np.logical_or,
    "%in%": lambda a, b: pd.Series(a).isin(np.atleast_1d(np.asarray(b, dtype=object))).to_numpy(),
}
