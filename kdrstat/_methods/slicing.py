"""Slices of the response by the rule of R's dr: ties are never split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kdrstat._methods.records import Observations
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat.exceptions import KdrstatError

SliceCounts = int | Sequence[int] | None


def slice_values(values: Floats, weights: Floats, count: int) -> Ints:
    """Codes 0, 1, ... in increasing order of the values; there may be more or fewer than asked."""
    _, position = np.unique(values, return_inverse=True)
    reached = np.cumsum(np.bincount(position, weights))
    if len(reached) <= count:
        return position
    size, last = max(1, reached[-1] // count), len(reached) - 1
    ends = [min(int(np.searchsorted(reached, size)), last)]
    while reached[ends[-1]] < reached[-1] - 2:
        ends.append(min(int(np.searchsorted(reached, reached[ends[-1]] + size)), last))
    return np.searchsorted(ends[:-1], position)


def slice_response(data: Observations, n_slices: SliceCounts) -> Ints:
    """Cells of the groups and classes, each cut further by every numeric response in turn."""
    p, q = data.x.shape[1], data.y.shape[1]
    if not isinstance(n_slices, Sequence):
        n_slices = [math.ceil((n_slices or max(8, p + 3)) ** (1 / q) - 1e-9) for _ in range(q)]
    if len(n_slices) != q:
        raise KdrstatError(
            f"n_slices lists {len(n_slices)} counts for {q} numeric responses. "
            "Give one count, or one for each."
        )
    cells = data.strata
    for column, count in zip(data.y.T, n_slices, strict=True):
        finer, used = np.empty_like(cells), 0
        for cell in range(cells.max() + 1):
            rows = cells == cell
            finer[rows] = used + slice_values(column[rows], data.weights[rows], count)
            used = finer[rows].max() + 1
        cells = finer
    return cells


@dataclass(frozen=True)
class Slices:
    z: Floats
    weights: Floats
    codes: Ints
    shares: Floats  # (H,)
    means: Floats  # (H, p)

    @classmethod
    def of(cls, z: Floats, data: Observations, n_slices: SliceCounts) -> "Slices":
        codes = slice_response(data, n_slices)
        sizes = np.bincount(codes, data.weights)
        sums = np.column_stack([np.bincount(codes, data.weights * column) for column in z.T])
        return cls(z, data.weights, codes, sizes / sizes.sum(), sums / sizes[:, None])

    def __len__(self) -> int:
        return len(self.shares)

    def second_moments(self) -> Floats:
        """The mean of z z' in each slice; (H, p, p)."""
        rows = (
            self.z * np.sqrt(self.weights / self.weights.sum() / self.shares[self.codes])[:, None]
        )
        return np.array([(part := rows[self.codes == j]).T @ part for j in range(len(self))])

    def covariances(self) -> Floats:
        return self.second_moments() - self.means[:, :, None] * self.means[:, None, :]
