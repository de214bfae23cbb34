"""The Gaussian kernel exp(-|a - b|^2), on points already divided by their width."""

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, evenly_spaced

# Products of smaller kernel values are subnormal numbers, on which BLAS is very slow.
LOWEST_EXPONENT = -100.0


def gaussian_gram(a: Floats, b: Floats) -> Floats:
    """Kernel values between the rows of a (n, d) and b (m, d), both roughly centred."""
    d = a.shape[1]
    left, right = np.empty((d + 2, len(a))), np.empty((d + 2, len(b)))
    left[:d], left[d], left[d + 1] = a.T, np.einsum("ij,ij->i", a, a), -1.0
    right[:d], right[d], right[d + 1] = 2 * b.T, -1.0, np.einsum("ij,ij->i", b, b)
    exponent = left.T @ right
    if left[d].max(initial=0) + right[d + 1].max(initial=0) > -LOWEST_EXPONENT / 2:
        exponent.clip(LOWEST_EXPONENT, 0, out=exponent)
    return np.exp(exponent, out=exponent)


def median_distance(points: Floats, at_most: int = 1000) -> float:
    """The upper median of the distances between rows, or of the positive distances if it is 0."""
    squares = scipy.spatial.distance.pdist(
        points[evenly_spaced(len(points), at_most)], "sqeuclidean"
    )
    for values in (squares, squares[squares > 0]):
        if len(values) and (median := np.partition(values, len(values) // 2)[len(values) // 2]) > 0:
            return float(np.sqrt(median))
    return 1.0
