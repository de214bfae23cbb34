"""The predictors' moments within slices of the response."""

from dataclasses import dataclass

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._sample.observations import Observations
from kdrstat._sample.ordering import cells_of
from kdrstat._sample.responses import SliceCounts


def slice_response(data: Observations, n_slices: SliceCounts) -> Ints:
    """Within each group. By default max(8, p + 3) slices are asked for, as in R's dr."""
    cells = cells_of(data.response.codes, data.groups)
    return data.response.slices(cells, data.weights, n_slices or max(8, data.x.shape[1] + 3))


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

    @property
    def between(self) -> Floats:
        """The covariance of the slices' means, which is SIR's candidate matrix."""
        return self.means.T @ (self.shares[:, None] * self.means)

    def second_moments(self) -> Floats:
        """The mean of z z' in each slice; (H, p, p)."""
        rows = (
            self.z * np.sqrt(self.weights / self.weights.sum() / self.shares[self.codes])[:, None]
        )
        return np.array([(part := rows[self.codes == j]).T @ part for j in range(len(self))])

    def covariances(self) -> Floats:
        return self.second_moments() - self.means[:, :, None] * self.means[:, None, :]
