"""A treatment's effect, by least squares of the outcome's residual on the assignment's.

With m the outcome's mean and e the chance of treatment, y - m = (w - e) effect + noise (Robinson
1988; Nie and Wager 2021). The arms enter by orthonormal contrasts, so that neither the prior nor a
test depends on which is the first. Effects are reported against that one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from kdrstat._data.observations import Observations, Predictors
from kdrstat._data.treated import Treated, within_bound
from kdrstat._families.family import Family, Forecast
from kdrstat._families.outcomes import Observed, Outcome, Outcomes, Scale
from kdrstat._families.wording import Wording
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean, standard_deviations
from kdrstat._phrases import level_name
from kdrstat._smoothing.likelihood import Rows, Working
from kdrstat._smoothing.link import Link, ScoredRows

_MOST_SHIFTS = 100


def treated(data: Observations) -> Treated:
    assert isinstance(data.response, Treated)
    return data.response


def _arm_codes(response: Treated) -> Floats:
    """Each arm's orthonormal contrasts, less the first arm's; (arms - 1, arms - 1)."""
    contrasts = -scipy.linalg.helmert(response.chances.shape[1]).T
    return contrasts[1:] - contrasts[0]


def _coded_assignments(response: Treated) -> Floats:
    return response.assignments @ _arm_codes(response)


def _arm_effects(data: Observations) -> list[Outcome]:
    """Doubly robust scores of each arm against the mean of all, so that none is a baseline."""
    response = treated(data)
    scores, count = np.pad(response.robust_scores, [(0, 0), (1, 0)]), response.chances.shape[1]
    contrasts = (np.eye(count) - 1 / count)[int(count == 2) :]
    return [
        Outcome(scores @ each, Scale(), 1 / (1 / response.chances @ each**2)) for each in contrasts
    ]


@dataclass(frozen=True)
class Robinson(Family):
    """y has the outcome's residual and the assignments', each in the units below."""

    outcome_unit: float
    assignment_unit: float
    name = "treatment"
    has_dispersion = True
    stored_as = "robinson"

    @classmethod
    def of(cls, data: Observations) -> "Robinson":
        response, weights = treated(data), data.weights
        size = np.sqrt(mean((_coded_assignments(response) ** 2).sum(axis=1), weights))
        return cls(float(standard_deviations(response.values, weights)[0]) + 1e-100, float(size))

    def rows(self, data: Observations, groups: Floats | None = None) -> Rows:
        response = treated(data)
        parts = (
            response.values / self.outcome_unit,
            _coded_assignments(response) / self.assignment_unit,
        )
        return Rows.of(data, np.hstack(parts), groups)

    def outcomes(self, scored: ScoredRows) -> Observed:
        return _arm_effects

    def _errors(self, y: Floats, eta: Floats) -> Floats:
        return y[:, :1] - (y[:, 1:] * eta).sum(axis=1, keepdims=True)

    def start(self, y: Floats) -> Floats:
        return np.zeros_like(y[:, 1:])

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return self._errors(y, eta)[:, 0] ** 2 / 2

    def working(self, y: Floats, eta: Floats) -> Working:
        """The arms share a weight that bounds their information, so every step descends."""
        return Working(y[:, 1:] * self._errors(y, eta), (y[:, 1:] ** 2).sum(axis=1, keepdims=True))

    def information(self, y: Floats, eta: Floats, slopes: Floats) -> Floats:
        along = y[:, None, 1:] @ slopes
        return along.mT @ along

    def contrast_targets(self, y: Floats) -> Floats:
        return y[:, :1] * y[:, 1:]


class Bounded(Scale):
    """The identity, for a mean between -bound and bound. An estimate at either is still unsure."""

    def __init__(self, bound: float) -> None:
        self.bound = bound

    def unlinked(self, eta: Floats) -> Floats:
        return eta.clip(-self.bound, self.bound)

    def is_end(self, means: Floats) -> np.ndarray:
        return np.zeros(means.shape, dtype=bool)


def _shift_to_average(effects: Floats, response: Treated, weights: Floats) -> Floats:
    """What to add to the effects so that, within their bound, they have the doubly robust average.

    Only rows with overlap count, or the noise of one large weight would move every prediction.
    """
    overlap = response.overlap(weights)
    weights = weights * overlap if overlap.any() else weights
    average = within_bound(mean(response.robust_scores, weights), response.bound)
    shift = np.zeros_like(average)
    # One step is exact, unless the bound holds some rows back.
    for _ in range(1 if np.isinf(response.bound) else _MOST_SHIFTS):
        gap = average - mean(within_bound(effects + shift, response.bound), weights)
        shift += gap
        if np.linalg.norm(gap) < 1e-10 * response.bound:
            break
    return shift


@dataclass(frozen=True)
class EffectForecast(Forecast):
    """Its means are the effects. Their average over rows with overlap is the doubly robust one."""

    link: Link
    noise: float
    bound: float

    stored_as = "effect forecast"

    @classmethod
    def fitted(cls, scored: ScoredRows) -> "EffectForecast":
        data, family = scored.data, Robinson.of(scored.data)
        found = scored.smooth(family.rows(data, scored.groups), family)
        response, unit = treated(data), family.outcome_unit / family.assignment_unit
        surface = found.surface.mixed(unit * _arm_codes(response).T)
        effects = scored.link(surface)(data.predictors)
        shift = _shift_to_average(effects, response, data.weights)
        noise = 2 * family.outcome_unit**2 * float(mean(found.left_out_losses, data.weights))
        return cls(scored.link(surface.scaled(np.ones(1), shift)), noise + 1e-100, response.bound)

    def means(self, new: Predictors) -> Floats:
        return within_bound(self.link(new), self.bound)

    def residuals(self, data: Observations) -> Floats:
        return treated(data).errors(self.means(data.predictors))

    def _observed(self, data: Observations) -> list[Outcome]:
        response = treated(data)
        pairs = zip(response.robust_scores.T, response.precisions.T, strict=True)
        return [Outcome(scores, Scale(), precisions) for scores, precisions in pairs]

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        count = len(self.link.surface.intercept)
        scales: list[Scale] = [Bounded(self.bound)] * count
        bounds = np.outer([-self.bound, self.bound], np.ones(count))
        return Outcomes(self.means, self._observed, scales, 0, bounds)

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        return (self.residuals(data.take(held))[:, 0] ** 2 / self.noise + np.log(self.noise)) / 2


class TreatmentWording(Wording):
    absence = "No variation of the effect was found."
    several = "Effect"
    shows_response = False
    instead_of_quantiles = "For a treatment, use predict_effect()"

    @property
    def _arms(self) -> list[str]:
        return list(map(level_name, self.names.arms or ()))

    def description(self) -> str:
        return f"the effect of {self.names.treatment} on {self.names.label}"

    def means(self) -> list[str]:
        return [f"effect of {arm}" for arm in self._arms[1:]]

    def residuals(self) -> list[Any]:
        return [self.names.label]

    def outcomes(self, time: float | None = None) -> list[Any]:
        return [f"{arm} - {self._arms[0]}" for arm in self._arms[1:]]

    def phrases(self, time: float | None = None) -> list[str]:
        return [f"the effect of {self.names.treatment} ({each})" for each in self.outcomes()]
