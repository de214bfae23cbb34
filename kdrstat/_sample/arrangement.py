"""The user's rows in an order set by their values.

Folds, subsamples and resamples are drawn from this order, so no result depends on the order of
the rows or columns in the table.
"""

from dataclasses import replace

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced
from kdrstat._sample.design import Draw
from kdrstat._sample.independent import independent_design
from kdrstat._sample.observations import Observations
from kdrstat._sample.ordering import inverse_permutation, merged_rows, rotation_free_keys, row_keys
from kdrstat._sample.study import Sampling, study_design

# Of the rows without a tie, so many show how the predictors are spread.
_REFERENCE_ROWS = 10_000


def _coding_free_keys(data: Observations, rows: Ints, weights: Floats) -> Floats:
    x = data.x[rows]
    columns = [data.terms.standardization(x, weights)(x), data.given_values[rows]]
    return rotation_free_keys(np.hstack(columns)).round(9)


def _places(data: Observations, keys: Floats) -> Ints:
    """Among the distinct rows, when the predictors settle the ties of the response's `keys`."""
    factors = [codes for codes in (data.response.codes, data.groups) if codes is not None]
    numbers = [data.x, data.given_values, data.response.values]
    numbers += [data.response.context] if data.response.context.size else []
    rows, positions = merged_rows(keys + row_keys(*numbers), numbers, factors, data.weights)
    weights = np.bincount(positions, data.weights).astype(float)
    order = np.lexsort([_coding_free_keys(data, rows, weights), keys[rows]])
    return inverse_permutation(order)[positions]


def _distinct(data: Observations) -> tuple[Ints, Ints]:
    """One of each distinct row, and each row's place among those."""
    keys = data.response.row_keys()
    order: Ints = np.argsort(keys)
    is_new = np.diff(keys[order], prepend=-np.inf, append=np.inf) > 0
    is_new, is_tied = is_new[:-1], ~(is_new[:-1] & is_new[1:])
    if is_tied.any():
        alone = np.flatnonzero(~is_tied)
        is_tied[alone[evenly_spaced(len(alone), _REFERENCE_ROWS)]] = True
        rows = order[is_tied]
        places = _places(data.take(rows), keys[rows])
        within = np.argsort(places, kind="stable")
        order[is_tied], is_new[is_tied] = rows[within], np.diff(places[within], prepend=-1) > 0
    positions = np.empty_like(order)
    positions[order] = np.cumsum(is_new) - 1
    return order[is_new], positions


def _distinct_in_design(places: Ints, sampling: Sampling, counts: Floats) -> tuple[Ints, Ints]:
    """As `_distinct`, whose `places` are split by stratum, cluster, time and sampling weight."""
    factors: list[Ints] = [np.unique(each, return_inverse=True)[1] for each in sampling.declared]
    return merged_rows(np.sqrt(places), [], factors, counts)


def arranged(data: Observations, sampling: Sampling) -> tuple[Observations, Ints]:
    """With their design, and where each row went. Repeated rows become counts."""
    sampling, (rows, positions) = sampling.essential(data.weights), _distinct(data)
    if sampling.declared:
        rows, positions = _distinct_in_design(positions, sampling, data.weights)
    counts = np.bincount(positions, data.weights).astype(float)
    data = data.drawn(Draw(rows, data.design))
    design = independent_design(data.x, data.response, counts, data.groups)
    if not sampling.declared:
        return replace(data, design=design), positions
    x, y = np.hstack([data.x, data.given_values]), data.response.columns(counts)
    return replace(data, design=study_design(design, sampling.take(rows), x, y)), positions
