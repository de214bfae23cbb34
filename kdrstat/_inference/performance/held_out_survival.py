"""Survival at one time: as the folds predict it, and as Kaplan and Meier estimate it."""

import numpy as np

from kdrstat._data.censoring import FollowUp
from kdrstat._data.observations import Observations
from kdrstat._inference.cross_fit import CrossFit, training
from kdrstat._numerics.arrays import Floats


def held_out_survival(cross_fit: CrossFit, d: int, time: float) -> Floats:
    data, chances = cross_fit.data, np.empty((len(cross_fit.data), 1))
    for model, held in zip(cross_fit.models(d), cross_fit.held, strict=True):
        forecast = model.forecast(training(data, held), data)
        chances[held] = forecast.survival(data.predictors.take(held), np.array([time]))
    return chances[:, 0]


def survival_with_error(data: Observations, time: float) -> tuple[float, float]:
    """Kaplan and Meier's estimate at this time, and its standard error under the design.

    The error comes from each row's influence on the cumulative hazard.
    """
    intervals, weights = data.response.values, data.weights
    events = (data.response.codes > 0) & (intervals[:, 1] <= time)
    if not events.any():
        return 1.0, 0.0
    follow_up = FollowUp.of(intervals, events)
    steps = follow_up.increments(weights, np.ones(len(data)), events)
    outlasting = np.maximum(follow_up.at_risk(weights) * (1 - steps), 1e-12)
    influences = events / outlasting[follow_up.end - 1] - follow_up.over_rows(steps / outlasting)
    share = float(np.prod((1 - steps).clip(0)))
    return share, share * float(np.sqrt(data.design.variances(influences[:, None])[0]))
