"""The distribution of a numeric response around its predicted mean.

A residual is a scale, which is a smooth function of the scores, times an error. The errors' law is
that of held-out rows, so it includes the error of the directions, and is taken from the nearby
rows if that predicts better.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced, row_blocks
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.moments import mean
from kdrstat._sample.observations import Observations
from kdrstat._sample.responses import Numeric
from kdrstat._smoothing.predictor import Predictor, fit_predictor, left_out_means

# Times the scale, what is added to a residual's size before its logarithm is taken. The first
# round knows only a constant scale, and so flattens the true one: each further round undoes that.
_OFFSET, _SCALE_ROUNDS = 0.15, 3
_WIDTHS, _JUDGED_LEVELS = (np.inf, 1.0, 0.5, 0.25), np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# However few rows are near, all the others together count for this many.
_POOLED_ROWS, _JUDGED_ROWS = 20.0, 600
# An extreme value that this share of the rows has, such as a count of 0, is a bound.
_BOUND_SHARE = 0.02


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Of sorted values, under each row of weights; (rows, levels).

    A new draw is under the k-th of n values with a chance of k / (n + 1), so the levels are
    stretched by that much, for the effective n.
    """
    shares = weights / weights.sum(axis=1, keepdims=True)
    reached, rows = np.cumsum(shares, axis=1) - shares / 2, np.arange(len(shares))
    stretch, found = 1 + (shares**2).sum(axis=1), np.empty((len(shares), len(levels)))
    for j, level in enumerate(levels):
        target = 0.5 + (level - 0.5) * stretch
        above = (reached < target[:, None]).sum(axis=1).clip(1, len(values) - 1)
        low, high = reached[rows, above - 1], reached[rows, above]
        step = ((target - low) / (high - low + 1e-300)).clip(0, 1)
        found[:, j] = values[above - 1] + step * (values[above] - values[above - 1])
    return found


class Distribution(NamedTuple):
    log_scale: Predictor
    errors: Floats  # sorted
    points: Floats  # of those rows, in the coordinates of `log_scale`
    weights: Floats
    pooled_share: float  # of its weight, what a row has however far it is
    width: float
    bounds: Floats

    def _weights_at(self, points: Floats) -> Floats:
        near = gaussian_gram(points / self.width, self.points / self.width)
        return self.weights * (near + self.pooled_share)

    def quantiles(
        self, means: Predictor, x: Floats, groups: Ints | None, given: Floats, levels: Floats
    ) -> Floats:
        errors = np.empty((len(x), len(levels)))
        if np.isinf(self.width):
            errors[:] = weighted_quantiles(self.errors, self.weights[None], levels)
        else:
            points = self.log_scale.points(x, groups, given)
            for rows in row_blocks(len(x), 256):
                weights = self._weights_at(points[rows])
                errors[rows] = weighted_quantiles(self.errors, weights, levels)
        centres, log_scales = (each(x, groups, given)[0] for each in (means, self.log_scale))
        return (centres + np.exp(log_scales) * errors).clip(*self.bounds)

    def left_out_losses(self, rows: Ints) -> Floats:
        """The pinball loss of these rows' errors."""
        weights = self._weights_at(self.points[rows])
        weights[np.arange(len(rows)), rows] = 0
        gaps = self.errors[rows, None] - weighted_quantiles(self.errors, weights, _JUDGED_LEVELS)
        return (gaps * (_JUDGED_LEVELS - (gaps < 0))).sum(axis=1)


def _with_best_width(pooled: Distribution) -> Distribution:
    """The widest kernel within one paired standard error of the best."""
    rows = evenly_spaced(len(pooled.errors), _JUDGED_ROWS)
    tried = [pooled._replace(width=width * pooled.points.shape[1] ** 0.5) for width in _WIDTHS]
    losses = np.column_stack([each.left_out_losses(rows) for each in tried])
    losses *= pooled.weights[rows, None]
    excess = losses - losses[:, [losses.sum(axis=0).argmin()]]
    return tried[np.argmax(excess.mean(axis=0) <= excess.std(axis=0) / len(rows) ** 0.5)]


def _bounds(y: Floats, weights: Floats) -> Floats:
    ends = np.array([y.min(), y.max()])
    at_end = y[:, None] == ends
    is_bound = (mean(at_end, weights) > _BOUND_SHARE) & (at_end.sum(axis=0) > 2)
    return np.where(is_bound, ends, [-np.inf, np.inf])


def fit_distribution(
    data: Observations, basis: Floats, scores: Floats, residuals: Floats
) -> Distribution:
    """From each row's scores and residual (n, 1), as fitted without it."""
    sizes, y = np.abs(residuals), data.response.numbers[:, 0]
    scales = mean(sizes, data.weights) + 1e-12 * np.ptp(y)
    for _ in range(_SCALE_ROUNDS):
        logs = replace(data, response=Numeric.of(np.log(sizes + _OFFSET * scales)))
        scales = np.exp(left_out_means(logs, basis, scores))
    log_scale, errors = fit_predictor(logs, basis, scores), (residuals / scales)[:, 0]
    assert log_scale is not None
    # These rows of x have the held-out scores.
    placed = log_scale.centre + scores @ np.linalg.pinv(basis)
    points, order = log_scale.points(placed, data.groups, data.given_values), np.argsort(errors)
    rows = errors[order], points[order], data.weights[order]
    pooled = Distribution(log_scale, *rows, _POOLED_ROWS / len(y), np.inf, _bounds(y, data.weights))
    return _with_best_width(pooled) if points.size else pooled
