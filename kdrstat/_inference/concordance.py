"""Held-out measures of a censored response: the partial likelihood, and concordance."""

from typing import Any

import numpy as np

from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats
from kdrstat._sample.observations import Observations
from kdrstat._sample.survival import RiskSets
from kdrstat._smoothing.hazard import SurvivalPredictor, tuned_log_hazards
from kdrstat._smoothing.predictor import whitened_left_out

_MOST_PAIRED_ROWS = 4000


def left_out_losses(model: Model, judge: Any, data: Observations) -> Floats:
    risk = RiskSets.of(data)
    assert risk is not None
    scores = whitened_left_out(data, model.basis, model.left_out_scores(data))[1]
    return risk.losses(tuned_log_hazards(risk, scores).left_out(), len(data))[:, None]


def fold_losses(model: Model, judge: Any, data: Observations, held: Any) -> Floats:
    """(rows, 1)."""
    predictor = model.predictor(data.take(data.design.training(held)))
    assert isinstance(predictor, SurvivalPredictor)
    return predictor.losses(data)[held, None]


def concordance(data: Observations, means: Floats) -> tuple[float, float]:
    """Harrell's: how often a row that outlasts an event had the longer mean. And its error."""
    if draw := data.design.subsample(_MOST_PAIRED_ROWS):
        data, means = data.drawn(draw), means[draw.rows]
    (start, stop), events, weights = data.response.values.T, data.response.codes > 0, data.weights
    time = stop[events, None]
    pairs = (start < time) & ((stop > time) | ((stop == time) & ~events))
    agreements = (1 + np.sign(means - means[events, None])) / 2
    total = weights[events] @ pairs @ weights + 1e-300
    value = weights[events] @ (pairs * agreements) @ weights / total
    departures = pairs * (agreements - value) / total
    influences = weights[events] @ departures
    influences[events] += departures @ weights
    return float(value), float(np.sqrt(data.design.variances(influences[:, None])[0]))
