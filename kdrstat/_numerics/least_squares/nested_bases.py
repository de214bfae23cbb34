"""Nested bases for curves and surfaces: the leading columns span the smoother functions."""

from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints, with_ones

# Standardised values keep their resolution out to about twice this distance from 0. Calibrated on
# benchmarks/size_and_power.py.
_REACH = 1.5


def bounded(t: Floats) -> Floats:
    return scipy.special.ndtr(t / _REACH)


def cosines(t: Floats, degree: int) -> Floats:
    """cos(k pi bounded(t)) for k = 0, ..., `degree`, along a new last axis."""
    return np.polynomial.chebyshev.chebvander(np.cos(np.pi * bounded(t)), degree)


@cache
def exponents(n_variables: int, degree: int) -> np.ndarray:
    """The exponents (m, n_variables) of the monomials of total degree 1 to `degree`, in order."""
    powers = (p for p in product(range(degree + 1), repeat=n_variables) if 0 < sum(p) <= degree)
    return np.array(sorted(powers, key=sum))


def surface(points: Floats, degree: int) -> Floats:
    """Products of `cosines` of the columns, in the order of `exponents`."""
    k = points.shape[1]
    return cosines(points, degree)[:, np.arange(k), exponents(k, degree)].prod(axis=2)


def spline_knots(t: Floats, count: int) -> Floats:
    """Up to `count` knots; the first 1, 3, 7, ... of them are each spread over all the values.

    They are evenly spaced in the mean of the rank and `bounded(t)`, so that the tails get knots.
    """
    values = np.unique(t)
    if len(values) < 5 or count < 1:
        return values[:0]
    spread = bounded(values)
    places = (np.linspace(0, 1, len(values)) + (spread - spread[0]) / np.ptp(spread)) / 2
    levels = range(1, count.bit_length() + 1)
    wanted = np.concatenate([np.arange(1, 2**level, 2) / 2**level for level in levels])[:count]
    # Knots at distinct inner values keep the columns independent. The nudge settles ties.
    rows = np.searchsorted((places[1:] + places[:-1]) / 2, wanted + 1e-9).clip(2, len(values) - 3)
    return values[rows[np.sort(np.unique(rows, return_index=True)[1])]]


def spline(t: Floats, knots: Floats) -> Floats:
    """t, t^2, t^3 and a truncated cube for each knot; (n, 3 + knots).

    Each cube is nonzero towards its nearer tail, which keeps the columns far from collinear.
    """
    gaps = np.maximum((t[:, None] - knots) * np.where(knots < knots[:1], -1, 1), 0)
    return np.column_stack([t, t * t, t * t * t, gaps * gaps * gaps])


def monomial_factors(columns: Ints, most_cubed: int = 8) -> Ints:
    """The three factors (m, 3) of each monomial, as column numbers with -1 for none.

    The constant comes first, then degrees 1 and 2, then the cubics in `most_cubed` columns.
    """
    low = [(-1, *pair) for pair in combinations_with_replacement([-1, *columns], 2)]
    return np.array([*low, *combinations_with_replacement(columns[:most_cubed], 3)])


def monomials(z: Floats, factors: Ints) -> Floats:
    return with_ones(z).T[factors].prod(axis=1).T
