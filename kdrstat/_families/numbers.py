"""Numeric responses: their means, and their law as a location plus a scale times an error.

The location and the scale are those of Student's law, so that a wild value cannot move them.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kdrstat._data.observations import Observations, Predictors
from kdrstat._families.error_law import Errors
from kdrstat._families.family import Forecast
from kdrstat._families.outcomes import Outcomes, Scale, numbers
from kdrstat._families.student import (
    FREEDOM,
    Squares,
    WeightedSquares,
    student_loss,
    student_variance,
    student_weights,
)
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, mean, standard_deviations
from kdrstat._smoothing.kernel_regression import Surface
from kdrstat._smoothing.likelihood import Likelihood, Rows, Working
from kdrstat._smoothing.link import Link, ScoredRows
from kdrstat._smoothing.smooth import newton

# The floor under each residual's size, as a share of the overall scale. Without it, ties would
# shrink a scale to 0.
_LEAST_SIZE = 0.1
# An extreme value that this share of the rows has, such as a count of 0, is a bound.
_BOUND_SHARE = 0.02


def _scales(residuals: Floats, data: Observations) -> Floats:
    return np.sqrt(student_variance(residuals**2, data.weights))


class LogScale(Likelihood):
    """Student's likelihood for the log scale eta, where y has the absolute residuals."""

    def start(self, y: Floats) -> Floats:
        return np.zeros_like(y)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return (eta + student_loss((y * np.exp(-eta)) ** 2)).sum(axis=1)

    def working(self, y: Floats, eta: Floats) -> Working:
        errors = y * np.exp(-eta)
        information = np.full((len(y), 1), 2 * FREEDOM / (FREEDOM + 3))
        return Working(student_weights(errors**2) * errors**2 - 1, information)


def bounds_of(data: Observations) -> Floats:
    """The least and the greatest value that each number can have; (2, q)."""
    y = data.response.numbers
    ends = np.array([y.min(axis=0), y.max(axis=0)])
    at_end = (y[:, None] == ends).reshape(len(y), -1)
    is_bound = (mean(at_end, data.weights) > _BOUND_SHARE) & (at_end.sum(axis=0) > 2)
    signs = np.array([[-1.0], [1.0]])
    return np.where(is_bound.reshape(2, -1), ends, np.where(signs * ends <= 0, 0, signs * np.inf))


def _spreads(rows: Rows) -> Floats:
    return standard_deviations(rows.y, rows.weights) + 1e-100


def _means(scored: ScoredRows, rows: Rows, precisions: Floats | None = None) -> Surface:
    """The regression of the mean, weighted by the precisions if they are given.

    Such weights would bias the mean of a skewed y. So the weighted fit gives only the shape, and
    its level and amplitude are those of the unweighted fit.
    """
    centre, spreads = mean(rows.y, rows.weights), _spreads(rows)
    rows, weights = replace(rows, y=(rows.y - centre) / spreads), rows.weights
    if precisions is None:
        return scored.smooth(rows, Squares()).surface.scaled(spreads, centre)
    y = np.hstack([rows.y, precisions / mean(precisions, weights)])
    found = scored.smooth(replace(rows, y=y), WeightedSquares())
    plain, shape = newton(found.regression.features, rows, Squares()), centred(found.eta, weights)
    sizes = spreads * (weights @ (shape * plain.eta)) / (weights @ shape**2 + 1e-100)
    return found.surface.scaled(sizes, centre - sizes * mean(found.eta, weights))


def _location_and_scale(scored: ScoredRows, rows: Rows) -> tuple[Surface, Surface]:
    """The surfaces of the location and of the log scale, under Student's law."""
    data, y = scored.data, rows.y
    middle = np.median(y, axis=0)
    units = _scales(y - middle, data)
    location = scored.smooth(replace(rows, y=(y - middle) / units), Squares(variance=1.0))
    errors = y - (middle + units * location.left_out)
    scales = _scales(errors, data)
    sizes = replace(rows, y=np.hypot(errors / scales, _LEAST_SIZE))
    afresh = scored if scored.is_straight else scored._replace(kernel=None)
    log_scale = afresh.smooth(sizes, LogScale()).surface.scaled(scales / scales, np.log(scales))
    return location.surface.scaled(units, middle), log_scale


@dataclass(frozen=True)
class NumberForecast(Forecast):
    mean: Link
    location: Link
    log_scale: Link
    mean_bounds: Floats  # (2, q)
    bounds: Floats  # of the quantiles
    drift: float = 1.0  # how much of the trend may go on beyond the data
    errors: Errors | None = None  # of held-out rows, if there is one number

    stored_as = "number forecast"

    @classmethod
    def fitted(cls, scored: ScoredRows) -> "NumberForecast":
        data, y = scored.data, scored.data.response.numbers
        rows = Rows.of(data, y, scored.groups)

        bounds, precisions = bounds_of(data), None
        is_plain = scored.is_straight or not rows.points(scored.scores).size
        if is_plain and scored.means_only:
            means = scored.link(_means(scored, rows))
            constant = means._replace(
                surface=means.surface.scaled(0 * y[0], np.log(_spreads(rows)))
            )
            return cls(means, means, constant, bounds, bounds)
        location, log_scale = _location_and_scale(scored, rows)
        if not is_plain:
            # An unweighted link would overfit where the noise is large. The link has an error of
            # its own even where the noise is small, so the mean variance is added to each row's.
            variances = np.exp(2 * log_scale(rows.points(scored.scores)))
            precisions = 1 / (1 + variances / mean(variances, data.weights))
        means = scored.link(_means(scored, rows, precisions))
        # A straight line in the log scale would make the scale explode.
        held_scale = scored.link(log_scale)._replace(extends=False)
        return cls(means, scored.link(location), held_scale, bounds, bounds)

    def means(self, new: Predictors) -> Floats:
        return self.mean(new).clip(*self.mean_bounds)

    def residuals(self, data: Observations) -> Floats:
        return data.response.numbers - self.means(data.predictors)

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        scales = [Scale()] * self.mean_bounds.shape[1]
        origins = mean(data.response.numbers, data.weights)
        means, observed = self.mean.shifted(-origins).__call__, partial(numbers, origins)
        return Outcomes(means, observed, scales, 0, self.mean_bounds, origins)

    def _errors(self, data: Observations) -> Floats:
        new = data.predictors
        return (data.response.numbers - self.location(new)) * np.exp(-self.log_scale(new))

    def standardized(self, data: Observations) -> Floats:
        errors = self._errors(data)
        return errors if errors.shape[1] == 1 else errors[:, :0]

    def calibrated(self, data: Observations, errors: Floats) -> "NumberForecast":
        points = self.log_scale.points(data.predictors)
        return replace(self, errors=Errors.of(errors[:, 0], points, data.weights))

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        new = data.take(held)
        return (self.log_scale(new.predictors) + student_loss(self._errors(new) ** 2)).sum(axis=1)

    def quantiles(self, new: Predictors, levels: Floats) -> Floats | None:
        """Beyond the data the trend may stop or go on, and the quantiles spread over both."""
        if self.errors is None:
            return None
        errors = self.errors.quantiles(self.log_scale.points(new), levels)
        trend = self.drift * self.location.trend(new)
        # A link that is held at its edge is moved halfway to its tangent.
        beyond = trend / 2 * (not self.location.extends) + np.abs(trend) * (2 * levels - 1)
        quantiles = self.location(new) + np.exp(self.log_scale(new)) * errors + beyond
        return quantiles.clip(*self.bounds)
