"""Directions of z along which a target bends, found by projection pursuit."""

import numpy as np

from kdrstat._independence.adjustment.families import Term, surpluses
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.bases import cosines
from kdrstat._numerics.span import Span
from kdrstat._numerics.whitening import whitening

_DEGREE, _MOST_STEPS, _SMALL_TURN = 9, 10, 1e-3


def _solve(columns: Floats, target: Floats) -> Floats:
    gram = columns.T @ columns
    ridge = (1e-9 * gram.trace() + 1e-100) * np.eye(len(gram))
    return np.linalg.solve(gram + ridge, columns.T @ target)


def _slope(t: Floats, coefficients: Floats, step: float = 1e-4) -> Floats:
    rise = cosines(t + step, _DEGREE) - cosines(t - step, _DEGREE)
    return (rise @ coefficients)[:, None] / (2 * step)


class Pursuit:
    """Among the combinations of z that `mixing` (p, k) allows."""

    def __init__(self, z: Floats, weights: Floats, mixing: Floats) -> None:
        sphering = whitening(z @ mixing, weights)
        self.matrix, self.white = mixing @ sphering.matrix, sphering(z @ mixing)
        self.shares = weights / weights.sum()

    def _moments(self, target: Floats) -> tuple[Floats, Floats]:
        """The least-squares slope, and the mean Hessian as principal Hessian directions has it."""
        slope = (self.shares * target) @ self.white
        residual = target - self.shares @ target - self.white @ slope
        return slope, self.white.T @ (self.white * (self.shares * residual)[:, None])

    def leading_axes(self, target: Floats, count: int) -> Floats:
        """Those with the largest mean squared gradient of the target's quadratic fit."""
        slope, hessian = self._moments(target)
        axes = np.linalg.eigh(np.outer(slope, slope) + hessian @ hessian)[1]
        return self.matrix @ axes[:, -count:]

    def index(self, span: Span, target: Floats, residual: Floats) -> tuple[Floats, Term] | None:
        """An axis whose curve explains part of the residual, and the changes that tilting the
        axis would make to that curve. With those as terms its error has no first-order effect."""
        slope, hessian = self._moments(target)
        values, vectors = np.linalg.eigh(hessian)
        starts = [slope / (np.linalg.norm(slope) + 1e-100), vectors[:, np.abs(values).argmax()]]

        def fitted(axis: Floats) -> tuple[float, Floats, Floats, Floats]:
            curve = span.remainder(cosines(self.white @ axis, _DEGREE))
            coefficients = _solve(curve, residual)
            return float(residual @ curve @ coefficients), axis, curve, coefficients

        gain, axis, curve, coefficients = max(map(fitted, starts), key=lambda fit: fit[0])
        if surpluses(np.array([gain]), _DEGREE, len(starts), span.residual_df) < 0:
            return None
        for _ in range(_MOST_STEPS):
            across = self.white - np.outer(self.white @ axis, axis)
            tilts = span.remainder(_slope(self.white @ axis, coefficients) * across)
            turn = _solve(np.hstack([curve, tilts]), residual)[_DEGREE + 1 :]
            trial = fitted((axis + turn) / np.linalg.norm(axis + turn))
            if trial[0] <= gain:
                break
            gain, axis, curve, coefficients = trial
            if np.linalg.norm(turn) < _SMALL_TURN:
                break
        found, matrix = self.matrix @ axis, self.matrix
        return found, lambda z: _slope(z @ found, coefficients) * (z @ matrix)
