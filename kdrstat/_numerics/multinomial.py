"""Multinomial logistic regression, with penalties that maximise the Laplace marginal likelihood."""

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints

_FIRST_PRECISION, _INTERCEPT_PRECISION = 0.2, 0.01
_MOST_STEPS = 30
# The posterior is skewed away from 0, so the mode understates the coefficients' mean square.
# Calibrated on benchmarks/tables.py.
_MODE_CORRECTION = 0.5


def softmax(values: Floats) -> Floats:
    odds = np.exp(values - values.max(axis=1, keepdims=True, initial=-np.inf))
    return odds / odds.sum(axis=1, keepdims=True)


def _newton_step(
    features: Floats, weights: Floats, shares: Floats, precisions: Floats, gradient: Floats
) -> tuple[Floats, Floats]:
    """By conjugate gradients, and the effective number of coefficients of each feature.

    Each class's own block of the curvature preconditions the steps and does the counting. Scaled
    by K / (K - 1), it is exact for two classes.
    """
    ratio = shares.shape[1] / (shares.shape[1] - 1)
    variances = ratio * weights[:, None] * shares * (1 - shares)
    blocks = np.array([features.T @ (features * column[:, None]) for column in variances.T])
    inverses = np.linalg.inv(blocks + np.diag(precisions))

    def curvature(vector: Floats) -> Floats:
        change = vector.reshape(gradient.shape)
        moved = features @ change
        moved = shares * (moved - (shares * moved).sum(axis=1, keepdims=True))
        return (features.T @ (weights[:, None] * moved) + precisions[:, None] * change).ravel()

    def preconditioner(vector: Floats) -> Floats:
        return np.einsum("kab,bk->ak", inverses, vector.reshape(gradient.shape)).ravel()

    system, inverse = (
        scipy.sparse.linalg.LinearOperator((gradient.size,) * 2, product, dtype=float)
        for product in (curvature, preconditioner)
    )
    step = scipy.sparse.linalg.cg(system, gradient.ravel(), rtol=1e-3, maxiter=50, M=inverse)[0]
    counts = (1 - precisions * inverses.diagonal(axis1=1, axis2=2)).sum(axis=0) / ratio
    return step.reshape(gradient.shape), counts


def fit_multinomial(features: Floats, kinds: Ints, indicators: Floats, weights: Floats) -> Floats:
    """The coefficients (m, K). The features of one kind share a prior; kind 0 is the intercept."""
    coefficients = np.zeros((features.shape[1], indicators.shape[1]))
    by_kind = np.where(np.arange(kinds.max() + 1), _FIRST_PRECISION, _INTERCEPT_PRECISION)

    def cost(trial: Floats) -> float:
        logs = np.log(softmax(features @ trial) + 1e-300)
        return by_kind[kinds] @ (trial**2).sum(axis=1) / 2 - weights @ (indicators * logs).sum(
            axis=1
        )

    for _ in range(_MOST_STEPS):
        shares, precisions = softmax(features @ coefficients), by_kind[kinds]
        gradient = features.T @ (weights[:, None] * (shares - indicators))
        gradient += precisions[:, None] * coefficients
        step, counts = _newton_step(features, weights, shares, precisions, gradient)
        promised, before = np.vdot(step, gradient), cost(coefficients)
        length = next(
            (t for t in 0.5 ** np.arange(12) if cost(coefficients - t * step) < before), 0
        )
        coefficients = coefficients - length * step
        if promised < 1e-4:
            break
        # MacKay's update, with a weak gamma prior that keeps it finite on separable classes.
        squares = np.bincount(kinds, (coefficients**2).sum(axis=1))
        by_kind[1:] = (_MODE_CORRECTION * (np.bincount(kinds, counts) + 0.1) / (squares + 1))[1:]
    return coefficients
