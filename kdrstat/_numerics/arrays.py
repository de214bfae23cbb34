"""Array types, and row blocks that fit in cache."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from kdrstat._runtime.threads import block_map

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
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), a.shape[1] * b.shape[1])


def blocks_of(x: Floats) -> Iterator[slice]:
    """Slices of x's rows, long enough that threads do not queue for the interpreter lock."""
    return row_blocks(len(x), max(2048, 2**17 // max(x.shape[1], 1)))


def by_blocks(work: Callable[[slice], Floats], x: Floats, *shape: int) -> Floats:
    """An array with a row for each of x's, filled block by block."""
    result = np.empty((len(x), *shape))

    def fill(rows: slice) -> None:
        result[rows] = work(rows)

    block_map(fill, blocks_of(x))
    return result


def taken(x: Floats, rows: Ints) -> Floats:
    """x[rows]. If x is long and lies column by column, it is quicker to gather it that way."""
    if len(rows) < 2**16 or not x.flags.f_contiguous:
        return x[rows]
    columns = np.empty((x.shape[1], len(rows)))
    block_map(lambda j: np.take(x[:, j], rows, out=columns[j], mode="wrap"), range(len(columns)))
    return columns.T


def with_ones(x: Floats) -> Floats:
    padded = np.ones((len(x), x.shape[1] + 1))
    padded[:, :-1] = x
    return padded


def label_sums(labels: Ints, factors: Floats, values: Floats) -> Floats:
    """For each label, the sum of factors * values (n, ...) over its rows."""
    matrix = scipy.sparse.csc_array((factors, labels, np.arange(len(labels) + 1)))
    return (matrix @ values.reshape(len(labels), -1)).reshape(-1, *values.shape[1:])
