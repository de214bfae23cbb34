"""Dependence measures from factors F of the Gram matrices K = FF'."""

import numpy as np

from kdrstat._numerics.arrays import Floats


def centre(factor: Floats) -> Floats:
    """The factor of the centred Gram matrix HKH."""
    return factor - factor.mean(axis=0)


def biased(x: Floats, y: Floats) -> float:
    """Tr[G_X G_Y] / n^2."""
    return float(np.sum((x.T @ centre(y)) ** 2)) / len(x) ** 2


def unbiased(x: Floats, y: Floats) -> float:
    """The U-statistic of Song et al. (2012), on Gram matrices without their diagonals."""
    n, x, y = len(x), centre(x), centre(y)
    own_x, own_y = (x**2).sum(axis=1), (y**2).sum(axis=1)
    # Centred, each row of a Gram matrix sums to 0, and so to minus its diagonal without it.
    trace = np.sum((x.T @ y) ** 2) - own_x @ own_y
    total = trace + own_x.sum() * own_y.sum() / ((n - 1) * (n - 2)) - 2 * own_x @ own_y / (n - 2)
    return float(total) / (n * (n - 3))


def scaled(x: Floats, y: Floats) -> float:
    """HSIC over its largest possible value, so in [0, 1]."""
    return min(1.0, biased(x, y) / (np.sqrt(biased(x, x) * biased(y, y)) + 1e-300))


def smoother_factor(factor: Floats, regularization: float) -> Floats:
    """S with SS' = G (G + n eps I)^-1."""
    factor = centre(factor)
    values, vectors = np.linalg.eigh(factor.T @ factor)
    return factor @ (vectors / np.sqrt(values.clip(0) + len(factor) * regularization))


def normalized(x: Floats, y: Floats, regularization: float, given: Floats | None = None) -> float:
    """Tr[R_Y R_X], or with `given` Tr[R_Y (I - R_Z) R_X (I - R_Z)]."""
    on_x, on_y = smoother_factor(x, regularization), smoother_factor(y, regularization)
    cross = on_x.T @ on_y
    if given is not None:
        on_z = smoother_factor(given, regularization)
        cross -= (on_x.T @ on_z) @ (on_z.T @ on_y)
    return float(np.sum(cross**2))


def conditional_trace(y: Floats, given: Floats, regularization: float) -> float:
    """eps Tr[G_Y (G_X + n eps I)^-1]."""
    y = centre(y)
    return float(np.sum(y**2) - np.sum((smoother_factor(given, regularization).T @ y) ** 2)) / len(
        y
    )
