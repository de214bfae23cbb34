"""An order of the rows that depends on their values alone."""

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, row_blocks
from kdrstat._numerics.moments import centred, mean
from kdrstat._numerics.whitening import column_scales

_NEGLIGIBLE_SKEWNESS = 1e-6  # rounding can give a symmetric column this much


def row_keys(*matrices: Floats, used: int = 0) -> Floats:
    """A number for each row: equal for equal rows, and the same in any units and origin."""
    keys = np.zeros(len(matrices[0]))
    for matrix in matrices:
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        generic = 2 + np.sin(np.arange(used + 1, used + matrix.shape[1] + 1) ** 2.0)
        factors = generic / np.where(high > low, high - low, 1)
        for rows in row_blocks(len(keys)):
            # A cumulative sum adds in one order, so equal rows round alike.
            terms = np.cumsum((matrix[rows] - low) * factors, axis=1)
            keys[rows] += terms[:, -1:].sum(axis=1)
        used += matrix.shape[1]
    return keys


def skewness_signs(columns: Floats, weights: Floats) -> Floats:
    """1 for a column that is skewed to the right, -1 to the left, and 0 if it is not skewed."""
    z = centred(columns, weights) / column_scales(columns, weights)
    skewness = mean(z * z * z, weights)
    return np.sign(skewness) * (np.abs(skewness) > _NEGLIGIBLE_SKEWNESS)


def rotation_free_keys(x: Floats) -> Floats:
    """A number for each row of a centred matrix that depends only on the rows' inner products."""
    radii = np.einsum("ij,ij->i", x, x) / x.shape[1]
    skew = x.T @ (radii - radii.mean()) / len(x)
    return radii + x @ skew


def neighbour_keys(x: Floats, factors: list[Ints], marks: Floats) -> Floats:
    """For each row i, the sum over the rows j of marks_j (x_i'x_j + the levels that they share).

    It is invariant to rotations of x and to renaming the levels, if the marks are.
    """
    keys = x @ (x.T @ marks)
    for codes in factors:
        keys += np.bincount(codes, marks)[codes]
    return keys


def inverse_permutation(order: Ints) -> Ints:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse


def ranked_by_keys(codes: Ints, keys: Floats, counts: Floats | None = None) -> Ints:
    """The codes renumbered by the mean key of their rows, so that labels cannot matter."""
    sums = np.bincount(codes, keys if counts is None else counts * keys)
    # Rounded, since a sum of copies and a product with their count differ in the last digits.
    means = (sums / (np.bincount(codes, counts) + 1e-300)).round(9)
    return np.argsort(np.argsort(means, kind="stable"))[codes]


def cells_of(*factors: Ints | None) -> Ints:
    """The crossed factors, numbered by their first row and not by label."""
    first, *others = (codes for codes in factors if codes is not None)
    for codes in others:
        first = first * (codes.max() + 1) + codes
    if not first.any():
        return first
    _, starts, position = np.unique(first, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(starts))[position]


def merged_rows(
    keys: Floats, numbers: list[Floats], factors: list[Ints], counts: Floats
) -> tuple[Ints, Ints]:
    """One of each distinct row in the order of the keys, and each row's place among those."""
    factors = [ranked_by_keys(codes, keys, counts) for codes in factors if codes.any()]
    order = np.lexsort([*factors, keys]) if factors else np.argsort(keys)
    alike = np.flatnonzero(np.diff(keys[order]) == 0)
    for column in (*numbers, *(codes[:, None] for codes in factors)):
        alike = alike[(column[order[alike]] == column[order[alike + 1]]).all(axis=1)]
    is_new = np.ones(len(keys), dtype=bool)
    is_new[alike + 1] = False
    positions = np.empty(len(keys), dtype=np.intp)
    positions[order] = np.cumsum(is_new) - 1
    return order[is_new], positions
