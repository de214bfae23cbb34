"""Sliced inverse regression (Li 1991), partial within groups (Chiaromonte, Cook and Li 2002)."""

from dataclasses import replace

import numpy as np

from kdrstat._methods.candidate import from_spectrum, ordered_eigen, sphere
from kdrstat._methods.model import Model, TestRow
from kdrstat._methods.slicing import Slices, slice_response
from kdrstat._numerics.arrays import Floats, Ints, one_hot, row_products
from kdrstat._numerics.chisquare import chi_square_tail, covariance_weights, two_moment_tail
from kdrstat._sample.observations import Observations
from kdrstat._sample.responses import SliceCounts

# An eigenvalue this near 1 belongs to a direction that is constant within the slices.
_NO_NOISE = 1e-6


def most_directions(
    data: Observations, n_slices: SliceCounts = None, label: str = "SIR"
) -> tuple[int, str]:
    count = int(slice_response(data, n_slices).max()) + 1
    free = count - (1 if data.groups is None else len(np.unique(data.groups)))
    cells = data.response.slice_noun if data.groups is None else "slices"
    noun = "direction" if free == 1 else "directions"
    return free, f"{label} with {count} {cells} has {free} {noun}"


def fit(data: Observations, d: int, n_slices: SliceCounts = None) -> Model:
    z, matrix = sphere(data)
    slices = Slices.of(z, data, n_slices)
    return from_spectrum(
        *ordered_eigen(slices.between), matrix, d, f"Slices: {len(slices)}", n_slices=len(slices)
    )


def dimension_test(data: Observations, m: int, n_slices: SliceCounts = None) -> TestRow:
    values = ordered_eigen(Slices.of(sphere(data).z, data, n_slices).between)[0]
    statistic = data.weights.sum() * values[m:].sum()
    df = (len(values) - m) * (most_directions(data, n_slices)[0] - m)
    return {"statistic": statistic, "df": df, "pvalue": chi_square_tail(statistic, df)}


def _coordinate_parts(
    data: Observations, columns: Ints, d: int | None, n_slices: SliceCounts
) -> tuple[float, Floats, Floats, Floats]:
    """The statistic, and its chi-square weights: dr's two sets, and the first of them in full."""
    sphered = sphere(data)
    z, tested = sphered.z, sphered.beyond(columns)
    slices, p = Slices.of(z, data, n_slices), z.shape[1]
    d, matrix = min(d or p, p, len(slices)), slices.between
    values, rest = ordered_eigen(matrix)[0], np.eye(p) - tested @ tested.T
    lost = values[:d].sum() - ordered_eigen(rest @ matrix @ rest)[0][:d].sum()
    errors = one_hot(slices.codes) - slices.shares * (1 + z @ slices.means.T)
    errors = errors / np.sqrt(slices.shares) @ np.linalg.svd(slices.means.T)[2][:d].T
    products = row_products(z @ tested, errors)
    constant = 1 - values[: min(d, len(slices) - 1)]
    # With every direction in use the statistic has a term for each slice but one; dr stops at p.
    full = np.append(constant, np.ones(max(len(slices) - 1 - p, 0) * (d == p)))
    return (
        data.weights.sum() * lost,
        np.tile(constant, len(columns)),
        covariance_weights(products, data.weights),
        np.tile(full, len(columns)),
    )


def coordinate_test(
    data: Observations, columns: Ints, d: int | None, n_slices: SliceCounts = None
) -> TestRow:
    """Cook's (2004) test; groups are independent, so their statistics add.

    It has no null law, and gives NaN, if the slices fix some direction of the predictors.
    """
    parts = [data]
    if data.groups is not None:
        parts = [replace(data, groups=None).take(data.groups == g) for g in np.unique(data.groups)]
    statistics, *weights = zip(
        *(_coordinate_parts(p, columns, d, n_slices) for p in parts), strict=True
    )
    statistic, (constant, general, full) = sum(statistics), map(np.concatenate, weights)
    if constant.min(initial=1) < _NO_NOISE:
        statistic = np.nan
    return {
        "statistic": statistic,
        "pvalue": two_moment_tail(statistic, constant),
        "pvalue_general": two_moment_tail(statistic, general),
        "pvalue_corrected": two_moment_tail(statistic, full),
    }
