"""The shared half of every method that takes the eigenvectors of a candidate matrix."""

from typing import NamedTuple

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats, Ints, one_hot, row_products
from kdrstat._numerics.chisquare import covariance_weights
from kdrstat._numerics.subspace import complement, orthonormal
from kdrstat._numerics.whitening import whitening
from kdrstat._sample.observations import Observations
from kdrstat.exceptions import KdrstatError


class Sphered(NamedTuple):
    """z = (x - centre) @ matrix, with identity covariance. Groups have their own centres."""

    z: Floats
    matrix: Floats

    def beyond(self, columns: Ints) -> Floats:
        """Orthonormal directions of z that only these columns of x add to the others."""
        return complement(orthonormal(np.delete(np.linalg.inv(self.matrix), columns, axis=1)))


def sphere(data: Observations) -> Sphered:
    x, (n, p) = data.x, data.x.shape
    if data.groups is not None:
        members = one_hot(data.groups)
        weighted = members * data.weights[:, None]
        x = x - members @ (weighted.T @ x / weighted.sum(axis=0)[:, None])
    if n <= p:
        raise KdrstatError(
            f"This method needs the inverse covariance of the predictors, which {n} distinct rows "
            f"cannot give for {p} predictors. Use kdr(), or fewer predictors."
        )
    scaling = whitening(x, data.weights)
    if scaling.matrix.shape[1] < p:
        raise KdrstatError(
            "This method needs the inverse covariance of the predictors, which are collinear "
            f"{'on these rows' if data.groups is None else 'within the groups'}. Leave one out."
        )
    return Sphered(scaling(x), scaling.matrix)


def ordered_eigen(candidate: Floats, by_size: bool = True) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(candidate)
    order = np.argsort(-np.abs(values) if by_size else -values)
    return values[order], vectors[:, order]


def from_spectrum(
    values: Floats, vectors: Floats, matrix: Floats, d: int, description: str, **tuning: float
) -> Model:
    return Model(matrix @ vectors[:, :d], description, tuning, eigenvalues=values)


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
