"""subspace_distance(): distances between two subspaces."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import one_of
from kdrstat._numerics import subspace
from kdrstat._numerics.arrays import Floats
from kdrstat._results.fit import Fit
from kdrstat._results.pooled import Pooled
from kdrstat.exceptions import KdrstatError

_METRICS: dict[str, Callable[[Floats, Floats], Any]] = {
    "frobenius": subspace.projector_distance,
    "angle": subspace.largest_angle,
    "vector": lambda a, b: 1 - subspace.vector_correlation(a, b),
    "trace": lambda a, b: 1 - subspace.trace_correlation(a, b),
}


def _basis(value: Any) -> Floats:
    try:
        basis = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        basis = np.empty(0)
    if basis.ndim not in (1, 2) or not len(basis) or not np.isfinite(basis).all():
        raise KdrstatError("A subspace must be a fit, or a finite array with a row per predictor.")
    basis = basis[:, None] if basis.ndim == 1 else basis
    if basis.size and np.linalg.matrix_rank(basis, rtol=1e-15) < basis.shape[1]:
        raise KdrstatError("The columns of a basis must be linearly independent. Drop the others.")
    return basis


def subspace_distance(a: Any, b: Any, *, metric: str = "frobenius") -> float:
    """The distance between two subspaces, each a fit or a (p, d) array of basis columns.

    Parameters
    ----------
    a, b : Fit, Pooled or array
    metric : {"frobenius", "angle", "vector", "trace"}
        The Frobenius norm of the difference between the orthogonal projectors; the largest
        principal angle in degrees; or 1 less the vector or the trace correlation. With unequal
        dimensions, the last three compare the smaller subspace with its image in the larger.

    Returns
    -------
    float

    Examples
    --------
    >>> from kdrstat import subspace_distance
    >>> round(subspace_distance([1, 0], [1, 1], metric="angle"))
    45
    """
    measure = _METRICS[one_of("metric", metric, _METRICS)]
    a, b = (each.directions if isinstance(each, Fit | Pooled) else each for each in (a, b))
    if all(
        isinstance(each, pd.DataFrame | pd.Series) and not isinstance(each.index, pd.RangeIndex)
        for each in (a, b)
    ):
        if set(a.index) != set(b.index):
            odd = a.index.symmetric_difference(b.index, sort=False)[0]
            raise KdrstatError(f"Only one subspace has the predictor {odd!r}. Use the same ones.")
        b = b.loc[a.index]
    a, b = _basis(a), _basis(b)
    if len(a) != len(b):
        raise KdrstatError(
            f"The subspaces need the same predictors, and have {len(a)} and {len(b)}."
        )
    if metric != "frobenius" and not (a.size and b.size):
        raise KdrstatError("A subspace with d = 0 has no angles. Use metric='frobenius'.")
    return float(measure(a, b))
