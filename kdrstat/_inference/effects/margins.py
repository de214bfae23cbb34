"""Averages of the regression's means over rows, and single means, with their standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kdrstat._data.observations import Observations, Predictors
from kdrstat._families.outcomes import Observed, Outcome, Outcomes, Scale
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats, Ints, row_blocks
from kdrstat._row_caps import REFITTED_ROWS
from kdrstat._runtime.caching import cached_property
from kdrstat._variance.bands import Band
from kdrstat._variance.covariance import Covariance
from kdrstat._variance.estimates import Estimates
from kdrstat._variance.group_lines import group_line_weights
from kdrstat._variance.jacobian import Coordinates, Points
from kdrstat._variance.linearized_fit import LinearizedFit
from kdrstat._variance.regression import JacobianRegression


class Functional(NamedTuple):
    """To first order, g averages of one outcome's mean."""

    values: Floats  # (g,) at the fit about which the regression is linearised
    offsets: Floats  # (g,): the estimate is values + offsets + gradients @ theta
    gradients: Floats  # (g, q)
    spread: Floats  # (g, n): each row's influence as one of those averaged; (g, 1) if none has any
    in_groups: Floats  # (g, groups * k): the gradients in the coefficients of the groups' own lines

    def times(self, factors: Floats) -> "Functional":
        return Functional(*((each.T * factors).T for each in self))

    def less(self, other: "Functional") -> "Functional":
        return Functional(*(a - b for a, b in zip(self, other, strict=True)))

    def plus(self, other: "Functional") -> "Functional":
        return Functional(*(a + b for a, b in zip(self, other, strict=True)))

    def combined(self, matrix: Floats) -> "Functional":
        return Functional(*(matrix @ each for each in self))

    def linked(self, scale: Scale) -> "Functional":
        return self.times(1 / scale.slope(self.values))._replace(values=scale.linked(self.values))


class AverageWeights(NamedTuple):
    """Over some of the table's rows, in g groups."""

    shares: Floats  # (rows, g), each column with a sum of 1
    positions: Ints  # of each row among the observations


def _by_outcome(transform: str, scales: list[Scale], values: Floats) -> Floats:
    """Each outcome's values (..., k), through this method of its scale."""
    return np.stack([getattr(each, transform)(values[..., k]) for k, each in enumerate(scales)], -1)


def tests_of_means(found: Estimates, outcomes: Outcomes, level: float) -> tuple[Floats, Floats]:
    """The p-values and the ends (2, n, k) of means (n, k), symmetric on the scale of the link."""
    scales, means = outcomes.scales, found.values
    errors = found.errors / _by_outcome("slope", scales, means)
    linked = Estimates(_by_outcome("linked", scales, means), errors, found.freedom)
    lower, upper = _by_outcome("unlinked", scales, linked.ends(level))
    ends = np.where(errors == 0, means, [np.minimum(lower, means), np.maximum(upper, means)])
    zeros = np.array([0 if each.is_identity else -np.inf for each in scales])
    return linked.pvalues(zeros), ends.clip(*outcomes.limits)


class Bands(NamedTuple):
    """It holds no rows, so Dask can send it to its workers."""

    coordinates: Coordinates
    outcomes: Outcomes
    bands: list[Band]

    def __call__(self, new: Predictors) -> Estimates:
        """The predicted means (n, k), with the regression's standard errors."""
        outcomes = self.outcomes
        means = (outcomes.origins + outcomes.means(new)).clip(*outcomes.limits)
        errors, freedom = found = np.empty((2, *means.shape))
        for rows in row_blocks(len(means), 4096):
            points = self.coordinates(new.take(rows))
            found[:, rows] = np.stack([band(points) for band in self.bands], axis=2)
        # A curve is exactly 1 or 0 before the first event.
        errors *= _by_outcome("slope", outcomes.scales, means) * (
            _by_outcome("is_end", outcomes.scales, means) == 0
        )
        return Estimates(means, errors, freedom)

    def with_ends(self, new: Predictors, level: float) -> tuple[Estimates, Floats]:
        return (found := self(new)), tests_of_means(found, self.outcomes, level)[1]


def _means_and_gradients(
    regression: JacobianRegression, points: Points, weights: Floats
) -> tuple[Floats, Floats]:
    """The fitted means (n,), and the gradients (2, g, q) of their weighted sums.

    The first is exact, and gives the estimate. The second gives its variance, and averages the
    slope of a logit over the error of eta. A probability that is fitted near 0 or 1 would otherwise
    pass for certain. On many rows the two agree.
    """
    local, scale = regression.jacobian.at(points), regression.outcome.scale
    means = scale.unlinked(local.eta)
    exact = expected = local.summed(weights * scale.slope(means)[:, None])
    if np.isfinite(scale.most) and len(regression.response) <= REFITTED_ROWS:
        variances = ((local.matrix @ regression.ridge.root.T) ** 2).sum(axis=1)
        # The probit approximation to the mean of a logistic curve under a normal error.
        flattening = 1 / np.sqrt(1 + np.pi / 8 * variances * regression.dispersion)
        slopes = flattening * scale.slope(scale.unlinked(flattening * local.eta))
        expected = local.summed(weights * slopes[:, None])
    return means, np.array([exact, expected])


def _on_identity_scale(observed: Observed, data: Observations) -> list[Outcome]:
    return [Outcome(each.values * data.response.exposure) for each in observed(data)]


@dataclass(frozen=True)
class Margins:
    solution: Solution
    times: Floats | None = None
    curves: bool = False  # whether the outcomes are survival curves at those times
    horizon: float | None = None
    most_rows: int | None = None  # to average over

    @cached_property
    def outcomes(self) -> Outcomes:
        solution, times = self.solution, self.times
        if times is None and not self.horizon:
            return solution.outcomes
        forecast = solution.forecast.up_to(self.horizon) if self.horizon else solution.forecast
        if self.curves and times is not None:
            return forecast.curves(solution.sample, times)
        return forecast.outcomes(solution.sample, times)

    @cached_property
    def _regressions(self) -> LinearizedFit:
        solution, outcomes = self.solution, self.outcomes
        is_usual = outcomes is solution.outcomes
        return solution.mean_regressions if is_usual else solution.regressions_of(outcomes.observed)

    def bands(self) -> Bands:
        is_classical = self._reproduces_lm and all(
            each.is_identity for each in self.outcomes.scales
        )
        fit = self.fit if is_classical else self._regressions
        return Bands(
            fit.coordinates,
            self.outcomes,
            [Band.of(each, is_classical) for each in fit.regressions],
        )

    @property
    def _reproduces_lm(self) -> bool:
        data = self.solution.data
        return (
            self.solution.estimator.method.reproduces_lm
            and data.design.n_rows > data.x.shape[1] + 2
        )

    @cached_property
    def fit(self) -> LinearizedFit:
        """The regressions behind the averages."""
        if not self._reproduces_lm:
            return self._regressions
        return self.solution.regressions_of(
            partial(_on_identity_scale, self.outcomes.observed), is_flat=True
        )

    @cached_property
    def _averaged(self) -> tuple[Ints, Observations]:
        data = self.solution.data
        draw = data.design.subsample(self.most_rows) if self.most_rows else None
        return draw.rows if draw else np.arange(len(data)), data.drawn(draw)

    @property
    def rows(self) -> Ints:
        """Which of the fit's observations are averaged over."""
        return self._averaged[0]

    @property
    def data(self) -> Observations:
        return self._averaged[1]

    @property
    def scales(self) -> list[Scale]:
        return [each.outcome.scale for each in self.fit.regressions]

    @property
    def has_ratios(self) -> bool:
        return not self.scales[0].is_identity and np.isinf(self.scales[0].most)

    @property
    def _rows_stand_for_others(self) -> bool:
        """Plain rows are held fixed. Under a design, or in a sample, they are not."""
        design = self.data.design
        return design.is_subsample or not (design.is_exchangeable or self._reproduces_lm)

    def _has_group_lines(self, n_groups: int) -> bool:
        """A linear method keeps to the model that its formula states."""
        return n_groups > 1 and bool(self.fit.index.kernel.curved)

    def averages(
        self, new: Predictors, over: AverageWeights, per: Floats | float = 1.0
    ) -> list[Functional]:
        """For each outcome, the average of the rows' means, each divided by its `per`."""
        regressions, (shares, positions) = self.fit.regressions, over
        factors = np.ones(len(shares)) / per * (new.exposure if self.has_ratios else 1)
        means = np.empty((len(regressions), len(shares)))
        sums = [np.zeros(())] * len(regressions)
        for rows in row_blocks(len(shares), 8192):
            points, weights = (
                self.fit.coordinates(new.take(rows)),
                shares[rows] * factors[rows, None],
            )
            for k, each in enumerate(regressions):
                means[k, rows], gradients = _means_and_gradients(each, points, weights)
                sums[k] = sums[k] + gradients
        found = []
        for regression, own, (exact, expected) in zip(
            regressions, means * factors, sums, strict=True
        ):
            values, spread = own @ shares, np.zeros((shares.shape[1], 1))
            if self._rows_stand_for_others:
                parts = shares.T * (own - values[:, None])
                spread = np.array([np.bincount(positions, part, len(self.data)) for part in parts])
            fitted = regression.jacobian.fitted
            offsets = (exact - expected) @ regression.coefficients - exact[
                :, : len(fitted)
            ] @ fitted
            count = regression.jacobian.line_columns.stop * self._has_group_lines(len(values))
            in_groups = np.eye(len(values))[:, :, None] * expected[:, None, :count]
            in_groups = in_groups.reshape(len(values), len(values) * count)
            found.append(Functional(values, offsets, expected, spread, in_groups))
        return found

    def _estimates(
        self, regression: JacobianRegression, wanted: Functional, members: Floats, in_links: bool
    ) -> Estimates:
        linear, design = regression.estimates(wanted.gradients), self.data.design
        values, weights = wanted.values + wanted.offsets + linear.values, linear.weights
        bias, further = linear.bias, np.zeros(len(values))
        covariance = Covariance(
            regression.design, [regression.residuals()], False, self._reproduces_lm
        )
        if wanted.in_groups.size:
            gradients = wanted.in_groups.reshape(len(values), members.shape[1], -1)
            added = group_line_weights(regression, members[self.solution.sample_rows], gradients)
            values, weights = values + regression.response @ added, weights + added
            bias = bias + added.T @ regression.columns * regression.doubts
            # The lines rest on the regression's sample, and not on the table that it stands for.
            excess = regression.design.size / self.fit.data.size - 1
            further += excess * covariance.of(added[None, :, :, None]).matrices[:, 0, 0]
        further += (bias**2).sum(axis=1)
        if self._rows_stand_for_others:
            further += design.variances((wanted.spread / design.weights).T)
        return covariance.estimates(values, weights[None], further, in_links)

    def estimates(
        self, functionals: Sequence[list[Functional]], members: Floats, limits: Floats | None = None
    ) -> Estimates:
        """Each array is (averages, outcomes), with those of each list of functionals in turn.

        `members` (observations, groups) says who is in which group. Differences of means come with
        their `limits`. Without them, the averages are on the scale of the link.
        """
        stacked = [
            Functional(*map(np.concatenate, zip(*own, strict=True)))
            for own in zip(*functionals, strict=True)
        ]
        pairs = zip(self.fit.regressions, stacked, strict=True)
        found = Estimates(
            *np.moveaxis(
                np.array([self._estimates(*pair, members, limits is None) for pair in pairs]), 0, 2
            )
        )
        if limits is None:
            return found
        both = np.array([found.values, np.column_stack([each.values for each in stacked])])
        if count := self.outcomes.n_shares:
            # Changes in the shares must cancel. The less precise take more of what is left.
            shares, variances = both[..., -count:], found.errors[:, -count:] ** 2 + 1e-300
            shares -= variances * (shares.sum(axis=2) / variances.sum(axis=1))[..., None]
        # Under separation the Newton step reaches a limit. Firth's own estimate stays inside.
        is_inside = (np.abs(both[0]) < (1 - 1e-6) * limits).all(axis=1, keepdims=True)
        return found._replace(values=np.where(is_inside, *both).clip(-limits, limits))

    def unlinked(self, eta: Floats) -> Floats:
        means = self.outcomes.origins + _by_outcome("unlinked", self.scales, eta)
        return means.clip(*self.outcomes.limits)
