"""Kernels, Gram matrices and empirical covariance operators, on arrays.

Rows are observations, and are used as given: nothing is standardised. Wherever a kernel is
asked for, it may be one of the classes here, its name in lower case, a function of two
observations, or "precomputed" when the array is the Gram matrix itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kdrstat import _checks
from kdrstat._numerics import cholesky, hsic
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.kernels import Delta, Gaussian, Laplace, Linear, Polynomial, Product, gram_of
from kdrstat._stored import Stored
from kdrstat.exceptions import KdrstatError

__all__ = [
    "ConditionalCovariance",
    "CrossCovariance",
    "Delta",
    "Gaussian",
    "Laplace",
    "Linear",
    "Polynomial",
    "Product",
    "centered_gram",
    "conditional_covariance",
    "cross_covariance",
    "gram",
    "incomplete_cholesky",
]

_Function = ArrayLike | Callable[[Any], ArrayLike]


def gram(x: Any, kernel: Any = "gaussian") -> Floats:
    """The n x n matrix K of the kernel's values between the rows of `x`.

    Parameters
    ----------
    x : (n,) or (n, p) array
    kernel : kernel, name, function or "precomputed"

    Returns
    -------
    (n, n) array

    Examples
    --------
    >>> gram([0.0, 2.0], Gaussian(2.0)).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    return gram_of(x, kernel).dense()


def centered_gram(x: Any, kernel: Any = "gaussian") -> Floats:
    """The centred Gram matrix HKH, where H = I - 11'/n.

    Parameters
    ----------
    x : (n,) or (n, p) array
    kernel : kernel, name, function or "precomputed"

    Returns
    -------
    (n, n) array

    Examples
    --------
    >>> centered_gram(["a", "b"], "delta")
    array([[ 0.5, -0.5],
           [-0.5,  0.5]])
    """
    return hsic.centre(hsic.centre(gram(x, kernel)).T)


def incomplete_cholesky(
    x: Any, kernel: Any = "gaussian", *, tolerance: float = 1e-6, max_rank: int = 300
) -> tuple[Floats, Ints]:
    """A low-rank factor of the Gram matrix, by pivoting, without forming that matrix.

    Parameters
    ----------
    x : (n,) or (n, p) array
    kernel : kernel, name, function or "precomputed"
    tolerance : float
        Columns are added until the trace of K - FF' is this share of the trace of K.
    max_rank : int
        The most columns.

    Returns
    -------
    factor : (n, rank) array
    pivots : the rows that were chosen, in order

    Examples
    --------
    >>> factor, pivots = incomplete_cholesky(np.linspace(0, 1, 5000), Gaussian(1.0))
    >>> factor.shape
    (5000, 5)
    """
    tolerance = _checks.proportion("tolerance", tolerance)
    matrix = gram_of(x, kernel)
    rank = min(_checks.whole_number("max_rank", max_rank, 1), len(matrix))
    _checks.refuse_beyond_memory("This factor", len(matrix) * rank, "Lower max_rank.")
    return cholesky.incomplete_cholesky(matrix.column, matrix.diagonal, tolerance, rank)


def _centred_values(function: _Function, points: Any) -> Floats:
    values = np.asarray(function(points) if callable(function) else function, dtype=float).ravel()
    if len(values) != len(points):
        raise KdrstatError(f"A function must have one value for each of the {len(points)} rows.")
    return hsic.centre(values)


def _factors(x: Any, y: Any, x_kernel: Any, y_kernel: Any) -> list[Floats]:
    grams = gram_of(x, x_kernel), gram_of(y, y_kernel)
    if len(x) != len(y):
        raise KdrstatError(f"Both arrays need the same rows, and have {len(x)} and {len(y)}.")
    return [hsic.centre(matrix.factor()) for matrix in grams]


@dataclass(frozen=True, repr=False, eq=False)
class CrossCovariance(Stored):
    """The operator that `cross_covariance` returns.

    Attributes
    ----------
    hs_norm : float

    Examples
    --------
    >>> x = np.linspace(-1, 1, 101)
    >>> cross_covariance(x, x**2).hs_norm > 0.05
    True
    """

    _x: Any
    _y: Any
    _x_factor: Floats
    _y_factor: Floats

    @property
    def hs_norm(self) -> float:
        """The Hilbert-Schmidt norm, whose square is HSIC."""
        return hsic.biased(self._x_factor, self._y_factor) ** 0.5

    def covariance(self, f: _Function, g: _Function) -> float:
        """<g, S f>, the covariance of f(X) and g(Y).

        Parameters
        ----------
        f, g : function, or its value at each row

        Returns
        -------
        float

        Examples
        --------
        >>> x = np.linspace(-1, 1, 101)
        >>> round(cross_covariance(x, 2 * x).covariance(x, lambda y: y), 2)
        0.68
        """
        return float(np.mean(_centred_values(f, self._x) * _centred_values(g, self._y)))

    def leading_pair(self) -> tuple[Floats, Floats]:
        """At each row, the f(x) and g(y) of kernel norm 1 that have the largest covariance.

        Returns
        -------
        f, g : (n,) arrays

        Examples
        --------
        >>> x = np.linspace(-1, 1, 101)
        >>> cross_covariance(x, x**2).leading_pair()[0].shape
        (101,)
        """
        left, _, right = np.linalg.svd(self._x_factor.T @ self._y_factor, full_matrices=False)
        f, g = self._x_factor @ left[:, 0], self._y_factor @ right[0]
        sign = np.sign(f[np.abs(f).argmax()])
        return sign * f, sign * g

    def __repr__(self) -> str:
        return f"Cross-covariance operator on {len(self._x)} rows, of norm {self.hs_norm:.4g}"


@dataclass(frozen=True, repr=False, eq=False)
class ConditionalCovariance(Stored):
    """The operator that `conditional_covariance` returns.

    Attributes
    ----------
    trace, regularization : float

    Examples
    --------
    >>> x = np.linspace(-1, 1, 101)
    >>> conditional_covariance(x**2, x).trace < conditional_covariance(x, x**2).trace
    True
    """

    _y: Any
    _x_factor: Floats
    _y_factor: Floats
    regularization: float

    @property
    def trace(self) -> float:
        """eps Tr[G_Y (G_X + n eps I)^-1]: KDR's contrast times eps."""
        return hsic.conditional_trace(self._y_factor, self._x_factor, self.regularization)

    def quadratic_form(self, g: _Function) -> float:
        """<g, S g>, an estimate of E Var[g(Y) | X].

        Parameters
        ----------
        g : function, or its value at each row

        Returns
        -------
        float

        Examples
        --------
        >>> x = np.linspace(-1, 1, 101)
        >>> round(conditional_covariance(x, x**2).quadratic_form(x), 2)
        0.34
        """
        values = _centred_values(g, self._y)[:, None]
        return hsic.conditional_trace(values, self._x_factor, self.regularization)

    def __repr__(self) -> str:
        return f"Conditional covariance operator on {len(self._y)} rows, of trace {self.trace:.4g}"


def cross_covariance(
    x: Any, y: Any, *, x_kernel: Any = "gaussian", y_kernel: Any = "gaussian"
) -> CrossCovariance:
    """The empirical cross-covariance operator S_YX.

    Parameters
    ----------
    x, y : arrays with the same number of rows
    x_kernel, y_kernel : kernel, name, function or "precomputed"

    Returns
    -------
    operator
        With `hs_norm`, `covariance(f, g)` and `leading_pair()`.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 101)
    >>> f, g = cross_covariance(x, x**2).leading_pair()
    >>> bool(np.corrcoef(f, g)[0, 1] > 0.9)
    True
    """
    return CrossCovariance(x, y, *_factors(x, y, x_kernel, y_kernel))


def conditional_covariance(
    y: Any,
    given: Any,
    *,
    y_kernel: Any = "gaussian",
    given_kernel: Any = "gaussian",
    regularization: float = 1e-3,
) -> ConditionalCovariance:
    """The empirical conditional covariance operator S_YY - S_YX (S_XX + eps I)^-1 S_XY.

    Parameters
    ----------
    y, given : arrays with the same number of rows
        Y and X.
    y_kernel, given_kernel : kernel, name, function or "precomputed"
    regularization : float
        eps.

    Returns
    -------
    operator
        With `trace` and `quadratic_form(g)`.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 101)
    >>> bool(conditional_covariance(x**2, x).quadratic_form(x**2) < 0.1 * np.var(x**2))
    True
    """
    regularization = _checks.positive_number("regularization", regularization)
    on_given, on_y = _factors(given, y, given_kernel, y_kernel)
    return ConditionalCovariance(y, on_given, on_y, regularization)
