"""Martingale increments, weighted by the inverse probability of being under observation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kdrstat._data.censoring import Censored
from kdrstat._data.observations import Observations, Predictors
from kdrstat._data.terms import Standardization
from kdrstat._families.censored.hazard import Hazard
from kdrstat._numerics.arrays import Floats, evenly_spaced
from kdrstat._smoothing.kernel_regression import LinkPrior
from kdrstat._smoothing.link import Link
from kdrstat._smoothing.smooth import smooth

_STEPS = 60
# With more columns than this, the censoring is modelled on the fit's scores instead.
_MOST_COLUMNS = 100
# A weight is at most this multiple of that of a row with an average risk of being censored.
_LARGEST_RATIO = 10.0
# For some rows, the chance (n, intervals) that one without an event is under observation.
Chances = Callable[[Predictors], Floats]


def time_grid(event_times: Floats, times: Floats) -> Floats:
    """Edges of short intervals from before time 0 up to the times, which are among them."""
    earlier = event_times[event_times < times.max()]
    return np.unique(np.r_[-1.0, earlier[evenly_spaced(len(earlier), _STEPS)], times])


def same_chances(chances: Floats, new: Predictors) -> Floats:
    return np.broadcast_to(chances, (len(new.x), len(chances)))


def _censoring_points(link: Link, scaling: Standardization, new: Predictors) -> Floats:
    if new.x.shape[1] > _MOST_COLUMNS:
        return link.points(new)
    return np.hstack([scaling(new.x), new.covariates(link.group_points)])


def _uncensored(
    points: Callable[[Predictors], Floats], slopes: Floats, baseline: Floats, new: Predictors
) -> Floats:
    hazards = np.exp((points(new) @ slopes).clip(-50, 50))[:, None] * baseline
    return np.exp(-np.minimum(hazards, baseline + np.log(_LARGEST_RATIO)))


def censoring_model(data: Observations, link: Link, event_times: Floats, edges: Floats) -> Chances:
    """Cox's model of the censoring times on all the predictors, at the events of each interval."""
    values, codes = data.response.values, data.response.codes
    is_censored = (codes == 0) & (values[:, 1] < edges[-1])
    if not is_censored.any():
        return partial(same_chances, np.ones(len(edges) - 1))
    points = partial(_censoring_points, link, data.terms.standardization(data.x, data.weights))
    columns, family = points(data.predictors), Hazard(np.empty(0))
    rows = family.rows(replace(data, response=Censored(values, 1 * is_censored)))
    count = max(columns.shape[1], 1)
    prior = LinkPrior(np.eye(columns.shape[1]), np.empty(0), min(4 / count, 1.0), 0.0)
    found = smooth(columns[rows.subjects], rows, family, prior)
    steps = found.likelihood.increments[:, 0] * np.exp(found.surface.intercept[0])
    # A row that is censored at the time of an event was still under observation.
    times = np.append(event_times[event_times < edges[-1]], edges[1:])
    before = np.append(0, np.cumsum(steps))[np.searchsorted(found.likelihood.times, times)]
    places = np.searchsorted(edges, times) - 1
    baseline = np.bincount(places, before) / np.bincount(places)
    return partial(_uncensored, points, found.surface.slopes[:, 0], baseline)
