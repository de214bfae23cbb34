"""The one covariance at any number of new rows, from a few matrices and without the fitted rows."""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._variance.covariance import Blend, Covariance
from kdrstat._variance.jacobian import Jacobian, Points
from kdrstat._variance.regression import JacobianRegression

# The effective degrees of freedom come from the units of most leverage, and as many of the others.
_LISTED_UNITS = 150


def _root(terms: Floats) -> Floats:
    """R (k, k) with the same products R'R as the terms (..., k)."""
    return np.asarray(np.linalg.qr(terms.reshape(-1, terms.shape[-1]), mode="r"))


class Band(NamedTuple):
    """The estimate at a row with columns c has the weights U y, where y = R c."""

    jacobian: Jacobian
    root: Floats  # R of the regression
    sandwich: Floats  # this and the next three are roots of covariances of U'z
    model: Floats
    between: Floats  # the part of the model's that rests on differences between units
    units: Floats  # a row for each listed unit's part of that
    multiples: Floats  # what the square of each listed unit's share counts for
    reached: Floats  # U'J, so that the bias is (y'U'J - c) theta
    doubts: Floats
    blend: Blend

    @classmethod
    def of(cls, regression: JacobianRegression, is_classical: bool) -> "Band":
        covariance = Covariance(regression.design, [regression.residuals()], False, is_classical)
        hat, units = regression.ridge.hat_root, covariance.units
        noise, intercepts, means = (
            each[0, :, 0] for each in covariance.model_terms(hat[None, :, None])
        )
        by_unit, multiples = noise, 1 / regression.design.copies + covariance.model.kurtosis / 2
        if covariance.model.has_clusters:
            # A cluster's two terms are parallel, so one that is as long stands for both.
            lengths = np.linalg.norm([means, intercepts], axis=(0, 2))
            by_unit, multiples = means + intercepts, 1 / units.repeats
            by_unit *= (lengths / (np.linalg.norm(by_unit, axis=1) + 1e-300))[:, None]
        order = np.argsort(-((by_unit**2).sum(axis=1) ** 2) * multiples)
        step = 1 + len(order) // _LISTED_UNITS
        listed = np.append(order[:_LISTED_UNITS], order[_LISTED_UNITS::step])
        multiples = multiples[listed] * np.where(np.arange(len(listed)) < _LISTED_UNITS, 1, step)
        return cls(
            regression.jacobian,
            regression.ridge.root,
            _root(covariance.sandwich_terms(hat[None, :, None])),
            _root(np.vstack([noise, intercepts])),
            _root(by_unit),
            by_unit[listed],
            multiples,
            hat.T @ regression.columns,
            regression.doubts,
            covariance.blend,
        )

    def __call__(self, points: Points) -> tuple[Floats, Floats]:
        """The standard errors of the link at these rows, and their degrees of freedom."""
        columns = self.jacobian.at(points).matrix
        y = columns @ self.root.T
        roots = self.sandwich, self.model, self.between
        sandwich, model, between = (((y @ each.T) ** 2).sum(axis=1) + 1e-150 for each in roots)
        shares = (y @ self.units.T) ** 2 / between[:, None]
        effective = 1 / (shares**2 @ self.multiples + 1e-300)
        weight, freedom, _ = self.blend(effective, between / model)
        bias = (((y @ self.reached - columns) * self.doubts) ** 2).sum(axis=1)
        return np.sqrt(weight * sandwich + (1 - weight) * model + bias), freedom
