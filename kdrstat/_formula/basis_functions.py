"""Scaled columns, polynomials and splines, whose constants come from the fitted rows."""

import math
from collections.abc import Callable
from functools import reduce, wraps
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS
from scipy.interpolate import BSpline

from kdrstat._checks import refuse_beyond_memory
from kdrstat._formula.vectors import State, labels, numbers, spread
from kdrstat._numerics.rounding import is_constant, tied, tied_to

MAX_COLUMNS = 1000
_MAX_SPLINE_DEGREE = 20


def _scale_argument(given: Any, if_true: Any, if_false: float) -> np.ndarray:
    if np.ndim(given) == 0 and not given:
        return np.array(if_false)
    return np.array(if_true if isinstance(given, bool | np.bool_) else numbers(given))


def scale(x: Any, center: Any = True, scale: Any = True, *, _state: State) -> Any:
    x = numbers(x)
    if not _state:
        known = np.ma.masked_invalid(x)
        centre = _scale_argument(center, known.mean(axis=0), 0.0)
        squares = ((known - centre) ** 2).sum(axis=0) / np.maximum(known.count(axis=0) - 1, 1)
        # A constant column is divided by 1, so that it is later reported and left out as constant.
        width = np.where(is_constant(known), 1, np.sqrt(squares))
        _state.update(center=centre, scale=_scale_argument(scale, width, 1.0))
    return (x - _state["center"]) / _state["scale"]


def center(x: Any, *, _state: State) -> Any:
    return scale(x, scale=False, _state=_state)


def _whole_number(name: str, value: Any, least: int, most: int) -> int:
    if np.ndim(value) or not least <= value <= most or value != int(value):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value}")
    return int(value)


def _refuse_too_wide(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"it asks for {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}")
    work = f"A basis of {n_rows:,} rows and {n_columns:,} columns"
    refuse_beyond_memory(work, 3 * n_rows * n_columns, "Lower its degree or df.")


def _column(x: Any) -> np.ndarray:
    values = numbers(labels(x))
    if values.ndim == 0 or values.size != len(values):
        raise ValueError("it takes one column at a time")
    return values.ravel()


def _recurrence(x: np.ndarray, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres (degree,) and squared norms (degree + 1,) of Stieltjes' procedure.

    For the monic polynomials p[k], norms[k] = sum p[k]^2 and centres[k] = sum x p[k]^2 / norms[k].
    """
    centres, norms = np.empty(degree), np.full(degree + 1, float(len(x)))
    before, current = np.zeros(len(x)), np.ones(len(x))
    for k in range(degree):
        centres[k] = x @ current**2 / norms[k]
        before, current = current, (x - centres[k]) * current - norms[k] / norms[k - 1] * before
        norms[k + 1] = current @ current
    return centres, norms


def orthogonal_polynomials(x: np.ndarray, centres: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """The columns p[k] / sqrt(norms[k]) for k = 1, ..., degree, of shape (n, degree).

    p[0] = 1, p[-1] = 0 and p[k+1] = (x - centres[k]) p[k] - norms[k] / norms[k-1] p[k-1].
    """
    columns = [np.zeros(len(x)), np.ones(len(x))]
    for k, centre in enumerate(centres):
        columns.append((x - centre) * columns[-1] - norms[k] / norms[k - 1] * columns[-2])
    return np.column_stack(columns[2:]) / np.sqrt(norms[1:])


def poly(x: Any, *more: Any, degree: Any = 1, raw: Any = False, _state: State) -> np.ndarray:
    """R's poly. Several columns give every product whose degrees sum to at most `degree`."""
    if 0 < len(more) <= 2 and np.ndim(more[0]) == 0:
        degree, raw, more = more[0], more[1] if len(more) == 2 else raw, ()
    columns = list(np.column_stack([numbers(labels(each)) for each in (x, *more)]).T)
    known = [column[np.isfinite(column)] for column in columns]
    most = math.inf if _state or raw else min(len(np.unique(tied(each))) for each in known)
    if not 0 < degree < most or degree != int(degree):
        raise ValueError(
            f"the degree must be a whole number below the count of distinct values, not {degree}"
        )
    degree = int(degree)
    _refuse_too_wide(len(columns[0]), math.comb(degree + len(columns), degree) - 1)
    if raw:
        bases = [column[:, None] ** np.arange(1, degree + 1) for column in columns]
    else:
        if not _state:
            centres, norms = zip(*(_recurrence(each, degree) for each in known), strict=True)
            _state.update(centres=np.array(centres), norms=np.array(norms))
        bases = list(map(orthogonal_polynomials, columns, _state["centres"], _state["norms"]))
    shares = combinations_with_replacement(range(len(columns) + 1), degree)
    powers = [[share.count(j) for j in range(len(columns))] for share in shares]
    products = (
        reduce(np.multiply, [basis[:, k - 1] for basis, k in zip(bases, each, strict=True) if k])
        for each in sorted(filter(any, powers), key=lambda each: each[::-1])
    )
    return np.column_stack(list(products))


def _on_finite_rows(spline: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    @wraps(spline)
    def on_all_rows(x: Any, *arguments: Any, **options: Any) -> np.ndarray:
        column = _column(x)
        finite = np.isfinite(column)
        return spread(spline(column[finite], *arguments, **options), finite)

    return on_all_rows


def _boundary(x: np.ndarray, both: Any, lower: Any = None, upper: Any = None) -> np.ndarray:
    if both is None:
        both = [x.min() if lower is None else lower, x.max() if upper is None else upper]
    boundary = np.sort(numbers([both]))
    if len(boundary) != 2 or not np.isfinite(boundary).all():
        raise ValueError(f"the boundary knots must be two numbers, not {boundary.tolist()}")
    return boundary


def _place_knots(x: np.ndarray, boundary: np.ndarray, knots: Any, df: Any, least: int) -> State:
    """The given knots, or one at a quantile for each degree of freedom beyond the `least`."""
    if knots is None:
        count = 0 if df is None else _whole_number("df", df, max(least, 1), MAX_COLUMNS) - least
        inside = tied_to(tied(x[(boundary[0] <= x) & (x <= boundary[1])]), boundary)
        knots = _off_the_boundary(np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1]), boundary)
    knots = np.sort(numbers([knots]))
    _refuse_too_wide(len(x), len(knots) + least)
    if len(beyond := knots[~((boundary[0] <= knots) & (knots <= boundary[1]))]):
        raise ValueError(f"the knot {beyond[0]:g} is outside {boundary[0]:g} to {boundary[1]:g}")
    return {"knots": knots, "boundary": boundary}


def _off_the_boundary(knots: np.ndarray, boundary: np.ndarray) -> np.ndarray:
    """As in R, move a knot that ties put on the boundary 1/8 of the way to the next knot."""
    for end in boundary:
        if len(others := knots[knots != end]):
            nearest = others[np.abs(others - end).argmin()]
            knots = np.where(knots == end, end + (nearest - end) / 8, knots)
    return knots


def spline_basis(kind: str, x: Any, knots: Any, boundary: Any, **options: Any) -> np.ndarray:
    """formulaic's "bs" or "cr" on given inner knots."""
    bounds = {"lower_bound": boundary[0], "upper_bound": boundary[1]}
    columns = TRANSFORMS[kind](x, knots=list(knots), **bounds, **options)
    return np.column_stack([np.asarray(columns[key]) for key in columns])


@_on_finite_rows
def bs(
    x: np.ndarray,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    Boundary_knots: Any = None,
    *,
    include_intercept: Any = False,
    lower_bound: Any = None,
    upper_bound: Any = None,
    extrapolation: str = "extend",
    _state: State,
) -> np.ndarray:
    degree = _whole_number("degree", degree, 0, _MAX_SPLINE_DEGREE)
    intercept = bool(intercept or include_intercept)
    if not _state:
        boundary = _boundary(x, Boundary_knots, lower_bound, upper_bound)
        _state.update(_place_knots(x, boundary, knots, df, degree + intercept))
    options = {"degree": degree, "include_intercept": intercept, "extrapolation": extrapolation}
    return spline_basis("bs", x, **_state, **options)


@_on_finite_rows
def cr(
    x: np.ndarray,
    df: Any = None,
    *,
    knots: Any = None,
    lower_bound: Any = None,
    upper_bound: Any = None,
    constraints: Any = None,
    cyclic: Any = False,
    extrapolation: str = "extend",
    _state: State,
) -> np.ndarray:
    if not _state:
        if (df is None) == (knots is None):
            raise ValueError("it needs either df or knots")
        if isinstance(constraints, str) and constraints != "center":
            raise ValueError(f"constraints must be 'center' or numbers, not {constraints!r}")
        boundary = _boundary(x, None, lower_bound, upper_bound)
        lost = (0 if constraints is None else len(np.atleast_2d(constraints))) + bool(cyclic)
        if df is not None:
            _whole_number("df", df, max(3 - lost, 1), MAX_COLUMNS)
        placed = _place_knots(np.unique(tied(x)), boundary, knots, df, 2 - lost)
        if isinstance(constraints, str):
            centred_on = x.clip(*boundary) if extrapolation == "clip" else x
            constraints = spline_basis("cr", centred_on, **placed, cyclic=cyclic).mean(axis=0)
        _state.update(
            placed, constraints=None if constraints is None else np.atleast_2d(constraints)
        )
    return spline_basis("cr", x, **_state, cyclic=cyclic, extrapolation=extrapolation)


@_on_finite_rows
def ns(
    x: np.ndarray,
    df: Any = None,
    knots: Any = None,
    intercept: Any = False,
    Boundary_knots: Any = None,
    *,
    _state: State,
) -> np.ndarray:
    """The cubic B-splines with no curvature at the boundary, continued as lines beyond it."""
    if not _state:
        _state.update(_place_knots(x, _boundary(x, Boundary_knots), knots, df, 1 + bool(intercept)))
    knots, boundary = _state["knots"], _state["boundary"]
    if boundary[0] == boundary[1] or np.isin(knots, boundary).any():
        raise ValueError(
            "a knot falls on the boundary, as most values are tied; give knots inside it"
        )
    sequence = np.sort(np.append(np.repeat(boundary, 4), knots))
    splines = BSpline(sequence, np.eye(len(knots) + 4)[:, 0 if intercept else 1 :], 3)
    null_space = np.linalg.qr(splines(boundary, 2).T, mode="complete")[0][:, 2:]
    nearest = x.clip(*boundary)
    return (splines(nearest) + (x - nearest)[:, None] * splines(nearest, 1)) @ null_space
