"""The predictors' moments within slices of the response."""

from dataclasses import dataclass, replace

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.responses import SliceCounts
from kdrstat._methods.candidate import cell_means
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.row_keys import cells_of


def slice_response(data: Observations, n_slices: SliceCounts) -> Ints:
    """Within each group. By default max(8, p + 3) slices are asked for, as in R's dr."""
    # Codes may be held in a type too small to number the slices.
    cells = cells_of(data.response.codes, data.groups).astype(np.intp)
    counts = data.weights * (data.design.n_rows / data.size)
    return data.response.slices(cells, counts, n_slices or max(8, data.terms.n_linear + 3))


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
        return cls(z, data.weights, codes, sizes / sizes.sum(), cell_means(z, codes, data.weights))

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def between(self) -> Floats:
        """The covariance of the slices' means, which is SIR's candidate matrix."""
        return self.means.T @ (self.shares[:, None] * self.means)

    def along(self, directions: Floats) -> "Slices":
        return replace(self, z=self.z @ directions, means=self.means @ directions)

    def mean_squared_gap(self, centred: bool) -> Floats:
        """The mean over slices of (I - M)^2, where M is z's covariance or second moment there."""
        total, order = np.eye(self.z.shape[1]), np.argsort(self.codes, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(self.codes))[:-1])
        for rows, share, mean in zip(members, self.shares, self.means, strict=True):
            weights = self.weights[rows, None] / self.weights[rows].sum()
            root = (self.z[rows] - mean if centred else self.z[rows]) * np.sqrt(weights)
            # M = root' root, and the order of the products suits a slice of few rows or many.
            squared = np.linalg.multi_dot([root, root.T, root])
            total += root.T @ (share * (squared - 2 * root))
        return total
