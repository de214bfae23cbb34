"""Martingale increments, weighted by the inverse probability of being under observation."""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._numerics.arrays import Floats, evenly_spaced

_STEPS = 60


def time_grid(event_times: Floats, times: Floats) -> Floats:
    """Edges of short intervals from before time 0 up to the times, which are among them."""
    earlier = event_times[event_times < times.max()]
    return np.unique(np.r_[-1.0, earlier[evenly_spaced(len(earlier), _STEPS)], times])


def weighted_martingales(
    data: Observations, edges: Floats, hazards: Floats, ends: Floats, totals: Floats
) -> Floats:
    """(observed - expected events) / P(under observation); (n, intervals, causes).

    The cumulative `hazards` (n, edges, causes) are at the edges, and `ends` (2, n, causes) at each
    row's own start and stop. `totals` (n, edges) are minus the log of survival. The probability is
    taken to be the same for all who have had no event.
    """
    codes, stop = data.response.codes, data.response.values[:, 1]
    expected = np.diff(hazards.clip(ends[0][:, None], ends[1][:, None]), axis=1)
    observed = np.diff(stop[:, None] <= edges, axis=1)[:, :, None] * (
        codes[:, None, None] == 1 + np.arange(hazards.shape[2])
    )
    uncensored = -np.diff(np.exp(-totals), axis=1)
    followed = data.weights @ expected.sum(axis=2) / (data.weights @ uncensored + 1e-300)
    return (observed - expected) / np.where(followed > 0, followed, np.inf)[:, None]
