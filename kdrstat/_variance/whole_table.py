"""How a sample comes to stand for a table that is too large for one regression in memory.

The link is fitted to the sample. One pass over the table then gives the regression's coefficients
and their sandwich, and the sample is adjusted so that it reproduces both.
"""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.ridge import inverse_root
from kdrstat._variance.prior_variances import RidgeFactors


def table_sums(columns: Floats, response: Floats, residuals: Floats, weights: Floats) -> Floats:
    """J'W[J, z] and J'W diag(e^2) J, side by side. The rows come times their precisions' roots."""
    rooted = columns * np.sqrt(weights)[:, None]
    scores = rooted * residuals[:, None]
    return np.column_stack([rooted.T @ rooted, (weights * response) @ columns, scores.T @ scores])


def _power(matrix: Floats, exponent: float) -> Floats:
    """Of a symmetric matrix, within the space where it is not singular."""
    sizes, axes = np.linalg.eigh(matrix)
    is_positive = sizes > 1e-10 * sizes[-1]
    return axes[:, is_positive] * sizes[is_positive] ** exponent @ axes[:, is_positive].T


class TableEstimate(NamedTuple):
    """Both are in units of the prior's standard deviations."""

    coefficients: Floats
    sandwich: Floats

    @classmethod
    def of(cls, sums: Floats, spreads: Floats) -> "TableEstimate":
        products, cross, meat = np.hsplit(sums * spreads[:, None], [len(sums), len(sums) + 1])
        root = inverse_root(products * spreads + np.eye(len(sums)))
        bread = root.T @ root
        return cls(root.T @ (root @ cross[:, 0]), bread @ (meat * spreads) @ bread)


def _coordinates(ridge: RidgeFactors, columns: Floats, spreads: Floats) -> Floats:
    """The map from coefficients, in units of the prior, to the U'z that give them."""
    return ridge.hat_root.T @ columns * spreads + ridge.root / np.where(
        spreads > 0, spreads, np.inf
    )


def matched_response(
    table: TableEstimate, ridge: RidgeFactors, columns: Floats, spreads: Floats, response: Floats
) -> Floats:
    """The sample's response, with the least change that gives the table's coefficients."""
    hat = ridge.hat_root
    gap = _coordinates(ridge, columns, spreads) @ table.coefficients - response @ hat
    return response + hat @ (_power(hat.T @ hat, -1) @ gap)


def matched_sandwich(
    table: TableEstimate, ridge: RidgeFactors, columns: Floats, spreads: Floats, residuals: Floats
) -> Floats:
    """T (k, k), such that the sample's sandwich of U T U'a is the table's sandwich of a."""
    hat, coordinates = ridge.hat_root, _coordinates(ridge, columns, spreads)
    scores = hat * residuals[:, None]
    wanted = _power(coordinates @ table.sandwich @ coordinates.T, 0.5)
    return _power(scores.T @ scores, -0.5) @ wanted @ _power(hat.T @ hat, -1)
