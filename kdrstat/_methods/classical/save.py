"""Sliced average variance estimation (Cook and Weisberg 1991)."""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.responses import SliceCounts
from kdrstat._methods.candidate import from_spectrum, ordered_eigen, outer_product_weights, sphere
from kdrstat._methods.classical.slicing import Slices
from kdrstat._methods.model import Model, TestRow
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.chisquare import chi_square_tail, two_moment_tail


def candidate(slices: Slices) -> Floats:
    return slices.mean_squared_gap(centred=True)


def fit(data: Observations, d: int, n_slices: SliceCounts = None) -> Model:
    z, matrix = sphere(data)
    slices = Slices.of(z, data, n_slices)
    return from_spectrum(*ordered_eigen(candidate(slices)), matrix, d, n_slices=len(slices))


def _test(slices: Slices, tested: Floats, divisor: float, least: float = 0.0) -> TestRow:
    """Test that the slices' covariances agree along these directions (Shao, Cook, Weisberg)."""
    n, k, free = slices.weights.sum(), tested.shape[1], len(slices) - 1
    statistic, df = n / 2 * candidate(slices.along(tested)).trace(), free * k * (k + 1) // 2
    ones = np.ones((len(slices.z), 1))
    weights = outer_product_weights(slices.z @ tested, ones, slices.weights) * n / divisor / 2
    general = two_moment_tail(statistic, np.tile(weights.clip(least), free))
    return {
        "statistic": statistic,
        "df": df,
        "pvalue": general,
        "pvalue_general": general,
        "pvalue_dr": chi_square_tail(statistic, df),  # for normal predictors only
    }


def dimension_test(data: Observations, m: int, n_slices: SliceCounts = None) -> TestRow:
    slices = Slices.of(sphere(data).z, data, n_slices)
    return _test(slices, ordered_eigen(candidate(slices))[1][:, m:], data.weights.sum() - 1)


def coordinate_test(
    data: Observations, columns: Ints, d: int | None, n_slices: SliceCounts = None
) -> TestRow:
    sphered, n = sphere(data), data.weights.sum()
    slices = Slices.of(sphered.z, data, n_slices)
    # The square of a balanced dummy is constant, so the first-order law is degenerate. Its variance
    # in a slice then moves with the square of its mean, which is worth this weight.
    row = _test(slices, sphered.beyond(columns), n, least=3 * len(slices) / n)
    return row | {"pvalue": float(np.fmax(row["pvalue_general"], row["pvalue_dr"]))}
