"""The columns of the one regression: the derivatives of a fit's link in all that it estimated.

    eta = a + covariates'b + h(covariates) + x'c + g(scores, covariates) + sum_k g_k x'delta_k

g is a Gaussian kernel expansion, and g_k its slope in score k, so delta_k is a change in the
loadings of that score. h is a sum of cosines of the covariates' ranks, and of any predictors that
bend on their own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._data.curve_basis import Curve, rank_cosines
from kdrstat._data.observations import Observations, Predictors
from kdrstat._data.terms import Standardization
from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.ridge import expansion_slopes, inverse_root, landmark_gram
from kdrstat._numerics.whitening import Affine
from kdrstat._smoothing.kernel_regression import LinkPrior

_KERNEL_RESIDUAL, _MOST_LANDMARKS = 1e-5, 100
N_BENDS = 3


def bends_of(x: Floats) -> Floats:
    """Cosines (n, m, 3) of standardised columns. A logistic curve stands in for their ranks, so
    that no slope is steep."""
    return rank_cosines(scipy.special.expit(x).ravel(), N_BENDS).reshape(*x.shape, N_BENDS)


class Points(NamedTuple):
    """Some rows in the regression's coordinates."""

    x: Floats  # standardised
    scores: Floats
    covariates: Floats  # the groups', then those right of the bar
    cosines: Floats  # the columns of h

    def take(self, rows: Ints | slice) -> "Points":
        return Points(*(each[rows] for each in self))


@dataclass(frozen=True)
class Coordinates:
    """The map from predictors to `Points`."""

    standardization: Standardization
    scoring: Affine
    group_points: Floats
    curves: dict[int, Curve]  # of the covariates that are one number each
    bent: tuple[int, ...]  # the columns of x that have a curve of their own

    @classmethod
    def of(
        cls, data: Observations, scoring: Affine, group_points: Floats, bent: tuple[int, ...]
    ) -> "Coordinates":
        terms = data.given.terms if data.given else np.empty(0, dtype=np.intp)
        alone = np.flatnonzero(np.bincount(terms)[terms] == 1)
        curves = {int(j): Curve.of(data.given_values[:, j], data.weights) for j in alone}
        standardization = data.terms.standardization(data.x, data.weights)
        return cls(standardization, scoring, group_points, curves, bent)

    def __call__(self, new: Predictors) -> Points:
        cosines = [curve.cosines(new.given[:, j]) for j, curve in self.curves.items()]
        x, covariates = self.standardization(new.x), new.covariates(self.group_points)
        bends = bends_of(x[:, list(self.bent)]).reshape(len(x), N_BENDS * len(self.bent))
        return Points(x, self.scoring(new.x), covariates, np.hstack([*cosines, bends]))


class KernelFeatures(NamedTuple):
    """Functions of the scores and covariates. Under the kernel's prior they have independent
    coefficients of one variance (Nystrom's method)."""

    kernel: LinkPrior
    centres: Floats
    root: Floats

    @classmethod
    def of(cls, kernel: LinkPrior, points: Points) -> "KernelFeatures":
        scaled = kernel.scaled(np.hstack([points.scores, points.covariates]))
        centres = scaled[:0]
        if kernel.curved and scaled.any():
            centres = scaled[choose_landmarks(scaled, _KERNEL_RESIDUAL, _MOST_LANDMARKS)]
        return cls(kernel, centres, inverse_root(landmark_gram(centres)))

    def gram(self, points: Points) -> tuple[Floats, Floats]:
        """The kernel at the centres (n, m), and the points in units of its width."""
        scaled = self.kernel.scaled(np.hstack([points.scores, points.covariates]))
        return gaussian_gram(scaled, self.centres), scaled

    def __call__(self, points: Points) -> Floats:
        return self.gram(points)[0] @ self.root.T

    def slopes(self, gram: Floats, scaled: Floats, coefficients: Floats) -> Floats:
        """In the scores (n, d), of the function with these coefficients."""
        d, weights = len(self.kernel.metric), self.root.T @ coefficients[:, None]
        slopes = expansion_slopes(gram, scaled[:, :d], self.centres[:, :d], weights)
        return slopes[:, 0] @ self.kernel.metric.T


@dataclass(frozen=True)
class Jacobian:
    """The columns in the order of the formula above, about a fit that has delta = 0."""

    line: Ints  # the columns of x that have a slope in c
    loaded: Ints  # those whose loadings can change; none if g is 0
    features: KernelFeatures
    fitted: Floats  # the fit's coefficients, without delta

    def linear(self, points: Points) -> Floats:
        ones = np.ones((len(points.x), 1))
        return np.hstack([ones, points.covariates, points.cosines, points.x[:, self.line]])

    @property
    def kernel_columns(self) -> slice:
        return slice(len(self.fitted) - len(self.features.centres), len(self.fitted))

    @property
    def line_columns(self) -> slice:
        return slice(self.kernel_columns.start - len(self.line), self.kernel_columns.start)

    def at(self, points: Points) -> "JacobianRows":
        linear, (gram, scaled) = self.linear(points), self.features.gram(points)
        own = self.fitted[self.kernel_columns]
        eta = linear @ self.fitted[: linear.shape[1]] + gram @ (self.features.root.T @ own)
        slopes = self.features.slopes(gram, scaled, own)
        return JacobianRows(eta, linear, gram, self.features.root, slopes, points.x[:, self.loaded])


class JacobianRows(NamedTuple):
    """The Jacobian J (n, q) at some rows, in factors that make its sums cheap."""

    eta: Floats  # of the fit
    linear: Floats
    gram: Floats
    root: Floats
    slopes: Floats  # (n, d) of g
    x: Floats  # the loaded columns

    @property
    def matrix(self) -> Floats:
        return np.hstack([self.linear, self.gram @ self.root.T, row_products(self.slopes, self.x)])

    def summed(self, weights: Floats) -> Floats:
        """weights' J, for weights (n, g)."""
        turned = (row_products(weights, self.slopes).T @ self.x).reshape(weights.shape[1], -1)
        return np.hstack([weights.T @ self.linear, weights.T @ self.gram @ self.root.T, turned])
