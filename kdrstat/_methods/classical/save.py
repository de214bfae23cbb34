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


def _test(slices: Slices, tested: Floats, divisor: float) -> TestRow:
    """Test that the slices' covariances agree along these directions (Shao, Cook, Weisberg)."""
    n, k, free = slices.weights.sum(), tested.shape[1], len(slices) - 1
    statistic, df = n / 2 * candidate(slices.along(tested)).trace(), free * k * (k + 1) // 2
    ones = np.ones((len(slices.z), 1))
    weights = outer_product_weights(slices.z @ tested, ones, slices.weights) * n / divisor / 2
    general = two_moment_tail(statistic, np.tile(weights, free))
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
    sphered = sphere(data)
    row = _test(Slices.of(sphered.z, data, n_slices), sphered.beyond(columns), data.weights.sum())
    # The general law fails for a column whose square hardly varies, such as a balanced dummy.
    return row | {"pvalue": float(np.fmax(row["pvalue_general"], row["pvalue_dr"]))}
