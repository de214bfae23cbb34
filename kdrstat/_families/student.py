"""Least squares, and Student's loss, which is like it but robust to outliers."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean
from kdrstat._smoothing.likelihood import Likelihood, Rows, Working

FREEDOM = 5.0


def student_loss(squares: Floats) -> Floats:
    """Minus Student's log density, up to a constant, at squared standardised errors."""
    return (FREEDOM + 1) / 2 * np.log1p(squares / FREEDOM)


def student_weights(squares: Floats) -> Floats:
    return (FREEDOM + 1) / (FREEDOM + squares)


def student_variance(squares: Floats, weights: Floats) -> Floats:
    """The squared scale of each column. It starts at the geometric mean, which is robust."""
    least = 1e-18 * squares.max(axis=0) + 1e-200
    variance = np.exp(mean(np.log(squares + 1e6 * least), weights))
    for _ in range(4):
        variance = mean(student_weights(squares / variance) * squares, weights) + least
    return variance


class WeightedSquares(Likelihood):
    """y has the targets, and then the precision of each."""

    has_dispersion = True

    @property
    def is_quadratic(self) -> bool:
        return True

    def start(self, y: Floats) -> Floats:
        return np.zeros((len(y), y.shape[1] // 2))

    def loss(self, y: Floats, eta: Floats) -> Floats:
        targets, precisions = np.hsplit(y, 2)
        return (precisions * (targets - eta) ** 2).sum(axis=1) / 2

    def working(self, y: Floats, eta: Floats) -> Working:
        targets, precisions = np.hsplit(y, 2)
        return Working(precisions * (targets - eta), precisions)


@dataclass(frozen=True)
class Squares(Likelihood):
    """Half the squared distance from eta to the targets, or Student's loss of that distance."""

    # The squared scale of Student's law. An infinite one gives least squares, and is not refitted.
    variance: float = field(default=np.inf, kw_only=True)
    has_dispersion = True

    @property
    def is_quadratic(self) -> bool:
        return self.variance == np.inf

    def targets(self, y: Floats) -> Floats:
        return y

    def _squares(self, y: Floats, eta: Floats) -> Floats:
        residuals = self.targets(y) - eta
        return np.einsum("nr,nr->n", residuals, residuals)

    def start(self, y: Floats) -> Floats:
        targets = self.targets(y)
        # Least squares ends at the same fit from any start.
        return 0 * targets + (0 if self.is_quadratic else np.median(targets, axis=0))

    def loss(self, y: Floats, eta: Floats) -> Floats:
        squares = self._squares(y, eta)
        if self.is_quadratic:
            return squares / 2
        return self.variance * student_loss(squares / self.variance) * FREEDOM / (FREEDOM + 1)

    def working(self, y: Floats, eta: Floats) -> Working:
        if self.is_quadratic:
            return Working(self.targets(y) - eta, np.ones((len(y), 1)))
        weights = 1 / (1 + self._squares(y, eta)[:, None] / (FREEDOM * self.variance))
        return Working(weights * (self.targets(y) - eta), weights)

    def information(self, y: Floats, eta: Floats, slopes: Floats) -> Floats:
        return slopes.mT @ slopes * self.working(y, eta).weights.mean()

    def refitted(self, rows: Rows, eta: Floats) -> Self:
        if self.is_quadratic:
            return self
        variance = student_variance(self._squares(rows.y, eta), rows.weights)
        return replace(self, variance=float(variance))
