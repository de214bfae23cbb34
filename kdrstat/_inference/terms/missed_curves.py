"""Whether a fit without curves would predict clearly better with them."""

from typing import Any, NamedTuple

import numpy as np

from kdrstat._data.curve_basis import with_curves
from kdrstat._inference.cross_fit import CrossFit
from kdrstat._numerics.arrays import Ints
from kdrstat._numerics.moments import centred
from kdrstat._smoothing.additive import additive, most_predictable

# A gain is clear at so many standard errors, if it is also this share of the squared error.
_CLEAR, _WORTHWHILE = 2.0, 0.03
_NAMED_SHARE = 0.15  # a term is named if it has this share of the nonlinear parts' variance


class MissedCurves(NamedTuple):
    terms: Ints  # those with a nonlinear part, the largest first
    gain: float  # the share of the held-out squared error that curves explain


def missed_curves(cross_fit: CrossFit, d: int, n_jobs: Any) -> MissedCurves | None:
    """Additive fits to the held-out residuals, with and without curves, leaving out each row.

    In a fit to the response itself, a curved link would pass for curves.
    """
    plain, weights = cross_fit.data, cross_fit.data.weights
    if plain.terms.curves or not cross_fit.estimator.learns_curves:
        return None
    curved = with_curves(plain)[0]
    residuals = centred(cross_fit.held_out(d, n_jobs, means_only=True).residuals, weights)
    if not (curved.terms.curves and residuals.any()):
        return None
    linear, x = (each.terms.standardization(each.x, weights)(each.x) for each in (plain, curved))
    y = most_predictable(x, residuals, weights)
    straight, bent = (
        additive(linear, y, weights, plain.terms),
        additive(x, y, weights, curved.terms),
    )
    improvements = straight.left_out**2 - bent.left_out**2
    (gain,), (error,) = plain.design.mean_and_error(improvements[:, None])
    share = gain * plain.size / (weights @ residuals**2).sum()
    if gain <= _CLEAR * error or share < _WORTHWHILE:
        return None
    cosines = (curved.terms.columns[j][1:] for j in curved.terms.curves)
    sizes = np.array([weights @ (x[:, own] @ bent.slopes[own]) ** 2 for own in cosines])
    count = max(np.count_nonzero(sizes > _NAMED_SHARE * sizes.sum()), 1)
    return MissedCurves(np.array(curved.terms.curves)[np.argsort(-sizes)[:count]], float(share))
