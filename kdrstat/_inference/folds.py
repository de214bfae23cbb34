"""Cross-validation folds, and means over held-out rows."""

import numpy as np

from kdrstat._methods.records import Observations
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat.exceptions import KdrstatError

N_FOLDS = 5
_LEAST_ROWS = 10


def assign_folds(data: Observations, seed: int) -> Ints:
    """At random within each class. All copies of a row share a fold, so none can leak."""
    if len(data) < _LEAST_ROWS:
        raise KdrstatError(
            f"Cross-validation needs at least {_LEAST_ROWS} distinct rows, and there are "
            f"{len(data)}. Give d yourself."
        )
    folds = np.empty(len(data), dtype=np.intp)
    shuffled = np.random.default_rng(seed).random(len(data))
    folds[np.lexsort([shuffled, data.strata])] = np.arange(len(data)) % N_FOLDS
    return folds


def in_row_order(by_fold: list[Floats], folds: Ints) -> Floats:
    return np.concatenate(by_fold)[np.argsort(np.argsort(folds, kind="stable"))]


def mean_and_error(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Of each column, over rows that are taken to be independent."""
    size = weights.sum()
    means = weights @ values / size
    return means, np.sqrt(weights @ (values - means) ** 2 / (size * max(size - 1, 1)))
