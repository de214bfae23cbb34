"""A test that the hazard does not depend on x, given z: a score test on the risk sets.

Features of x are multiplied by the martingale residuals of a Cox model on functions of z. The
censoring may depend on x and z in any way.
"""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.responses import KernelFactor, Response
from kdrstat._data.terms import Terms
from kdrstat._families.censored.hazard import Hazard
from kdrstat._independence.adjustment.conditioning import Conditions, adjust
from kdrstat._independence.conditional import ConditionalTest
from kdrstat._independence.products import Component, is_skewed, permutation_test, sign_test
from kdrstat._independence.residual_features import ResidualSide
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.least_squares.span import NEGLIGIBLE, Span
from kdrstat._numerics.row_keys import cells_of
from kdrstat._sampling.design import SamplingDesign
from kdrstat._smoothing.likelihood import Rows
from kdrstat._smoothing.smooth import bounded_working

# Each kind of dependence's share of the level.
_SHARES = {"location": 0.6, "shape of x": 0.25, "varying location": 0.15}
_STEPS, _LONGEST_STEP = 4, 1.5


def _cox_fit(family: Hazard, rows: Rows, terms: Floats, strata: Ints) -> tuple[Floats, Span]:
    """The martingale residuals near the partial likelihood's maximum, and the last regression.

    The strata can be too many for the smoother's columns, so they are swept out.
    """
    eta = family.start(rows.y)
    for _ in range(_STEPS):
        score, information = bounded_working(family.refitted(rows, eta), rows.y, eta)
        span = Span(rows.weights * information[:, 0], strata)
        span.add(span.new_axes(terms))
        left = span.residualize(eta + score / information)
        eta = eta + (score / information - left).clip(-_LONGEST_STEP, _LONGEST_STEP)
    return left * information, span


def hazard_test(
    x: Response,
    times: Response,
    given: Conditions,
    design: SamplingDesign,
    n_resamples: int,
    seed: int,
) -> ConditionalTest:
    weights = design.weights
    sides = [
        ResidualSide(x, weights),
        ResidualSide(KernelFactor.of(times.columns(weights)), weights),
    ]
    adjustment = adjust(sides, given, design)
    features, on_z = sides[0].features(adjustment.span), adjustment.span
    data = Observations(adjustment.z, times, design, Terms.single_columns(0))
    rows = (family := Hazard.of(data)).rows(data)
    period, subjects = rows.covariates, rows.subjects
    terms = np.hstack([(on_z.basis / on_z.roots)[subjects], adjustment.columns[subjects] * period])
    strata = cells_of(np.searchsorted(family.cuts, rows.y[:, 1]), on_z.strata[subjects])
    residuals, span = _cox_fit(family, rows, terms, strata)
    location, shape = features.location[subjects], features.shape[subjects]
    blocks = map(span.residualize, (location, shape, span.residualize(location) * period))
    components = {
        name: Component(block, residuals, share)
        for (name, share), block in zip(_SHARES.items(), blocks, strict=True)
        if (block**2).sum() > NEGLIGIBLE * len(block)
    }
    size = len(rows) - span.residual_df
    unexplained = sides[0].unexplained(on_z), sides[1].unexplained(on_z)
    if "location" not in components:
        return ConditionalTest(0.0, 1.0, "location", size, None, False, unexplained)
    listed = list(components.values())
    found = sign_test(listed, rows.design, span.leverages, span.residualize)
    if is_skewed(listed[0].left, residuals, rows.weights * (rows.design.n_rows / rows.design.size)):
        fit = listed, rows.design.rowwise, span.leverages, span.strata
        found = max(found, permutation_test(*fit, n_resamples, seed), key=lambda each: each.pvalue)
    name = list(components)[found.component]
    return ConditionalTest(*found[:2], name, size, found.n_strata, False, unexplained)
