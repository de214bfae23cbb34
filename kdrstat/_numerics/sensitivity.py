"""How much of a function's variation is due to each of its arguments."""

from collections.abc import Callable

import numpy as np

from kdrstat._numerics.arrays import Floats

_NODES, _ROWS = 14, 100


def gauss_quadrature(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A few nodes with probabilities that have the values' moments (Golub and Welsch 1969)."""
    scaled = 2 * (values - values.min()) / (np.ptp(values) + 1e-300) - 1
    polynomials = np.polynomial.chebyshev.chebvander(scaled, _NODES - 1)
    basis = np.linalg.qr(polynomials * np.sqrt(weights)[:, None])[0]
    nodes, vectors = np.linalg.eigh(basis.T * values @ basis)
    return nodes, vectors[0] ** 2


def typical_rows(weights: Floats) -> np.ndarray:
    """A systematic sample, in which a row's chance is proportional to its weight."""
    return np.searchsorted(np.cumsum(weights), (np.arange(_ROWS) + 0.5) / _ROWS * weights.sum())


def variance_shares(
    function: Callable[[Floats], Floats], scores: Floats, weights: Floats
) -> Floats:
    """Sobol's total indices of the scores (n, d), scaled to a sum of 1.

    An index is the mean over the rows of the function's variance along that score, with the others
    held. The function takes scores for the `typical_rows`, as (nodes, rows, d), and gives values
    (nodes, rows, k), whose variances are summed.
    """
    held, variances = scores[typical_rows(weights)], []
    for k, own in enumerate(scores.T):
        nodes, chances = gauss_quadrature(own, weights)
        moved = np.tile(held, (len(nodes), 1, 1))
        moved[:, :, k] = nodes[:, None]
        values = function(moved).reshape(len(nodes), -1)
        variances.append((chances @ (values - chances @ values) ** 2).sum() + 1e-300)
    return np.array(variances) / np.sum(variances)
