"""A test that x and y are independent given z, from the products of their residuals."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kdrstat._data.responses import Response
from kdrstat._independence.adjustment.conditioning import (
    MOST_LEVELS,
    Adjustment,
    Conditions,
    adjust,
)
from kdrstat._independence.products import (
    N_RESAMPLES,
    Component,
    ProductTest,
    is_skewed,
    matched_permutation_test,
    permutation_test,
    sign_test,
)
from kdrstat._independence.residual_features import (
    MOST_FEATURES,
    ResidualFeatures,
    ResidualSide,
    leading_components,
    standardized,
)
from kdrstat._numerics.arrays import Floats, one_hot, row_products
from kdrstat._numerics.moments import centred, mid_ranks
from kdrstat._numerics.whitening import principal_axes
from kdrstat._row_caps import PERMUTED_ROWS
from kdrstat._sampling.design import SamplingDesign

# Calibrated on benchmarks/size_and_power.py: for each kind of dependence, its share of the level,
# a further share for a sign that varies with z, and how often the sign may change along a column.
_KINDS = {
    "location": (0.69, 0.09, 8),
    "shape of x": (0.07, 0.03, 3),
    "shape of y": (0.07, 0.03, 3),
    "spreads": (0.02, 0, 0),
}
# This bounds the work.
_MOST_MODULATED = 2


class ConditionalTest(NamedTuple):
    statistic: float
    pvalue: float
    component: str  # a key of _KINDS, perhaps after "varying "
    n_terms: int  # of the regression on z, its intercepts included
    n_strata: int | None  # within which the rows were permuted, if they were
    is_exact: bool  # the regression and the strata are the cells of z
    unexplained: tuple[float, float]  # the share of the variance that z leaves of x, and of y

    @property
    def null(self) -> str:
        return "three-moment chi-square" if self.n_strata is None else "permutation"


def _modulators(adjustment: Adjustment, given: Conditions, n_waves: int) -> list[Floats]:
    """Blocks of centred functions of z, with which a dependence may change its sign."""
    columns, factors, weights = adjustment.columns, [], adjustment.span.weights
    if adjustment.is_exact:
        columns, factors = given.numbers[:, :MOST_FEATURES], given.factors
        if len(factors) + columns.shape[1] > 1:
            factors = [adjustment.span.strata, *factors]
    blocks = [centred(one_hot(codes), weights) for codes in factors if codes.max() < MOST_LEVELS]
    for column in columns.T:
        waves = np.arange(1, min(n_waves + 1, len(np.unique(column))))
        cosines = np.cos(np.pi * np.outer(mid_ranks(column, weights), waves))
        blocks.append(standardized(cosines, weights) / waves**0.25)
    return [block for block in blocks if block.any()]


def _components(
    x: ResidualFeatures, y: ResidualFeatures, adjustment: Adjustment, given: Conditions
) -> list[tuple[str, Component]]:
    lefts = x.location, x.shape, x.location, x.spread
    rights, found = (y.location, y.location, y.shape, y.spread), []
    for name, left, right in zip(_KINDS, lefts, rights, strict=True):
        share, varying, n_waves = _KINDS[name]
        found.append((name, Component(left, right, share)))
        leading = leading_components(left, adjustment.span.weights, _MOST_MODULATED)
        for block in (blocks := _modulators(adjustment, given, n_waves) if varying else []):
            component = Component(row_products(leading, block), right, varying / len(blocks))
            found.append((f"varying {name}", component))
    return [(name, each) for name, each in found if each.left.size and each.right.size]


def _test_of_products(
    components: list[Component],
    sides: list[ResidualSide],
    adjustment: Adjustment,
    design: SamplingDesign,
    n_resamples: int,
    seed: int,
) -> ProductTest:
    """Test by random signs, or by permutations for a small table of cells or skewed products.

    If the rows are not exchangeable, a permutation test can only raise the p-value.
    """
    span, (left, right, _) = adjustment.span, components[0]
    is_small_table = adjustment.is_exact and len(left) <= PERMUTED_ROWS
    signs = partial(sign_test, components, design, span.leverages, span.residualize)
    counts = design.weights * (design.n_rows / design.size)
    if not (is_small_table and design.is_exchangeable) and not is_skewed(left, right, counts):
        return signs()
    fit = components, design.rowwise, span.leverages
    if span.strata.any():
        found = permutation_test(*fit, span.strata, n_resamples, seed)
    else:
        predictions = [side.prediction(span) for side in sides]
        found = matched_permutation_test(*fit, predictions, n_resamples, seed)
    return found if design.is_exchangeable else max(signs(), found, key=lambda each: each.pvalue)


def conditional_test(
    x: Response,
    y: Response,
    given: Conditions,
    design: SamplingDesign,
    n_resamples: int = N_RESAMPLES,
    seed: int = 0,
) -> ConditionalTest:
    weights = design.weights
    sides = [ResidualSide(x, weights), ResidualSide(y, weights)]
    adjustment = adjust(sides, given, design)
    span, is_exact = adjustment.span, adjustment.is_exact
    unexplained = sides[0].unexplained(span), sides[1].unexplained(span)
    features = [side.features(span) for side in sides]
    if all(each.spread.size for each in features):
        adjustment.extend(np.hstack([each.spread for each in features]))
    on_x, on_y = (each.residualized(span) for each in features)
    n_terms = len(weights) - span.residual_df
    if not (on_x.location.size and on_y.location.size):
        return ConditionalTest(0.0, 1.0, "location", n_terms, None, is_exact, unexplained)
    named = _components(on_x, on_y, adjustment, given)
    components = [component for _, component in named]
    found = _test_of_products(components, sides, adjustment, design, n_resamples, seed)
    name = named[found.component][0]
    return ConditionalTest(*found[:2], name, n_terms, found.n_strata, is_exact, unexplained)


def principal_coordinates(factor: Floats) -> Floats:
    """A kernel's leading principal components, as predictors that stand for its objects."""
    variances, axes = principal_axes(factor, np.ones(len(factor)), np.ones(factor.shape[1]))
    return factor @ axes[:, variances > 1e-4 * variances.max()][:, -MOST_FEATURES:]
