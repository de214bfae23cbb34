"""Simple and general contour regression (Li, Zha and Chiaromonte 2005).

Differences between rows along which the response hardly changes are nearly orthogonal to the
central subspace.
"""

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._methods.candidate import from_spectrum, ordered_eigen, sphere
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.whitening import whitening
from kdrstat._runtime.progress import advance
from kdrstat.exceptions import KdrstatError

MAX_ROWS = {"simple": 5000, "general": 1500}


def _tube_variances(z: Floats, y: Floats, weights: Floats, radius: float) -> Floats:
    """The response's variance among the rows near the line through each pair i < j."""
    n = len(z)
    variances = np.zeros((n, n))
    moments = weights[:, None] * np.column_stack([np.ones(n), (y**2).sum(axis=1), y])
    for i in range(n - 1):
        offsets = z - z[i]
        lengths = (offsets**2).sum(axis=1)
        along = offsets[i + 1 :] / np.sqrt(lengths[i + 1 :, None] + 1e-300) @ offsets.T
        sums = (np.square(along, out=along) >= lengths - radius**2) @ moments
        means = sums[:, 1:] / sums[:, :1]
        variances[i, i + 1 :] = means[:, 0] - (means[:, 1:] ** 2).sum(axis=1)
        advance(of=n - 1)
    return variances


def _contour_pairs(change: Floats, weights: Floats, proportion: float) -> Floats:
    """Symmetric weights on the given share of the pairs with the least change, ties included."""
    upper = ~np.tri(len(change), dtype=bool)
    pairs = np.outer(weights, weights) * upper
    limit = np.quantile(change[upper], proportion, weights=pairs[upper], method="inverted_cdf")
    pairs *= np.isfinite(change) & (change <= limit * (1 + 1e-9) + 1e-13)
    return pairs + pairs.T


def check_request(
    data: Observations,
    d: int,
    variant: str = "simple",
    tube_radius: float | None = None,
    **options: float,
) -> None:
    if len(data) > MAX_ROWS[variant]:
        raise KdrstatError(
            f"{variant.capitalize()} contour regression compares all pairs of rows, and is limited "
            f"to {MAX_ROWS[variant]:,}, not {len(data):,}. Use subset= or method='directional'."
        )
    if variant == "simple" and tube_radius is not None:
        raise KdrstatError("tube_radius belongs to variant='general'. Add that, or leave it out.")


def fit(
    data: Observations,
    d: int,
    variant: str = "simple",
    proportion: float = 0.1,
    tube_radius: float | None = None,
) -> Model:
    (z, matrix), weights, p = sphere(data), data.weights, data.x.shape[1]
    facts = {"variant": variant, "proportion": proportion}
    if variant == "simple":
        change = data.response.squared_gaps(weights)
    else:
        # By default a tube holds about 5% of normal rows.
        radius = tube_radius or float(np.sqrt(1.5 * scipy.special.chdtri(max(p - 1, 1), 0.95)))
        y = data.response.columns(weights)
        change = _tube_variances(z, whitening(y, weights)(y), weights, radius)
        facts["tube_radius"] = radius
    pairs = _contour_pairs(change, weights, proportion)
    spread = 2 * z.T @ (pairs.sum(axis=1)[:, None] * z - pairs @ z) / pairs.sum()
    return from_spectrum(*ordered_eigen(2 * np.eye(p) - spread, False), matrix, d, facts)
