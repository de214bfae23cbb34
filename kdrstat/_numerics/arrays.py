"""Array types, and row blocks that fit in cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]


def row_blocks(n_rows: int, size: int = 2048) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, n_rows, size))
