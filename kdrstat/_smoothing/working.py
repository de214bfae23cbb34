"""A kernel regression as least squares in the loadings, for terms in the fit or outside it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._numerics.moments import centred, standard_deviations
from kdrstat._numerics.ridge import Ridge, inverse_root
from kdrstat._numerics.stepwise import GroupedRegression
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.linearization import along_slopes
from kdrstat._smoothing.predictability import broad_targets
from kdrstat._smoothing.predictor import tuned_kernel
from kdrstat._smoothing.regression import Covariates, Regression

_PROBED_FEATURES, _MOST_PARTNERS = 3, 10
# Soft bounds on a row's weight, beside a mean of 1, lest a few steep rows decide everything.
_LEAST_STEEPNESS, _MOST_STEEPNESS = 0.02, 4.0
_STRAIGHT_SHARE = 0.5


def _bounded(columns: Floats, weights: Floats) -> Floats:
    """Centred columns of variance 1, whose far values cannot decide a correlation."""
    values = np.tanh(columns / (2 * standard_deviations(columns, weights) + 1e-100))
    return centred(values, weights) / (standard_deviations(values, weights) + 1e-100)


class _Link(NamedTuple):
    slopes: Floats  # (n, r, d)
    residuals: Floats  # (n, r)


def _mean_outer(slopes: Floats, weights: Floats) -> Floats:
    outer = np.tensordot(weights, slopes.mT @ slopes, 1) / weights.sum()
    return outer + (1e-8 * outer.trace() + 1e-100) * np.eye(len(outer))


def _curved_link(ridge: Ridge, d: int) -> _Link:
    return _Link(ridge.slopes()[:, :, :d], ridge.residualize(ridge.targets))


def _straight_link(ridge: Ridge, curved: _Link) -> _Link:
    """The linear regression, if it is nearly as steep along every axis; else the curved one.

    Its working response is the targets themselves, and carries no trace of the present scores.
    """
    weights, d = ridge.weights, curved.slopes.shape[2]
    points, roots = centred(ridge.z, weights), np.sqrt(weights)[:, None]
    trend = np.linalg.lstsq(points * roots, ridge.targets * roots)[0]
    slopes = np.broadcast_to(trend[:d].T, curved.slopes.shape)
    outers = (_mean_outer(each, weights) for each in (slopes, curved.slopes))
    if scipy.linalg.eigvalsh(*outers)[0] < _STRAIGHT_SHARE:
        return curved
    return _Link(slopes, ridge.targets - points @ trend)


@dataclass(frozen=True)
class Candidates:
    """Every term's standardised columns, and the broad features of the response."""

    data: Observations

    @cached_property
    def x(self) -> Floats:
        data = self.data
        return data.terms.standardization(data.x, data.weights)(data.x)

    @cached_property
    def features(self) -> Floats:
        return broad_targets(self.data)

    @cached_property
    def _sizes(self) -> Floats:
        return _bounded(np.abs(self.x), self.data.weights)

    @cached_property
    def null(self) -> Ridge | None:
        """The regression of the features on any covariates."""
        data = self.data
        regression = Regression(data.x[:, :0], self.features, data.design, Covariates.of(data))
        if not regression.covariates.values.size:
            return None
        return regression.ridge(tuned_kernel(regression))

    @cached_property
    def _unexplained(self) -> Floats:
        return self.null.residualize(self.features) if self.null else self.features

    def _regression(self, y: Floats, residuals: Floats, weights: Floats) -> GroupedRegression:
        design, groups = self.data.design, self.data.terms.of_column
        regression = GroupedRegression(
            centred(self.x, weights), centred(y, weights), weights, groups, copies=design.replicates
        )
        if design.is_exchangeable:
            return regression
        pulls = (residuals * (weights / design.weights)[:, None]).T
        functions = (centred(regression.x * each[:, None], design.weights) for each in pulls)
        effects = np.mean([design.design_effects(each) for each in functions], axis=0)
        effects = np.bincount(groups, effects) / regression.sizes.clip(1)
        return replace(regression, design_effects=effects.clip(1), most_freedom=design.n_units - 1)

    def linear_regression(self, d: int) -> GroupedRegression:
        """With no fit to start from, the link is the identity."""
        leading = self._unexplained[:, : d if self.data.response.n_classes else 1]
        return self._regression(leading, leading, self.data.weights)

    def working_regression(
        self, ridge: Ridge, d: int, straightened: bool = False
    ) -> tuple[GroupedRegression, Floats]:
        """The Gauss-Newton step of a regression on d scores, with one weight for each row.

        The scores are turned so that the mean outer product of the slopes is the identity. The
        second result turns the working response back into scores.
        """
        link, weights = _curved_link(ridge, d), ridge.weights
        slopes, residuals = _straight_link(ridge, link) if straightened else link
        outer = _mean_outer(slopes, weights)
        root = inverse_root(outer)
        slopes = slopes @ root.T
        steepness = (slopes**2).sum(axis=(1, 2)) / d + _LEAST_STEEPNESS
        moves = along_slopes(slopes, residuals) / steepness[:, None]
        y = np.linalg.solve(root.T, ridge.z[:, :d].T).T + moves
        return self._regression(y, moves, weights / (1 / steepness + 1 / _MOST_STEEPNESS)), root

    def promise(self, ridge: Ridge | None, kept: Ints) -> Floats:
        """For each term, the log of a Bayes factor that it opens a new direction.

        It may shift the residuals or their size, alone or times a score or a kept column, or
        shift them by its own size.
        """
        weights, residuals = self.data.weights, self._unexplained[:, :_PROBED_FEATURES]
        partners = self.x[:, self.data.terms.columns_of(kept)[:_MOST_PARTNERS]]
        if ridge is not None:
            residuals = ridge.held_out_residuals(self.features[:, :_PROBED_FEATURES])
            sizes = ridge.residualize(np.abs(residuals[:, :1]))
            residuals, partners = np.hstack([residuals, sizes]), np.hstack([ridge.z, partners])
        residuals = _bounded(residuals, weights)
        crossed = _bounded(row_products(residuals, _bounded(partners, weights)), weights)
        scale = weights[:, None] / np.linalg.norm(weights)
        statistics = np.vstack(
            [
                (np.hstack([residuals, crossed]) * scale).T @ self.x,
                (residuals * scale).T @ self._sizes,
            ]
        )
        groups, count = self.data.terms.of_column, len(self.data.terms.columns)
        squares = np.array([np.bincount(groups, row**2 - 1, count) for row in statistics])
        counts = self.data.terms.sizes
        evidence = scipy.special.logsumexp(squares / (2 * np.sqrt(counts.clip(1))), axis=0)
        return np.where(counts > 0, evidence, -np.inf)
