"""The closed list of R's functions, operators and constants that formulas may use.

A parameter is named as in R, with "_" for ".", and stands in R's position. One that follows
an argument that is not offered can only be given by name.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula import basis_functions, factors, vectors
from kdrstat._formula.precision import holds_long_integers
from kdrstat._formula.vectors import State, numbers
from kdrstat._numerics.rounding import tied

_LONGEST_SEQUENCE = 1_000_000
_FUZZ = 1e-10  # a sequence reaches an end that rounding puts just beyond it
_QUARTILES = (0, 0.25, 0.5, 0.75, 1)


def _steps(first: Any, last: Any, by: Any) -> np.ndarray:
    if not 0 <= (count := (last - first) / by if by else -1) <= _LONGEST_SEQUENCE:
        raise ValueError(f"steps of {by} do not lead from {first} to {last}, or are too many")
    return first + by * np.arange(int(count + _FUZZ) + 1)


def _colon(first: Any, last: Any) -> np.ndarray:
    if np.ndim(first) or np.ndim(last) or abs(last - first) > _LONGEST_SEQUENCE:
        raise ValueError("inside a function, ':' is a short sequence such as 1:5; '*' multiplies")
    return _steps(first, last, 1 if last >= first else -1)


def _seq(from_: Any, to: Any, by: Any = None, length_out: Any = None) -> np.ndarray:
    if np.ndim(from_) or np.ndim(to) or (by is not None and length_out is not None):
        raise ValueError("it takes one number each for from, to, and either by or length.out")
    if length_out is None:
        steps = _colon(from_, to) if by is None else _steps(from_, to, by)
        return steps.clip(min(from_, to), max(from_, to))
    if not 0 < length_out <= _LONGEST_SEQUENCE:
        raise ValueError(f"length.out must be from 1 to {_LONGEST_SEQUENCE:,}, not {length_out}")
    return np.linspace(from_, to, int(np.ceil(length_out)))


def _log(x: Any, base: Any = math.e) -> Any:
    x, base = numbers(x), numbers(base)
    # A quotient of logarithms falls just short of 3 for 1000, which floor() would show.
    exact = {2.0: np.log2, 10.0: np.log10}.get(float(base)) if base.ndim == 0 else None
    return exact(x) if exact else np.log(x) / np.log(base)


def _round(x: Any, digits: Any = 0) -> Any:
    """R's round: the nearer of the two candidates in floating point, or the even one in a tie."""
    x, unit = numbers(x), 10.0 ** np.floor(numbers(digits) + 0.5)
    below, above = np.floor(x * unit), np.ceil(x * unit)
    down, up = x - below / unit, above / unit - x
    nearer = np.where((down < up) | ((down == up) & (below % 2 == 0)), below, above) / unit
    return np.where(np.abs(x * unit) < 2**52, nearer, x)


def _rank(x: Any, *, ties_method: str = "average") -> Any:
    values = vectors.vector(x)
    if isinstance(values, pd.Categorical):
        values = values.as_ordered()
    elif values.dtype == float:
        values = tied(values)
    return pd.Series(values).rank(method=ties_method).to_numpy(dtype=float, na_value=np.nan)


def _elementwise(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(numbers(x))


def _parallel(keeping: np.ufunc, skipping: np.ufunc) -> Callable[..., Any]:
    return lambda *x, na_rm=False: reduce(skipping if na_rm else keeping, map(numbers, x))


def _concatenate(parts: Sequence[Any], na_rm: Any) -> np.ndarray:
    values = np.concatenate([numbers(part).ravel() for part in parts])
    return values[~pd.isna(values)] if na_rm else values


def _of_all(summary: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda x, *more, na_rm=False: summary(_concatenate([x, *more], na_rm))


def _extreme(choose: Callable[[Any], Any]) -> Callable[..., Any]:
    """R's min or max. The result is one of the values, so a long integer keeps its digits."""

    def extreme(x: Any, *more: Any, na_rm: Any = False) -> Any:
        rounded, values = _of_all(choose)(x, *more, na_rm=na_rm), vectors.vector(x)
        is_exact = not more and holds_long_integers(values) and not np.isnan(rounded)
        return choose(values[~pd.isna(values)]) if is_exact else rounded

    return extreme


def _variance(x: Any, *, na_rm: Any = False) -> Any:
    values = _concatenate([x], na_rm)
    return values.var(ddof=1) if len(values) > 1 else np.nan


def _mean(x: Any, *, na_rm: Any = False) -> Any:
    values = _concatenate([x], na_rm)
    return values.sum() / len(values)


def _quantile(x: Any, probs: Any = _QUARTILES, na_rm: Any = False) -> Any:
    return np.quantile(_concatenate([x], na_rm), numbers(probs))


def _median(x: Any, na_rm: Any = False) -> Any:
    return np.median(_concatenate([x], na_rm))


def _sd(x: Any, na_rm: Any = False) -> Any:
    return np.sqrt(_variance(x, na_rm=na_rm))


# These see only the rows that are not missing, and their values are kept for new rows.
SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _mean,
    "median": _median,
    "quantile": _quantile,
    "var": _variance,
    "sd": _sd,
    "min": _extreme(np.min),
    "max": _extreme(np.max),
    "sum": _of_all(np.sum),
}
_AS_IN_NUMPY = "log2 log10 log1p exp expm1 sqrt abs sign floor trunc sin cos tan sinh cosh tanh"
NUMPY_NAMES = {name: name for name in _AS_IN_NUMPY.split()} | {"ceiling": "ceil"}
NUMPY_NAMES |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(getattr(np, in_numpy)) for name, in_numpy in NUMPY_NAMES.items()},
    **SUMMARIES,
    "I": lambda x: x,
    "log": _log,
    "round": _round,
    "rank": _rank,
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "ifelse": vectors.choose,
    "is.na": lambda x: np.asarray(pd.isna(vectors.vector(x))),
    "as.numeric": factors.as_numeric,
    "as.integer": factors.as_integer,
    "as.character": vectors.as_text,
    "factor": factors.factor,
    "ordered": factors.ordered,
    "as.factor": factors.as_factor,
    "C": factors.as_factor,
    "relevel": factors.relevel,
    "addNA": factors.add_na,
    "interaction": factors.interaction,
    "cut": factors.cut,
    "scale": basis_functions.scale,
    "center": basis_functions.center,
    "poly": basis_functions.poly,
    "bs": basis_functions.bs,
    "ns": basis_functions.ns,
    "cr": basis_functions.cr,
    # c() gives a list, as the caller's functions expect. R's functions flatten it.
    "c": lambda *x: list(x),
    "seq": _seq,
    "cbind": lambda *x: np.column_stack([_matrix_column(part) for part in x]),
}
CONSTANTS: dict[str, Any] = {"TRUE": True, "FALSE": False, "T": True, "F": False, "pi": np.pi}
CONSTANTS |= {"True": True, "False": False, "None": None, "NULL": None}
CONSTANTS |= {"Inf": np.inf, "NA": np.nan, "np": np}


def _matrix_column(x: Any) -> Any:
    values = vectors.labels(x)
    return values if values.dtype == object else numbers(values)


def _arithmetic(operation: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda a, b: operation(numbers(a), numbers(b))


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": partial(vectors.exact_arithmetic, np.add),
    "-": partial(vectors.exact_arithmetic, np.subtract),
    "*": _arithmetic(np.multiply),
    "/": _arithmetic(np.divide),
    "^": _arithmetic(np.power),
    "%%": partial(vectors.exact_arithmetic, np.mod),
    "%/%": partial(vectors.exact_arithmetic, np.floor_divide),
    **{sign: partial(vectors.order, each) for sign, each in vectors.RELATIONS.items()},
    **{sign: partial(vectors.compare, each) for sign, each in vectors.EQUALITIES.items()},
    ":": _colon,
    "!": vectors.negation,
    "&": vectors.conjunction,
    "|": vectors.disjunction,
    "%in%": lambda x, table: vectors.match(x, table) >= 0,
}
# These ask whether numbers are equal or in order, which is judged at the precision of the column.
COMPARING = {*vectors.RELATIONS, *vectors.EQUALITIES, "%in%", "cut", "factor", "ordered"}
_GROUP = "Pass the strata as group='{0}', or adjust for them as in 'y ~ x | factor({0})'."
_CLUSTER = "Pass cluster='{0}', which allows for dependence within each."
_SMOOTH = "For a curve, write s({0}) as a whole term among the predictors."
# What to write for the terms to which R's models give a meaning of their own. As columns, they
# would be predictors.
SPECIALS = {
    "strata": _GROUP,
    **dict.fromkeys(["cluster", "Error", "frailty"], _CLUSTER),
    **dict.fromkeys(["frailty.gamma", "frailty.gaussian", "frailty.t"], _CLUSTER),
    **dict.fromkeys(["s", "pspline"], _SMOOTH),
    "spectrum": "Write it as a whole term left of any bar, as in 'y ~ spectrum(.) + z'.",
    "tt": "Write {0} alone: KDR lets its effect change with time. For values that change, give "
    "a row for each stretch of time in Surv(start, stop, event).",
    "offset": "Add it with '+' at the end of the formula, and pass family='poisson'.",
    "weights": "Pass weights='{0}' for counts, or sampling_weights='{0}'.",
    "ridge": "Write the terms alone, and set the penalty with shrinkage=.",
}


@cache
def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The function's parameters, keyed by their names in R."""
    found = inspect.signature(function).parameters.items()
    return {name.strip("_").replace("_", "."): parameter for name, parameter in found}


def learns(name: str) -> bool:
    """Whether the function stores constants from the fitted rows, to use them on new rows."""
    return name in SUMMARIES or "state" in _parameters(FUNCTIONS[name])


def apply(name: str, arguments: Sequence[tuple[str, Any]], state: State) -> Any:
    """Call a function or operator as R would: names match first, and positions fill the rest."""
    function = FUNCTIONS.get(name) or OPERATORS[name]
    offered = dict(_parameters(function))
    options = {"_state": state} if offered.pop("state", None) else {}
    variadic = [key for key, each in offered.items() if each.kind is each.VAR_POSITIONAL]
    offered = {key: each for key, each in offered.items() if key not in variadic}
    takes = ", ".join([*offered, *("unnamed values" for _ in variadic)])
    given: dict[str, Any] = {}
    for keyword, value in (argument for argument in arguments if argument[0]):
        if (key := keyword.replace("_", ".")) not in offered or key in given:
            fault = "is given twice" if key in given else "is not offered"
            raise ValueError(f"the argument {keyword!r} {fault}; {name}() takes {takes}")
        given[key] = value
    unnamed = [value for keyword, value in arguments if not keyword]
    positional = []
    for key, each in offered.items():
        if each.kind is each.KEYWORD_ONLY:
            continue
        if key not in given and not unnamed and each.default is each.empty:
            raise ValueError(f"the argument {key!r} is lacking; {name}() takes {takes}")
        positional.append(given.pop(key) if key in given else (unnamed or [each.default]).pop(0))
    if unnamed and not variadic:
        raise ValueError(f"it has too many unnamed arguments; {name}() takes {takes}")
    options |= {offered[key].name: value for key, value in given.items()}
    return function(*positional, *unnamed, **options)
