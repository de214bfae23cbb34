"""The outcomes from which the terms of numbers, classes or a kernel's features are tested.

None is chosen by how well the fit predicts it, which would favour the terms that the fit used.
"""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._data.response_kernels import FeatureMap
from kdrstat._families.outcomes import Observed, Outcome, indicators, joined, numbers
from kdrstat._families.student import Squares
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean, mid_ranks
from kdrstat._numerics.rounding import tied
from kdrstat._smoothing.likelihood import Rows
from kdrstat._smoothing.link import Link, ScoredRows

_MOST_FEATURES = 6


def _features(features: FeatureMap, origins: Floats, data: Observations) -> list[Outcome]:
    return [Outcome(column) for column in (features.factor(data.response) - origins).T]


def _normal_scores(knots: list[Floats], data: Observations) -> Floats:
    pairs = zip(data.response.numbers.T, knots, strict=True)
    return np.column_stack([np.interp(y, *own) for y, own in pairs])


def _ranks_and_spreads(knots: list[Floats], location: Link, data: Observations) -> list[Outcome]:
    """Each number's normal scores, and the signed roots of their residuals' products.

    For one number that is the absolute residual. Of many numbers, no two are multiplied.
    """
    scores = _normal_scores(knots, data)
    residuals, count = (scores - location(data.predictors)).T, len(knots)
    pairs = [
        (j, k) for j, k in combinations_with_replacement(range(count), 2) if count < 4 or j == k
    ]
    products = (residuals[j] * residuals[k] for j, k in pairs)
    spreads = [np.sign(each) * np.sqrt(np.abs(each)) for each in products]
    return [Outcome(column, is_mean=False) for column in [*scores.T, *spreads]]


def feature_outcomes(scored: ScoredRows, is_broad: bool) -> Observed:
    """The numbers and classes; and if the fit looked beyond the mean, the ranks and spreads."""
    data, n_classes = scored.data, scored.table.response.n_classes
    y, weights = data.response.numbers, data.weights
    if not (y.size or n_classes):
        features = data.response.broad_features(weights).principal(
            data.response, weights, _MOST_FEATURES
        )
        return partial(_features, features, mean(features.factor(data.response), weights))
    # Beside its ranks, a skewed number would let its few largest values decide the loadings.
    parts: list[Observed] = [partial(numbers, mean(y, weights), share=0.0 if is_broad else 1.0)]
    if n_classes:
        parts.append(partial(indicators, n_classes))
    if y.size and is_broad:
        knots = []
        for column in map(tied, y.T):
            values, first = np.unique(column, return_index=True)
            knots.append(np.array([values, scipy.special.ndtri(mid_ranks(column, weights)[first])]))
        rows = Rows.of(data, _normal_scores(knots, data), scored.groups)
        location = scored.link(scored.smooth(rows, Squares()).surface)
        parts.append(partial(_ranks_and_spreads, knots, location))
    return partial(joined, parts)
