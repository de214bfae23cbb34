"""HSIC tests for rows that cannot be permuted: weighted, clustered or in a series.

Under independence each sampled unit's sum of centred feature products has mean 0, so the units get
random signs. That preserves any dependence within a unit, whatever its size.
"""

from functools import partial
from typing import Any

import numpy as np

from kdrstat._independence.design_effects import without_design_effects
from kdrstat._independence.marginal import (
    HsicTest,
    Resampling,
    least_pvalue_test,
    permuted_statistics,
)
from kdrstat._independence.products import (
    Component,
    is_skewed,
    permutation_test,
    sign_test,
    unit_products,
)
from kdrstat._independence.residual_features import leading_components
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.least_squares.span import Span
from kdrstat._numerics.moments import centred
from kdrstat._sampling.design import SamplingDesign
from kdrstat.exceptions import KdrstatError

# These bound the work.
_MOST_ENTRIES, _LEAST_PRODUCTS, _MOST_PRODUCTS, _MOST_DRAWN_UNITS = 2**24, 16, 1024, 1000


def _component(pair: tuple[Floats, Floats], share: float, design: SamplingDesign) -> Component:
    """The leading principal components of both kernels."""
    weights = design.weights
    count = np.clip(_MOST_ENTRIES // len(weights), _LEAST_PRODUCTS, _MOST_PRODUCTS)
    narrow, wide = sorted((centred(f, weights) for f in pair), key=lambda f: f.shape[1])
    narrow = leading_components(narrow, weights, int(count**0.5))
    wide = leading_components(wide, weights, count // narrow.shape[1])
    sides = (narrow, wide), (wide, narrow)
    rescaled = (
        without_design_effects(a, leading_components(b, weights, 1), design) for a, b in sides
    )
    return Component(next(rescaled), next(rescaled), share)


def _random_sign_statistics(sums: list[Floats], rng: Any, count: int) -> Floats:
    signs = rng.choice([-1.0, 1.0], (count, len(sums[0])))
    return np.column_stack([((signs @ each) ** 2).sum(axis=1) for each in sums])


def _random_sign_pvalue(
    components: list[Component], design: SamplingDesign, span: Span, resampling: Resampling
) -> float:
    units = [unit_products(each, design, span.leverages, span.residualize) for each in components]
    observed = [(sums.sum(axis=0) ** 2).sum() for sums, _, _ in units]
    restored = [sums / np.sqrt(1 - h.clip(max=0.9))[:, None] for sums, _, h in units]
    draws = permuted_statistics(partial(_random_sign_statistics, restored), resampling)
    return least_pvalue_test(np.vstack([observed, draws]), np.array([c.share for c in components]))


def design_based_test(
    pairs: list[tuple[Floats, Floats]],
    shares: Floats,
    design: SamplingDesign,
    null: str,
    resampling: Resampling,
) -> HsicTest:
    """Test the pairs of kernel factors. The statistic is the first pair's weighted HSIC."""
    if null not in ("auto", "permutation"):
        raise KdrstatError(
            f"The {null} null assumes independent rows of equal weight. Leave null at 'auto'."
        )
    weights, (x, y) = design.weights, pairs[0]
    components = [_component(*each, design) for each in zip(pairs, shares, strict=True)]
    span = Span(weights, np.zeros(len(weights), dtype=np.intp))
    if null == "permutation" or design.n_units <= _MOST_DRAWN_UNITS:
        null, pvalue = "permutation", _random_sign_pvalue(components, design, span, resampling)
    else:
        null = "three-moment chi-square"
        pvalue = sign_test(components, design, span.leverages, span.residualize).pvalue
    leading = (leading_components(block, weights, 1) for block in components[0][:2])
    if is_skewed(next(leading), next(leading), weights * (design.n_rows / design.size)):
        # Rare events that fail to coincide would pass for dependence under random signs.
        fit = components, design.rowwise, span.leverages, span.strata
        pvalue = max(pvalue, permutation_test(*fit, *resampling[:2]).pvalue)
    statistic = np.sum(((centred(x, weights).T * weights) @ y / design.size) ** 2)
    return HsicTest(float(statistic), pvalue, null, [y.shape[1], x.shape[1]])
