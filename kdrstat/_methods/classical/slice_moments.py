"""A table in partitions, condensed to a few rows that have its moments in every slice."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._data.observations import Observations
from kdrstat._data.partitions import Partitions, moment_sums, moments_from
from kdrstat._data.responses import Classes, SliceCounts
from kdrstat._methods.classical.slicing import slice_response
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import mean, standard_deviations
from kdrstat._numerics.subspace import symmetric_root
from kdrstat._sampling.independent import Independent
from kdrstat.exceptions import KdrstatError


def _slice_sums(
    origin: Floats, shape: tuple[int, int], ends: Floats, rows: Observations
) -> list[Floats]:
    """The moments in each slice of each cell. `ends` (cells, slices - 1) are the slices' tops."""
    cells = np.ravel_multi_index(_classes_and_groups(rows), shape)
    values = rows.response.values
    places = (values > ends[cells]).sum(axis=1) if values.size else 0
    codes = cells * (ends.shape[1] + 1) + places
    sums = np.zeros((len(ends) * (ends.shape[1] + 1), len(origin) + 1, len(origin) + 1))
    for code in np.unique(codes):
        sums[code] = moment_sums(rows.x[codes == code] - origin, rows.weights[codes == code])
    return [sums]


def _classes_and_groups(data: Observations) -> tuple[Ints, Ints]:
    codes = data.response.codes
    return codes, np.zeros_like(codes) if data.groups is None else data.groups


def condensed(
    sample: Observations, table: Partitions, n_slices: SliceCounts = None
) -> Observations:
    """2p weighted rows for each slice, with the mean and the covariance that the table has there.

    The slices are cut on the sample, and become classes.
    """
    if (values := sample.response.values).shape[1] > 1:
        raise KdrstatError(
            "Slices of several numeric responses cannot be used with a Dask table. Use KDR or pHd."
        )
    factors, slices = _classes_and_groups(sample), slice_response(sample.as_whole_table(), n_slices)
    shape, p = (int(factors[0].max()) + 1, int(factors[1].max()) + 1), sample.x.shape[1]
    cells = np.ravel_multi_index(factors, shape)
    tops = [
        [
            values[slices == each].max(initial=-np.inf)
            for each in np.unique(slices[cells == cell])[:-1]
        ]
        for cell in range(np.prod(shape))
    ]
    width = max(map(len, tops))
    refuse_beyond_memory(
        "The slices' sums", 8 * len(tops) * (width + 1) * p**2, "Use fewer slices."
    )
    ends = np.array([each + [np.inf] * (width - len(each)) for each in tops])
    origin = mean(sample.x, sample.weights)
    [sums] = table.summed(partial(_slice_sums, origin, shape, ends))
    filled, scales = np.flatnonzero(sums[:, -1, -1]), standard_deviations(sample.x, sample.weights)
    points = []
    for _, centre, covariance in map(moments_from, sums[filled]):
        spokes = symmetric_root(p * covariance / np.outer(scales, scales)) * scales
        points += [centre + spokes, centre - spokes]
    codes = np.repeat(np.arange(len(filled)), 2 * p)
    groups = None if sample.groups is None else (filled // (width + 1) % shape[1])[codes]
    design = Independent.of(sums[filled, -1, -1][codes] / (2 * p))
    return Observations(np.vstack(points), Classes.of(codes), design, sample.terms, groups)


def on_table(
    fit: Callable[..., Model], model: Model, sample: Observations, table: Partitions, **options: Any
) -> Model:
    """The fit to a whole table, for a method that needs only two moments in each slice."""
    return fit(condensed(sample, table, **options), model.d)
