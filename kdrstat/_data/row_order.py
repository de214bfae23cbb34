"""The user's rows in an order set by their values.

Folds, subsamples and resamples are drawn from this order, so no result depends on the order of
the rows or columns in the table, on the units or the sign of a number, or on the names of levels.
"""

from dataclasses import replace

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.row_design import independent_design
from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced
from kdrstat._numerics.moments import centred
from kdrstat._numerics.row_keys import (
    inverse_permutation,
    merged_rows,
    neighbour_keys,
    rotation_free_keys,
    row_keys,
    skewness_signs,
)
from kdrstat._numerics.whitening import column_scales
from kdrstat._row_caps import ORDERING_ROWS
from kdrstat._sampling.design import Draw
from kdrstat._sampling.study import SamplingLabels, study_design

# Each tie that is settled can settle others, and a few rounds of that are nearly always enough.
_MOST_REFINEMENTS = 5


def _response_keys(data: Observations) -> tuple[Floats, np.ndarray]:
    """A number for each row, and marks of the response's columns that it leaves out.

    Each column gets the sign that skews it to the right, so y and -y have the same keys. A
    symmetric column has no such sign, so it orders the rows as a predictor does.
    """
    response = data.response
    signs: Floats = np.ones(response.values.shape[1])
    if len(signs) and response.can_be_negated:
        signs = skewness_signs(response.values, data.weights)
    return replace(response, values=response.values * signs).row_keys(), signs == 0


def _standardized(columns: Floats, weights: Floats) -> Floats:
    return centred(columns, weights) / column_scales(columns, weights)


def _coordinates(data: Observations, weights: Floats, symmetric: np.ndarray) -> Floats:
    """The rows' standardised coordinates. Other units, signs or baselines only rotate them."""
    columns = [data.terms.standardization(data.x, weights)(data.x), data.given_values]
    if symmetric.any():
        columns.append(_standardized(data.response.values[:, symmetric], weights))
    return np.hstack(columns)


def _factors(data: Observations) -> list[Ints]:
    return [codes for codes in (data.response.codes, data.groups) if codes is not None]


def _order(data: Observations, weights: Floats, keys: Floats, symmetric: np.ndarray) -> Ints:
    """Order distinct rows by the response's keys, then their coordinates, then their neighbours."""
    points = _coordinates(data, weights, symmetric)
    own = rotation_free_keys(points).round(9)
    order = np.lexsort([own, keys])
    is_new = (np.diff(keys[order], prepend=-np.inf) > 0) | (np.diff(own[order], prepend=0) != 0)
    # Rows still tie if they differ only in their class or arm, or are the corners of a balanced
    # design. Their counts tell them apart, or the places and counts of the rows near them.
    if data.response.context.size:
        points = np.hstack([points, _standardized(data.response.context, weights)])
    n_places = 0
    for _ in range(_MOST_REFINEMENTS):
        places = np.cumsum(is_new)
        if places[-1] in (n_places, len(order)):
            break
        marks = np.empty(len(order))
        marks[order] = np.sin(places + np.sqrt(weights[order])) / np.sqrt(len(order))
        near = (marks + neighbour_keys(points, _factors(data), marks)).round(9)
        is_tied = ~(is_new & np.append(is_new[1:], True))
        tied = order[is_tied]
        order[is_tied] = tied[np.lexsort([near[tied], places[is_tied]])]
        is_new, n_places = is_new | (np.diff(near[order], prepend=0) != 0), places[-1]
    return order


def _places(data: Observations, keys: Floats, symmetric: np.ndarray) -> Ints:
    """Each row's rank among the distinct rows, with the predictors breaking ties in `keys`."""
    numbers = [data.x, data.given_values, data.response.values]
    numbers += [data.response.context] if data.response.context.size else []
    rows, positions = merged_rows(keys + row_keys(*numbers), numbers, _factors(data), data.weights)
    weights = np.bincount(positions, data.weights).astype(float)
    return inverse_permutation(_order(data.take(rows), weights, keys[rows], symmetric))[positions]


def _distinct(data: Observations) -> tuple[Ints, Ints]:
    """One of each distinct row, and each row's place among those."""
    keys, symmetric = _response_keys(data)
    order: Ints = np.argsort(keys)
    is_new = np.diff(keys[order], prepend=-np.inf, append=np.inf) > 0
    is_new, is_tied = is_new[:-1], ~(is_new[:-1] & is_new[1:])
    if is_tied.any():
        alone = np.flatnonzero(~is_tied)
        is_tied[alone[evenly_spaced(len(alone), ORDERING_ROWS)]] = True
        rows = order[is_tied]
        places = _places(data.take(rows), keys[rows], symmetric)
        within = np.argsort(places, kind="stable")
        order[is_tied], is_new[is_tied] = rows[within], np.diff(places[within], prepend=-1) > 0
    positions = np.empty_like(order)
    positions[order] = np.cumsum(is_new) - 1
    return order[is_new], positions


def _distinct_in_design(
    places: Ints, sampling: SamplingLabels, counts: Floats
) -> tuple[Ints, Ints]:
    """Split the `places` from `_distinct` by stratum, cluster, time and sampling weight."""
    factors: list[Ints] = [np.unique(each, return_inverse=True)[1] for each in sampling.declared]
    return merged_rows(np.sqrt(places), [], factors, counts)


def arranged(data: Observations, sampling: SamplingLabels) -> tuple[Observations, Ints]:
    """The sorted rows with their design, and each row's new position. Repeats become counts."""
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
