"""The scale on which the kernel sees a skewed covariate: halfway to its normal scores.

On the raw scale no one width suits both the bulk and the tail. The part of the covariate's effect
that the link then misses is credited to predictors that correlate with it. The link's linear part
keeps the raw scale.
"""

from dataclasses import replace

import numpy as np
import scipy

from kdrstat._data.curve_basis import Curve
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import covariance, mid_ranks
from kdrstat._numerics.rounding import tied
from kdrstat._smoothing.likelihood import Rows

# For the leading columns of some points: ranks on the scale of normal scores, or None.
Warps = tuple[Curve | None, ...]

# A column that correlates so well with its normal scores would hardly change.
_NEARLY_NORMAL = 0.95


def _warp(values: Floats, weights: Floats) -> Curve | None:
    values = tied(values)
    scores = scipy.special.ndtri(mid_ranks(values, weights))
    spread = covariance(np.column_stack([values, scores]), weights)
    if not np.ptp(values) or spread[0, 1] ** 2 >= _NEARLY_NORMAL**2 * spread.diagonal().prod():
        return None
    curve = Curve.of(values, weights)
    distinct, first = np.unique(values, return_index=True)
    return replace(curve, ranks=scores[first][np.searchsorted(distinct, curve.knots)])


def covariate_warps(rows: Rows) -> Warps:
    """A warp for each covariate that is a term of one column and is far from normal."""
    is_alone = rows.members @ rows.members.sum(axis=0) == 1
    pairs = zip(rows.covariates.T, is_alone, strict=True)
    warps = tuple(_warp(values, rows.weights) if alone else None for values, alone in pairs)
    return warps if any(warps) else ()


def after(d: int, warps: Warps) -> Warps:
    """The same warps, for points that have d more columns in front."""
    return (None,) * d + warps if warps else ()


def warped(points: Floats, warps: Warps) -> Floats:
    if not warps:
        return points
    points = points.copy()
    for column, curve in zip(points.T, warps, strict=False):
        if curve:
            column[:] = (column + curve.rank(column)) / 2
    return points
