"""Averages of a forecast's means over rows, and single means, with their standard errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._data.observations import Observations, Predictors
from kdrstat._families.outcomes import Log, Outcomes, Scale
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats, Ints, row_blocks
from kdrstat._row_caps import LINK_ROWS
from kdrstat._runtime.progress import advance
from kdrstat._variance.correction import Band, Correction, CorrectionStep
from kdrstat._variance.tangent import Local, Tangent


class Estimates(NamedTuple):
    """Arrays of one shape."""

    values: Floats
    errors: Floats
    freedom: Floats

    def pvalues(self) -> Floats:
        with np.errstate(all="ignore"):
            return 2 * scipy.special.stdtr(self.freedom, -np.abs(self.values / self.errors))

    def ends(self, level: float) -> Floats:
        """(2, ...)."""
        half = scipy.special.stdtrit(self.freedom, (1 + level) / 2) * self.errors
        return np.array([self.values - half, self.values + half])


class Functional(NamedTuple):
    """To first order, g averages of each of k outcomes."""

    values: Floats  # (g, k)
    gradients: Floats  # (g, k, columns of the tangent)
    spread: Floats  # (n, g, k): each row's influence as one of those that are averaged

    def times(self, factors: Floats) -> "Functional":
        gradients = self.gradients * factors[..., None]
        return Functional(self.values * factors, gradients, self.spread * factors)

    def less(self, other: "Functional") -> "Functional":
        return Functional(*(a - b for a, b in zip(self, other, strict=True)))


class AverageWeights(NamedTuple):
    """Over some of the table's rows, in g groups."""

    shares: Floats  # (rows, g), each column with a sum of 1
    positions: Ints  # of each row among the observations


class Bands(NamedTuple):
    """It holds no rows, so Dask can send it to its workers."""

    tangent: Tangent
    predicted: Outcomes
    bands: list[Band]
    freedom: float

    def _errors(self, new: Predictors) -> Floats:
        local = self.tangent.at(new)
        return np.column_stack([band.errors(local.columns(k)) for k, band in enumerate(self.bands)])

    def __call__(self, new: Predictors, level: float) -> tuple[Estimates, Floats]:
        """The means (n, k), and the ends of intervals that are symmetric in their links."""
        bounds, scales = self.predicted.bounds, self.tangent.outcomes.scales
        means = self.predicted.origins + self.predicted.means(new)
        means = means if bounds is None else means.clip(*bounds)
        errors = np.empty_like(means)
        for rows in row_blocks(len(means), 4096):
            errors[rows] = self._errors(new.take(rows))
        # A curve is exactly 1 or 0 before the first event.
        errors[np.column_stack([scale.is_end(means[:, k]) for k, scale in enumerate(scales)])] = 0
        freedom = np.full(means.shape, self.freedom)
        ends = _unlinked(Estimates(self.tangent.linked(means), errors, freedom).ends(level), scales)
        slopes = np.column_stack([scale.slope(means[:, k]) for k, scale in enumerate(scales)])
        ends = np.array([np.minimum(ends[0], means), np.maximum(ends[1], means)])
        ends = np.where(errors == 0, means, ends)
        found = Estimates(means, errors * slopes, freedom)
        return found, ends if bounds is None else ends.clip(*bounds)


def _unlinked(eta: Floats, scales: list[Scale]) -> Floats:
    return np.stack([scale.unlinked(eta[..., k]) for k, scale in enumerate(scales)], axis=-1)


@dataclass(frozen=True)
class Margins:
    predicted: Outcomes
    data: Observations
    rows: Ints  # which of the fit's observations those are
    is_least_squares: bool

    @classmethod
    def of(
        cls,
        solution: Solution,
        times: Floats | None = None,
        curves: bool = False,
        most_rows: int | None = None,
        horizon: float | None = None,
    ) -> "Margins":
        draw = solution.data.design.subsample(most_rows or LINK_ROWS)
        data, rows = solution.data.drawn(draw), draw.rows if draw else np.arange(len(solution.data))
        forecast = solution.forecast.up_to(horizon) if horizon else solution.forecast
        outcomes = (
            forecast.curves(times)
            if curves and times is not None
            else forecast.outcomes(data, times)
        )
        is_determined = data.design.n_rows > data.x.shape[1] + 2
        return cls(
            outcomes, data, rows, solution.estimator.method.is_least_squares and is_determined
        )

    @cached_property
    def tangent(self) -> Tangent:
        outcomes = self.predicted.from_nothing() if self.is_least_squares else self.predicted
        return Tangent.of(outcomes, self.data, self.is_least_squares)

    def _corrections(self) -> Iterator[Correction]:
        local = self.tangent.at(self.data.predictors)
        outcomes = self.tangent.outcomes
        precisions = outcomes.precisions(self.data) if outcomes.precisions else 1 + 0 * local.means
        for k, residuals in enumerate(outcomes.residuals(self.data).T):
            advance()
            rows = residuals, local.slopes[:, k], precisions[:, k], self.data.design
            yield Correction(self.tangent, local, k, *rows, self.is_least_squares)

    def bands(self) -> Bands:
        bands = [each.band() for each in self._corrections()]
        return Bands(self.tangent, self.predicted, bands, self.data.design.freedom)

    def _functional(self, values: Floats, gradients: Floats, over: AverageWeights) -> Functional:
        """Plain rows are held fixed. Under a design, or in a sample, they stand for others."""
        design, averages = self.data.design, over.shares.T @ values
        if not design.is_subsample and (design.is_exchangeable or self.is_least_squares):
            return Functional(averages, gradients, np.zeros((1, *averages.shape)))
        spread = np.zeros((len(self.data), *averages.shape))
        np.add.at(spread, over.positions, over.shares[:, :, None] * (values[:, None] - averages))
        return Functional(averages, gradients, spread / design.weights[:, None, None])

    def level(self, at: Local, over: AverageWeights) -> Functional:
        return self._functional(at.means, at.gradients(over.shares), over)

    def change(self, high: Local, low: Local, per: Floats, over: AverageWeights) -> Functional:
        """The average of each row's difference, divided by its `per`."""
        shares = over.shares / per[:, None]
        gradients = high.gradients(shares) - low.gradients(shares)
        return self._functional((high.means - low.means) / per[:, None], gradients, over)

    @property
    def ranges(self) -> Floats:
        """Of each outcome's mean, which no difference can exceed."""
        ends = np.array([-np.inf, np.inf])
        return np.array([np.ptp(scale.unlinked(ends)) for scale in self.tangent.outcomes.scales])

    @property
    def has_ratios(self) -> bool:
        return isinstance(self.tangent.outcomes.scales[0], Log)

    def log_ratio(
        self, high: Local, low: Local, per: Floats | None, over: AverageWeights
    ) -> Functional:
        """Of the two averages. For a slope, with `per`, it is the change of the log average."""
        if per is None:
            return self.linked(self.level(high, over)).less(self.linked(self.level(low, over)))
        level, change = self.level(low, over), self.change(high, low, per, over)
        ratios = change.values / level.values
        return change.less(level.times(ratios)).times(1 / level.values)._replace(values=ratios)

    def linked(self, level: Functional) -> Functional:
        pairs = zip(self.tangent.outcomes.scales, level.values.T, strict=True)
        slopes = np.column_stack([scale.slope(own) for scale, own in pairs])
        return level.times(1 / slopes)._replace(values=self.tangent.linked(level.values))

    def unlinked(self, eta: Floats) -> Floats:
        means = self.predicted.origins + _unlinked(eta, self.tangent.outcomes.scales)
        bounds = self.predicted.bounds
        return means if bounds is None else means.clip(*bounds)

    def _summing_to_zero(self, steps: CorrectionStep) -> CorrectionStep:
        """The shares' corrections must cancel. The less precise take more of what is left."""
        last = slice(-self.tangent.outcomes.n_shares, None)
        variances = (steps.plain[..., last] ** 2).sum(axis=0) + 1e-300
        parts = variances / variances.sum(axis=1, keepdims=True)
        for values in steps.changes, steps.influences:
            values[..., last] -= parts * values[..., last].sum(axis=-1, keepdims=True)
        return steps

    def estimates(self, functionals: Sequence[Functional], in_links: bool = False) -> Estimates:
        """Each array is (averages, outcomes), with those of each functional in turn."""
        values, gradients, spreads = zip(*functionals, strict=True)
        stacked, design = np.concatenate(gradients), self.data.design
        by_outcome = [each.step(stacked[:, each.outcome]) for each in self._corrections()]
        steps = CorrectionStep(*(np.stack(part, axis=-1) for part in zip(*by_outcome, strict=True)))
        if self.tangent.outcomes.n_shares and not in_links:
            steps = self._summing_to_zero(steps)
        n, shape = len(self.data), steps.changes.shape
        influences = (steps.influences + np.concatenate(spreads, axis=1)).reshape(n, -1)
        variances = design.variances(influences)
        floor = design.rowwise.process_variances(steps.plain.reshape(n, -1))
        floor *= design.finite_correction
        errors = np.sqrt(np.maximum(variances, floor).reshape(shape) + steps.bias)
        freedom = np.full(len(variances), design.freedom)
        if not self.is_least_squares:
            # Satterthwaite's, for a variance that rests on a few units.
            terms, counts = design.error_terms(influences / (errors.ravel() + 1e-300))
            freedom = np.minimum(3 / (counts @ terms**4 + 1e-300), freedom).clip(
                min(3, design.freedom)
            )
        return Estimates(np.concatenate(values) + steps.changes, errors, freedom.reshape(shape))
