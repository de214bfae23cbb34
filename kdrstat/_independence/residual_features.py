"""The functions of x, and of y, whose residuals the conditional test multiplies."""

from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._data.responses import Classes, Response
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.least_squares.span import NEGLIGIBLE, Span
from kdrstat._numerics.moments import centred, mid_ranks, standard_deviations
from kdrstat._numerics.whitening import column_scales, principal_axes

# Calibrated on benchmarks/size_and_power.py: the residual, in standard deviations, beyond which
# its influence levels off; the weights of the other shape features beside the residual's size;
_RESIDUAL_BOUND, _SLOPE_WEIGHT, _WAVE_WEIGHT = 2.5, 1.5, 0.8
# and the share of equal values from which a column counts as tied.
_MOST_TIED = 0.15
# This bounds the work.
MOST_FEATURES = 16


def standardized(columns: Floats, weights: Floats) -> Floats:
    return centred(columns, weights) / column_scales(columns, weights)


def leading_components(columns: Floats, weights: Floats, count: int = MOST_FEATURES) -> Floats:
    if columns.shape[1] <= count:
        return columns
    return columns @ principal_axes(columns, weights, np.ones(columns.shape[1]))[1][:, -count:]


class ResidualFeatures(NamedTuple):
    location: Floats
    spread: Floats
    shape: Floats  # the spread, and finer features

    def residualized(self, span: Span) -> "ResidualFeatures":
        """The residuals on the span. Spread and shape are also regressed on the location.

        That makes their tests nearly independent of the location's.
        """
        location, *others = map(span.remainder, self)
        location = location[:, (location**2).mean(axis=0) > NEGLIGIBLE]
        others = [each - location @ np.linalg.lstsq(location, each, 1e-6)[0] for each in others]
        kept = (each[:, (each**2).mean(axis=0) > 1e-4] / span.roots for each in others)
        return ResidualFeatures(location / span.roots, *kept)


class ResidualSide:
    """One side of the test, x or y: its numbers, and `labels` for its classes or its kernel."""

    def __init__(self, response: Response, weights: Floats) -> None:
        values = standardized(response.numbers, weights)
        scores, self.is_tied = values.copy(), np.zeros(values.shape[1], dtype=bool)
        for j, column in enumerate(values.T):
            scores[:, j] = scipy.special.ndtri(mid_ranks(column, weights))
            commonest = np.unique(column, return_counts=True)[1].max()
            self.is_tied[j] = commonest > _MOST_TIED * len(column)
        self.weights, self.scores = weights, standardized(scores, weights)
        self.numbers, self.labels = np.where(self.is_tied, self.scores, values), values[:, :0]
        if response.n_classes or not values.size:
            rest = Classes.of(response.codes) if values.size else response
            labels = rest.broad_features(weights).targets(rest, weights)[:, :MOST_FEATURES]
            self.labels = labels / (standard_deviations(labels, weights).max() + 1e-100)

    @property
    def targets(self) -> Floats:
        return leading_components(np.hstack([self.numbers, self.labels]), self.weights)

    def unexplained(self, span: Span) -> float:
        """The share of the variance that the regression leaves."""
        total = span.weights @ self.targets**2
        return float((span.remainder(self.targets) ** 2).sum() / (total.sum() + 1e-100))

    def prediction(self, span: Span) -> Floats:
        """The fitted values of the first principal component."""
        target = leading_components(self.targets, self.weights, 1)
        return (target - span.residualize(target))[:, 0]

    def choose_scale(self, span: Span) -> None:
        """Replace a column by its normal scores if their residuals have a smaller fourth moment."""
        plain, ranked = (span.residualize(each) ** 4 for each in (self.numbers, self.scores))
        is_smaller = self.weights @ ranked < (1 - 1e-6) * self.weights @ plain
        self.numbers = np.where(is_smaller, self.scores, self.numbers)

    def features(self, span: Span) -> ResidualFeatures:
        """Functions of the residual, so that z has little effect on them.

        With many ties the residual would reveal the fitted values, so the value itself is used.
        """
        weights, free = self.weights, ~self.is_tied
        # Leverage shrinks both sides' residuals alike, which their sizes would show.
        residuals = span.residualize(self.numbers)
        residuals /= np.sqrt(np.maximum(1 - span.leverages, 0.01))[:, None]
        fitted = centred(self.numbers - residuals, weights)
        spreads = standard_deviations(residuals, weights)
        residuals /= np.where(spreads**2 > NEGLIGIBLE, spreads, np.inf)
        bounded = _RESIDUAL_BOUND * np.tanh(
            np.where(free, residuals, self.numbers) / _RESIDUAL_BOUND
        )
        size = standardized(bounded**2, weights)
        # The square of a side is that of its residual, plus twice this product.
        scale = np.hypot(standard_deviations(fitted, weights), spreads / 2 + 1e-100)
        slope = _SLOPE_WEIGHT * (bounded * np.tanh(fitted / scale))[:, free]
        angles = np.pi * scipy.special.ndtr(residuals[:, free])
        waves = (_WAVE_WEIGHT * np.cos(k * angles) for k in (3, 4))
        location = np.hstack([np.where(free, bounded, self.numbers), self.labels])
        blocks = location, size, np.hstack([size, slope, *waves])
        return ResidualFeatures(*(leading_components(block, weights) for block in blocks))
