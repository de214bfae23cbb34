"""Whether a fit without curves would predict clearly better with them."""

from typing import Any, NamedTuple

import numpy as np

from kdrstat._families.registry import kind_of
from kdrstat._inference.cross_fit import CrossFit
from kdrstat._inference.dimension import held_out_losses
from kdrstat._inference.term_tests import holm
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._sample.curves import with_curves
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.additive import additive, most_predictable
from kdrstat._smoothing.residuals import working_residuals
from kdrstat._smoothing.smooth import smooth

# A gain is clear at so many standard errors, if it is also this share of the loss.
_CLEAR, _WORTHWHILE = 2.0, 0.03
_MOST_DIRECTIONS, _LEVEL = 2, 0.05


class MissedCurves(NamedTuple):
    terms: Ints  # that bend, the clearest first
    gain: float  # the share of the held-out loss that curves save


def _is_clear(gains: Floats, data: Observations) -> bool:
    gain, error = data.design.mean_and_error(gains[:, None])
    return bool(gain[0] > _CLEAR * error[0])


def _additive_fit_bends(plain: Observations, curved: Observations) -> bool:
    """By leaving out each row, which is cheap. A curved link alone can pass for curves here."""
    family = kind_of(plain).family(plain)
    rows = family.rows(plain)
    targets, weights = working_residuals(smooth(rows.covariates, rows, family), len(plain))
    columns = [each.terms.standardization(each.x, each.weights)(each.x) for each in (plain, curved)]
    y, weights = most_predictable(columns[1], targets, weights), weights * plain.weights.mean()
    straight, bent = (
        additive(x, y, weights, each.terms).left_out ** 2
        for x, each in zip(columns, (plain, curved), strict=True)
    )
    return _is_clear((straight - bent) * weights / plain.weights, plain)


def _bent_terms(cross_fit: CrossFit, d: int) -> Ints:
    data, model = cross_fit.data, cross_fit.estimator.fit(cross_fit.data, d, rough=True)
    if model.kernels is None:
        return np.arange(0)
    cosines = [data.terms.columns[j][1:] for j in data.terms.curves]
    pvalues = model.kernels.influence(data).tests(cosines, model.n_determined).pvalue
    count = max(np.count_nonzero(holm(pvalues) < _LEVEL), 1)
    return np.array(data.terms.curves)[np.argsort(pvalues)[:count]]


def missed_curves(cross_fit: CrossFit, d: int, n_jobs: Any) -> MissedCurves | None:
    """An additive fit raises the question, and refits with curves on the same folds settle it."""
    estimator, plain = cross_fit.estimator, cross_fit.data
    if plain.terms.curves or not estimator.learns_curves:
        return None
    curved = with_curves(plain)[0]
    if not (curved.terms.curves and _additive_fit_bends(plain, curved)):
        return None
    refits = CrossFit(estimator, curved, cross_fit.folds)
    tried = [refits.held_out(k + 1, n_jobs) for k in range(np.clip(d, 1, _MOST_DIRECTIONS))]
    losses = held_out_losses([cross_fit.held_out(d, n_jobs), *tried])
    gains = losses[:, :1] - losses[:, 1:]
    best = int((means := plain.weights @ gains / plain.size).argmax())
    # Twice the loss is the log of a mean squared error, as in the choice of d.
    if (gain := -np.expm1(-2 * means[best])) < _WORTHWHILE or not _is_clear(gains[:, best], plain):
        return None
    terms = _bent_terms(refits, best + 1)
    return MissedCurves(terms, float(gain)) if len(terms) else None
