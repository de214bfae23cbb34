"""The group lasso along its path, on all the rows and without each fold at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.least_squares.stepwise import ROWS_PER_COLUMN, GroupedRegression

_PATH_RATIO, _PATH_LENGTH, _PATIENCE = 0.8, 25, 2
_MOST_STEPS, _TOLERANCE = 300, 0.02


class LassoFit(NamedTuple):
    """The B that minimises the mean of |y - B'x|^2 / 2 plus the penalty times the groups' norms."""

    coefficients: Floats  # (p, k)
    penalty: float
    losses: Floats  # each row's weighted squared error when it is held out
    converged: bool


def held_out_losses(regression: GroupedRegression, predictions: Floats) -> Floats:
    """Each row's w |y - c * prediction|^2, with the best factor c >= 0 for each column of y.

    The predictions are rescaled because only the span of the coefficients is wanted.
    """
    weights, y = regression.weights[:, None], regression.y
    scales = (weights * y * predictions).sum(axis=0) / (
        (weights * predictions**2).sum(axis=0) + 1e-300
    )
    return (weights * (y - scales.clip(0) * predictions) ** 2).sum(axis=1)


def _group_norms(members: scipy.sparse.csr_array, values: Floats) -> Floats:
    """For values (p, fits, k): the root mean square of each column's group, in each fit."""
    return np.sqrt(members @ (values**2).sum(axis=2))


def _membership(groups: Ints) -> scipy.sparse.csr_array:
    """The matrix that replaces each column's value by its group's mean."""
    p = len(groups)
    indicators = scipy.sparse.csr_array((np.ones(p), (np.arange(p), groups)))
    return (indicators / np.bincount(groups).clip(1)).tocsr() @ indicators.T


def _gradient(x: Floats, y: Floats, shares: Floats, fitted: Floats) -> Floats:
    residuals = (fitted.reshape(*shares.shape, -1) - y[:, None]) * shares[:, :, None]
    return (x.T @ residuals.reshape(len(x), -1)).reshape(x.shape[1], shares.shape[1], -1)


def _accelerated_descent(
    x: Floats, y: Floats, shares: Floats, groups: Ints, start: Floats, lasso: float
) -> tuple[Floats, bool]:
    """Proximal gradient steps with momentum (Beck and Teboulle 2009), restarted as needed."""
    members, scaled = _membership(groups), x * np.sqrt(shares.max(axis=1))[:, None]
    gram = scaled @ scaled.T if len(x) < x.shape[1] else scaled.T @ scaled
    step = 1 / np.linalg.eigvalsh(gram)[-1]
    point, extrapolated, momentum = start, start, 0
    for _ in range(_MOST_STEPS):
        gradient_step = extrapolated - step * _gradient(
            x, y, shares, x @ extrapolated.reshape(len(extrapolated), -1)
        )
        shrinkage = (1 - step * lasso / (_group_norms(members, gradient_step) + 1e-300)).clip(0)
        new = gradient_step * shrinkage[:, :, None]
        if np.abs(new - extrapolated).max() < _TOLERANCE * step * lasso:
            return new, True
        momentum = 0 if np.vdot(extrapolated - new, new - point) > 0 else momentum + 1
        point, extrapolated = new, new + momentum / (momentum + 3) * (new - point)
    return point, False


def _path(regression: GroupedRegression, folds: Ints) -> Iterator[LassoFit]:
    x, y, groups = regression.x, regression.y, regression.groups
    # The last fit holds no rows out.
    shares = regression.weights[:, None] * (folds[:, None] != np.arange(folds.max() + 2))
    shares /= shares.sum(axis=0)
    members = _membership(groups)
    coefficients = np.zeros((x.shape[1], shares.shape[1], y.shape[1]))
    fitted = np.zeros((len(x), *coefficients.shape[1:]))
    gradient_norms = _group_norms(members, _gradient(x, y, shares, fitted))
    for lasso in gradient_norms[:, -1].max() * _PATH_RATIO ** np.arange(1, _PATH_LENGTH + 1):
        working = coefficients.any(axis=(1, 2))
        joining = np.ones(1)
        while joining.any():
            joining = (gradient_norms.max(axis=1) > lasso) & ~working
            working |= joining
            part = x[:, working]
            found, converged = _accelerated_descent(
                part, y, shares, groups[working], coefficients[working], lasso
            )
            coefficients[working], fitted = found, np.tensordot(part, found, 1)
            gradient_norms = _group_norms(members, _gradient(x, y, shares, fitted))
            joining = (gradient_norms.max(axis=1) > 1.02 * lasso) & ~working
        losses = held_out_losses(regression, fitted[np.arange(len(x)), folds])
        yield LassoFit(coefficients[:, -1].copy(), float(lasso), losses, converged)


def cross_validated_lasso(regression: GroupedRegression, folds: Ints) -> LassoFit:
    """The fit on the path that has the least held-out loss."""
    fits: list[LassoFit] = []
    for fit in _path(regression, folds):
        if fits and ROWS_PER_COLUMN * fit.coefficients.any(axis=1).sum() > len(folds):
            break
        fits.append(fit)
        if np.argmin([each.losses.sum() for each in fits]) < len(fits) - _PATIENCE:
            break
    return min(fits, key=lambda fit: fit.losses.sum())
