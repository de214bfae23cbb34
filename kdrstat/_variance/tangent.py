"""The ways in which a forecast's means can be wrong, as columns of a linear regression.

On the scale of its link, a mean can miss an intercept, a linear function of the covariates and
the predictors, a kernel function of the scores, and a tilt of each direction.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kdrstat._data.observations import Observations, Predictors
from kdrstat._data.terms import Standardization
from kdrstat._families.outcomes import Outcomes
from kdrstat._numerics.arrays import Floats, row_products
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.ridge import inverse_root, landmark_gram

_SECANT = 0.05  # in standard deviations of the scores
_KERNEL_RESIDUAL, _MOST_LANDMARKS = 1e-3, 150


class Local(NamedTuple):
    """At n rows, for k outcomes."""

    means: Floats  # (n, k)
    eta: Floats  # (n, k): their links, without any offset
    slopes: Floats  # (n, k): of the means in their links
    linear: Floats  # (n, q): 1, the covariates and the predictors
    kernel: Floats  # (n, m): the kernel functions
    root: Floats  # (m, m): as in the tangent
    steepness: Floats  # (n, k, d): of the links in the scores
    tilting: Floats  # (n, t): the predictors that have loadings

    def columns(self, outcome: int) -> Floats:
        tilts = row_products(self.steepness[:, outcome], self.tilting)
        return np.hstack([self.linear, self.kernel @ self.root.T, tilts])

    def gradients(self, shares: Floats) -> Floats:
        """Of `shares.T @ means` in the columns' coefficients; (g, k, columns)."""
        weights = shares[:, :, None] * self.slopes[:, None]
        tilts = np.tensordot(weights[..., None] * self.steepness[:, None], self.tilting, (0, 0))
        linear, kernel = (
            np.tensordot(weights, each, (0, 0)) for each in (self.linear, self.kernel)
        )
        parts = linear, kernel @ self.root.T, tilts.reshape(*linear.shape[:2], -1)
        return np.concatenate(parts, axis=2)


@dataclass(frozen=True)
class Tangent:
    outcomes: Outcomes
    standardization: Standardization
    kept: np.ndarray  # the predictors that have loadings
    inflation: Floats  # of their variances by each other; 0 for the rest
    steps: Floats  # (d, p): each moves one score, and no other
    centres: Floats  # of the kernel functions
    root: Floats  # makes their coefficients independent under the kernel's prior

    @classmethod
    def of(cls, outcomes: Outcomes, data: Observations, is_straight: bool) -> "Tangent":
        link, standardization = outcomes.link, data.terms.standardization(data.x, data.weights)
        scaled = link.scaled_points(data.predictors)
        centres = scaled[:0]
        if len(link.surface.centres) and scaled.any() and not is_straight:
            centres = scaled[choose_landmarks(scaled, _KERNEL_RESIDUAL, _MOST_LANDMARKS)]
        units = np.where(np.isfinite(standardization.scales), standardization.scales, 0)
        steps = np.linalg.pinv(link.matrix * units[:, None]) * units
        steps = steps[:0] if is_straight else _SECANT * steps
        kept, root = np.abs(link.matrix).sum(axis=1) > 0, inverse_root(landmark_gram(centres))
        inflation = data.terms.inflation(standardization(data.x), data.weights, kept)
        return cls(outcomes, standardization, kept, inflation, steps, centres, root)

    @property
    def d(self) -> int:
        return self.outcomes.link.matrix.shape[1]

    def linked(self, means: Floats) -> Floats:
        pairs = zip(self.outcomes.scales, means.T, strict=True)
        return np.column_stack([scale.linked(own) for scale, own in pairs])

    def at(self, new: Predictors) -> Local:
        outcomes, link = self.outcomes, self.outcomes.link
        means, x = outcomes.means(new), self.standardization(new.x)
        eta, steepness = self.linked(means), np.empty((*means.shape, len(self.steps)))
        for j, step in enumerate(self.steps):
            moved = outcomes.means(new._replace(x=new.x + step))
            steepness[:, :, j] = (self.linked(moved) - eta) / _SECANT
        slopes = [scale.slope(own) for scale, own in zip(outcomes.scales, means.T, strict=True)]
        kernel = gaussian_gram(link.scaled_points(new), self.centres)
        linear = np.column_stack([np.ones(len(x)), new.covariates(link.group_points), x])
        eta = eta - np.log(np.reshape(new.exposure, (-1, 1)))
        shared = linear, kernel, self.root
        return Local(means, eta, np.column_stack(slopes), *shared, steepness, x[:, self.kept])
