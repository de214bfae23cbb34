"""The smooth functions of which a spectrum's loadings are a sum.

The channels are cut into regions of equal length. Each region has one wide Gaussian bump, a few
medium ones and more narrow ones. The medium and narrow ones are differences of two neighbours, like
the derivatives that chemists take, and so ignore a shift of the baseline.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints

LEAST_CHANNELS, MOST_REGIONS, N_WIDTHS = 8, 12, 3
_LEAST_IN_REGION, _MOST_MEDIUM, _MOST_NARROW = 4, 3, 9


class Bumps(NamedTuple):
    values: Floats  # (channels, m)
    widths: Ints  # (m,): 0 for wide, 1 for medium and 2 for narrow
    regions: Ints  # (m,)
    places: Ints  # (m,): the channel of its own region whose column each one takes


def regions_of(n_channels: int) -> list[Ints]:
    count = np.clip(n_channels // _LEAST_IN_REGION, 1, MOST_REGIONS)
    return np.split(np.arange(n_channels), np.arange(1, count) * n_channels // count)


def _gaussians(n_channels: int, centres: Floats, width: float) -> Floats:
    """On channels that span 0 to 1. Each column sums to 1."""
    positions = (np.arange(n_channels) + 0.5) / n_channels
    values = np.exp(-(((positions[:, None] - centres) / width) ** 2) / 2)
    return values / values.sum(axis=0)


@lru_cache(maxsize=8)
def bumps_for(n_channels: int) -> Bumps:
    """A region has no more bumps than channels."""
    regions = regions_of(n_channels)
    size = min(map(len, regions))
    counts = np.array([1, min(_MOST_MEDIUM, size // 3), min(_MOST_NARROW, 3 * size // 5)])
    columns, parts = [], []
    for width, count in enumerate(counts):
        if not (total := count * len(regions)):
            continue
        edges = np.arange(total + 1) / total
        if width:
            columns.append(np.diff(_gaussians(n_channels, edges, 1 / total)))
        else:
            columns.append(_gaussians(n_channels, edges[1:] - 0.5 / total, 1 / total))
        own = np.arange(total) // count
        places = np.concatenate([each[counts[:width].sum() :][:count] for each in regions])
        parts.append([0 * own + width, own, places])
    return Bumps(np.hstack(columns), *np.hstack(parts))
