"""Dependence measures from factors F of the Gram matrices K = FF'."""

import numpy as np

from kdrstat._numerics.arrays import Floats


def centre(factor: Floats) -> Floats:
    """The factor of the centred Gram matrix HKH."""
    return factor - factor.mean(axis=0)


def biased(x: Floats, y: Floats) -> float:
    """The biased HSIC, Tr[G_X G_Y] / n^2, from factors (n, r). G is a centred Gram matrix."""
    return float(np.sum((x.T @ centre(y)) ** 2)) / len(x) ** 2


def smoother_factor(factor: Floats, regularization: float) -> Floats:
    """S with SS' = G (G + n eps I)^-1."""
    factor = centre(factor)
    values, vectors = np.linalg.eigh(factor.T @ factor)
    return factor @ (vectors / np.sqrt(values.clip(0) + len(factor) * regularization))


def conditional_trace(y: Floats, given: Floats, regularization: float) -> float:
    """eps Tr[G_Y (G_X + n eps I)^-1]."""
    y = centre(y)
    return float(np.sum(y**2) - np.sum((smoother_factor(given, regularization).T @ y) ** 2)) / len(
        y
    )
