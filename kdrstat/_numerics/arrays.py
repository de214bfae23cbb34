"""Array types, and row blocks that fit in cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]


def row_blocks(n_rows: int, size: int = 2048) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, n_rows, size))


def evenly_spaced(n_rows: int, at_most: int) -> Ints:
    """Positions spread over all the rows: a subsample that needs no randomness."""
    count = min(n_rows, at_most)
    return (2 * np.arange(count) + 1) * n_rows // (2 * count)


def one_hot(codes: Ints, n_levels: int | None = None) -> Floats:
    """An indicator column for each of the levels, or for each code that occurs."""
    levels = np.unique(codes) if n_levels is None else np.arange(n_levels)
    return (codes[:, None] == levels).astype(float)


def row_products(a: Floats, b: Floats) -> Floats:
    """Every column of a times every column of b; those of b vary fastest."""
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)
