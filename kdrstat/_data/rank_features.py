"""The broad kernel of a numeric response, which shows every aspect of its distribution."""

from dataclasses import replace

import numpy as np
import scipy

from kdrstat._data.response_kernels import FeatureMap, ResponseRows, ValuesAndRanks
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.moments import covariance, mid_ranks, standard_deviations
from kdrstat._numerics.ridge import inverse_root

# Calibrated on benchmarks/accuracy.py: the kernels on the ranks, and their weight beside y's own.
RANK_WIDTHS, _RANK_WEIGHT = (0.5, 0.15), 0.7
# The scaled values are nearly linear up to this many standard deviations, and logarithmic beyond.
TAIL_START = 4.0
# Among nearly as many features as rows, some combination fits any direction.
N_FEATURES, _ROWS_PER_FEATURE = 12, 6
# The distance between the first and the last decile of the standard normal.
_INTERDECILE_RANGE = 2.56


def _basis(response: ResponseRows, weights: Floats, n_classes: int) -> ValuesAndRanks:
    knots = []
    for column in response.values.T:
        values, first = np.unique(column, return_index=True)
        knots.append(np.array([values, mid_ranks(column, weights)[first]]))
    low, middle, high = np.array([np.interp([0.1, 0.5, 0.9], r, v) for v, r in knots]).T
    spreads = standard_deviations(response.values, weights) + 1e-100
    scale = np.where(high > low, (high - low) / _INTERDECILE_RANGE, spreads)
    basis = ValuesAndRanks(middle, scale, TAIL_START, tuple(knots), n_classes, RANK_WIDTHS, ())
    points = basis.rank_points(response.values, response.codes)
    return replace(basis, centres=tuple(z[choose_landmarks(z, 3e-3, 32)] for z in points))


def rank_features(response: ResponseRows, weights: Floats, n_classes: int) -> FeatureMap:
    basis, q = _basis(response, weights, n_classes), response.values.shape[1]
    _, tempered, *radial = basis.blocks(response.values, response.codes)
    spreads = standard_deviations(tempered, weights) + 1e-100
    blocks = [np.diag(1 / (spreads * np.sqrt(q)))]
    for values, centres in zip(radial, basis.centres, strict=True):
        root = inverse_root(gaussian_gram(centres, centres)).T
        total = covariance(values @ root, weights).trace() + 1e-100
        blocks.append(_RANK_WEIGHT * root / np.sqrt(total))
    # The untempered values take no part until the kernel is learned.
    mixing = np.pad(scipy.linalg.block_diag(*blocks), [(q, 0), (0, 0)]) / np.sqrt(2)
    count = min(N_FEATURES + q - 1, max(int(weights.sum()) // _ROWS_PER_FEATURE, q + 1))
    return FeatureMap(basis, mixing).principal(response, weights, count)
