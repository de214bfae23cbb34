"""A table that is too large to hold, and is known only through sums over its rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._numerics.arrays import Floats, row_blocks, with_ones
from kdrstat._runtime.threads import block_sums
from kdrstat._sampling.design import Draw
from kdrstat._sampling.independent import Independent


class Partitions(Protocol):
    def summed(self, work: Callable[[Observations], Sequence[Any]]) -> Sequence[Any]:
        """Each of the work's results, added over blocks of the rows. It reads the table once."""


class InMemory(NamedTuple):
    data: Observations

    def summed(self, work: Callable[[Observations], Sequence[Any]]) -> Sequence[Any]:
        data, weights = self.data, self.data.weights

        def on_block(block: slice) -> Sequence[Any]:
            rows = np.arange(*block.indices(len(data)))
            return work(data.drawn(Draw(rows, Independent.of(weights[rows]))))

        return block_sums(on_block, row_blocks(len(data), 4096))


class Census(NamedTuple):
    n_used: int
    size: float  # the rows with their copies
    centre: Floats  # of the predictors
    covariance: Floats


def moment_sums(columns: Floats, weights: Floats) -> Floats:
    """[X, 1]' W [X, 1] for the columns X, which should be roughly centred to lose no digits."""
    padded = with_ones(columns)
    return padded.T @ (padded * weights[:, None])


def moments_from(sums: Floats) -> tuple[float, Floats, Floats]:
    """The total weight, the mean and the covariance."""
    size, centre = float(sums[-1, -1]), sums[-1, :-1] / sums[-1, -1]
    return size, centre, sums[:-1, :-1] / size - centre * centre[:, None]
