"""The steps shared by the methods that take the eigenvectors of a candidate matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from kdrstat._checks import refuse_beyond_limits, refuse_beyond_memory
from kdrstat._data.observations import Observations
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._numerics.chisquare import covariance_weights
from kdrstat._numerics.moments import centred
from kdrstat._numerics.subspace import complement, orthonormal
from kdrstat._numerics.whitening import column_scales, principal_axes, whitening
from kdrstat.exceptions import KdrstatError

_LEAST_INVOLVEMENT = 1e-10  # of a column in the null space, as a squared cosine; above rounding
_MOST_NAMED = 8


class CollinearityError(KdrstatError):
    """It carries the columns' positions, so that a caller can raise it again with names."""

    columns: Ints
    place: str

    @classmethod
    def of(cls, columns: Ints, place: str, names: Sequence[str] = ()) -> "CollinearityError":
        labels = [repr(names[j]) if names else f"predictor {j + 1}" for j in columns]
        shown = ", ".join(labels[:_MOST_NAMED] + (["..."] if labels[_MOST_NAMED:] else []))
        fault = (
            f"{shown} is constant {place}. Leave it out"
            if len(labels) == 1
            else f"{shown} are nearly collinear {place}. Leave one of them out"
        )
        need = "This method needs the inverse covariance of the predictors"
        error = cls(f"{need}, but {fault}, or use kdr().")
        error.columns, error.place = columns, place
        return error


class Sphered(NamedTuple):
    """z = (x - centre) @ matrix, with identity covariance. Groups have their own centres."""

    z: Floats
    matrix: Floats

    def beyond(self, columns: Ints) -> Floats:
        """Orthonormal directions of z that only these columns of x add to the others."""
        return complement(orthonormal(np.delete(np.linalg.inv(self.matrix), columns, axis=1)))


def cell_means(x: Floats, codes: Ints, weights: Floats) -> Floats:
    """The weighted means of x, in a row for each code; 0 for a code that does not occur."""
    sizes = np.bincount(codes, weights)
    sums = np.column_stack([np.bincount(codes, weights * column) for column in x.T])
    return sums / np.where(sizes > 0, sizes, 1)[:, None]


def _collinear_columns(x: Floats, weights: Floats) -> Ints:
    """The columns that have a component in the null space of the correlation matrix."""
    axes = principal_axes(x, weights, column_scales(x, weights))[1]
    involvement = 1 - (axes**2).sum(axis=1)
    return np.flatnonzero(involvement > _LEAST_INVOLVEMENT)


def independent_columns(data: Observations) -> Ints:
    x = centred(data.x, data.weights) / column_scales(data.x, data.weights)
    return np.sort(scipy.linalg.qr(x, mode="r", pivoting=True)[1][: data.rank])


def sphere(data: Observations) -> Sphered:
    x, (n, p) = data.x, data.x.shape
    if n <= p:
        raise KdrstatError(
            f"This method needs the inverse covariance of the predictors, which {n} distinct rows "
            f"cannot give for {p} predictors. Use kdr(), or fewer predictors."
        )
    if data.groups is not None:
        x = x - cell_means(x, data.groups, data.weights)[data.groups]
    scaling = whitening(x, data.weights)
    if scaling.matrix.shape[1] < p:
        place = "on these rows" if data.groups is None else "within the groups"
        raise CollinearityError.of(_collinear_columns(x, data.weights), place)
    return Sphered(scaling(x), scaling.matrix)


def response_width(data: Observations) -> int:
    """The number of numeric columns plus the number of classes."""
    return data.response.values.shape[1] + data.response.n_classes


def check_cost(label: str, data: Observations, n_floats: float, n_operations: float) -> None:
    (n, p), classes = data.x.shape, data.response.n_classes
    work = f"On {n:,} rows, {label} with {p:,} predictors"
    remedy = "Use kdr(), or fewer rows or predictors."
    if classes > p:
        work, remedy = f"{work} and {classes:,} classes", "Merge classes, or use method='sir'."
    refuse_beyond_limits(work, n_floats, n_operations, remedy)


def check_request(data: Observations, d: int, **options: object) -> None:
    """Check the cost of a method that needs only the sphered rows and a few p x p matrices."""
    n, p = data.x.shape
    # Without more rows than predictors, `sphere` refuses with a better reason.
    if n > p:
        check_cost("a candidate matrix", data, 8 * p**2, 12 * n * p**2 + 20 * p**3)


def ordered_eigen(candidate: Floats, by_size: bool = True) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(candidate)
    order = np.argsort(-np.abs(values) if by_size else -values)
    return values[order], vectors[:, order]


def from_spectrum(
    values: Floats,
    vectors: Floats,
    matrix: Floats,
    d: int,
    facts: dict[str, Any] | None = None,
    **tuning: float,
) -> Model:
    return Model(matrix @ vectors[:, :d], tuning, facts=facts or {}, eigenvalues=values)


def outer_product_weights(u: Floats, factors: Floats, weights: Floats, shift: float = 0) -> Floats:
    """Eigenvalues of the covariance of factors (x) vec(u u' - shift I), for general tests."""
    n, k = u.shape
    refuse_beyond_memory(
        "The general test", 2 * n * k * k * factors.shape[1], "Use fewer rows or predictors."
    )
    rows, columns = np.triu_indices(k)
    halves = u[:, rows] * u[:, columns] - shift * (rows == columns)
    halves *= np.where(rows == columns, 1, np.sqrt(2))
    return covariance_weights(row_products(factors, halves), weights)
