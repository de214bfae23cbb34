"""The law of a numeric response's standardised errors, as held-out rows show it.

A row's law is estimated from the rows with nearby scores, if that predicts better.
"""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced, row_blocks
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._row_caps import ERROR_LAW_ROWS

_WIDTHS, _JUDGED_LEVELS = (np.inf, 1.0, 0.5, 0.25), np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# However few rows are near, all the others together count for this many.
_POOLED_ROWS = 20.0


def _excess(values: Floats) -> float:
    """The summed excesses of the k = sqrt(n) largest sorted values over the next largest."""
    count = int(len(values) ** 0.5)
    return float((values[-count:] - values[-count - 1]).sum())


def _tail(n: int, rarity: Floats) -> Floats:
    """rarity^(1 / k) - 1: how far a quantile lies beyond the last value, in units of `_excess`.

    `rarity` is the last value's tail probability over the quantile's. The k = sqrt(n) largest
    values are taken as exponential. With the scale unknown, a new one follows Pareto's law.
    """
    return np.maximum(rarity, 1) ** (1 / int(n**0.5)) - 1


def weighted_quantiles(
    values: Floats, weights: Floats, levels: Floats, tails: tuple[float, float] = (0, 0)
) -> Floats:
    """The quantiles of sorted values, under each row of weights; (rows, levels).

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
    below = 0.5 - (0.5 - reached[:, :1]) / stretch[:, None]
    above = 0.5 - (reached[:, -1:] - 0.5) / stretch[:, None]
    upper_tail = tails[1] * _tail(len(values), above / (1 - levels))
    lower_tail = tails[0] * _tail(len(values), below / levels)
    return found + upper_tail - lower_tail


class Errors(NamedTuple):
    values: Floats  # sorted
    points: Floats  # the scores and covariates of their rows
    weights: Floats
    pooled_share: float  # added to every kernel weight, however far the row is
    width: float
    tails: tuple[float, float]  # the `_excess` below and above

    @classmethod
    def of(cls, values: Floats, points: Floats, weights: Floats) -> "Errors":
        """The law with the widest kernel whose pinball loss is close to the best.

        Close means within one standard error of the paired difference.
        """
        order, rows = np.argsort(values), evenly_spaced(len(values), ERROR_LAW_ROWS)
        tails = _excess(-values[order][::-1]), _excess(values[order])
        pooled = cls(
            values[order], points[order], weights[order], _POOLED_ROWS / len(values), np.inf, tails
        )
        if not points.size:
            return pooled
        tried = [pooled._replace(width=width * points.shape[1] ** 0.5) for width in _WIDTHS]
        losses = np.column_stack([each._left_out_losses(rows) for each in tried])
        losses *= pooled.weights[rows, None]
        excess = losses - losses[:, [losses.sum(axis=0).argmin()]]
        return tried[np.argmax(excess.mean(axis=0) <= excess.std(axis=0) / len(rows) ** 0.5)]

    def _weights_at(self, points: Floats) -> Floats:
        near = gaussian_gram(points / self.width, self.points / self.width)
        return self.weights * (near + self.pooled_share)

    def _left_out_losses(self, rows: Ints) -> Floats:
        weights = self._weights_at(self.points[rows])
        weights[np.arange(len(rows)), rows] = 0
        gaps = self.values[rows, None] - weighted_quantiles(self.values, weights, _JUDGED_LEVELS)
        return (gaps * (_JUDGED_LEVELS - (gaps < 0))).sum(axis=1)

    def quantiles(self, points: Floats, levels: Floats) -> Floats:
        errors = np.empty((len(points), len(levels)))
        if np.isinf(self.width):
            errors[:] = weighted_quantiles(self.values, self.weights[None], levels, self.tails)
            return errors
        for rows in row_blocks(len(points), 256):
            errors[rows] = weighted_quantiles(
                self.values, self._weights_at(points[rows]), levels, self.tails
            )
        return errors
