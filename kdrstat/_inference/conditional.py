"""A test that x and y are independent given z, from the products of their residuals."""

from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._checks import refuse_beyond_memory
from kdrstat._inference.adjustment import Adjustment
from kdrstat._inference.products import (
    Component,
    permutation_test,
    sign_test,
    similar_rows,
    skewness,
)
from kdrstat._methods.model import TestRow
from kdrstat._numerics.arrays import Floats, Ints, one_hot, row_products
from kdrstat._numerics.moments import centred, mid_ranks, standard_deviations
from kdrstat._numerics.span import NEGLIGIBLE, Span
from kdrstat._numerics.whitening import column_scales, principal_axes
from kdrstat._sample.design import SamplingDesign
from kdrstat._sample.observations import Observations
from kdrstat._sample.ordering import cells_of, row_keys
from kdrstat._sample.responses import Classes, Numeric, Response

N_RESAMPLES = 999
# Calibrated on benchmarks/size_and_power.py: each kind of dependence's share of the level;
_SHARES = {
    "location": 0.72,
    "shape of x": 0.08,
    "shape of y": 0.08,
    "spreads": 0.02,
    "varying": 0.1,
}
# the skewness of the summed products up to which random signs give the right tails;
_MOST_SKEWNESS = 0.05
# the weight of the residual's finer features beside its size; and the share of equal values from
# which a column counts as tied.
_WAVE_WEIGHT, _MOST_TIED = 0.8, 0.15
# Fitting a mean for each cell of z then costs at most a fifth of the rows.
_ROWS_PER_CELL = 5
_LACK_OF_FIT_LEVEL = 0.01
# These bound the work.
_MOST_FEATURES, _MOST_MODULATED, _N_WAVES, _MOST_LEVELS = 16, 2, 8, 50
_MOST_TERM_ROWS, _MOST_PERMUTED_ROWS = 20_000, 5_000


class Given(NamedTuple):
    numbers: Floats
    factors: list[Ints]


class ConditionalTest(NamedTuple):
    statistic: float
    pvalue: float
    component: str  # a key of _SHARES
    n_terms: int  # of the regression on z, its intercepts included
    n_strata: int | None  # within which the rows were permuted, if they were
    is_exact: bool  # the regression and the strata are the cells of z
    unexplained: tuple[float, float]  # the share of the variance that z leaves of x, and of y

    @property
    def null(self) -> str:
        return "three-moment chi-square" if self.n_strata is None else "permutation"


def _standardized(columns: Floats, weights: Floats) -> Floats:
    return centred(columns, weights) / column_scales(columns, weights)


def _leading(columns: Floats, weights: Floats, count: int) -> Floats:
    if columns.shape[1] <= count:
        return columns
    return columns @ principal_axes(columns, weights, np.ones(columns.shape[1]))[1][:, -count:]


class _Features(NamedTuple):
    location: Floats
    spread: Floats
    shape: Floats  # the spread, and finer features


class _Side:
    """Its numeric columns, and the `labels` of its classes or of its kernel."""

    def __init__(self, response: Response, weights: Floats) -> None:
        self.weights, self.numbers = weights, _standardized(response.numbers, weights)
        self.ranks, ties = self.numbers.copy(), np.zeros(self.numbers.shape[1])
        for j, column in enumerate(self.numbers.T):
            self.ranks[:, j] = mid_ranks(column, weights)
            ties[j] = np.unique(column, return_counts=True)[1].max() / len(column)
        self.is_tied, self.labels = ties > _MOST_TIED, self.numbers[:, :0]
        if response.n_classes or not self.numbers.size:
            rest = Classes.of(response.codes) if self.numbers.size else response
            labels = rest.broad_features(weights).targets(rest, weights)[:, :_MOST_FEATURES]
            self.labels = labels / (standard_deviations(labels, weights).max() + 1e-100)

    @property
    def targets(self) -> Floats:
        return _leading(np.hstack([self.numbers, self.labels]), self.weights, _MOST_FEATURES)

    def unexplained(self, span: Span) -> float:
        total = span.weights @ self.targets**2
        return float((span.remainder(self.targets) ** 2).sum() / (total.sum() + 1e-100))

    def rescale(self, span: Span) -> None:
        """Take normal scores where they leave less noise, and with lighter tails."""
        scores = _standardized(scipy.special.ndtri(self.ranks), self.weights)
        plain, ranked = (span.residualize(each) ** 2 for each in (self.numbers, scores))
        ratio = self.weights @ ranked / (self.weights @ plain + 1e-100)
        is_lighter = self.weights @ ranked**2 < ratio**2 * (self.weights @ plain**2)
        is_better = is_lighter & (ratio < 1 - 1e-6)
        self.numbers = np.where(is_better, scores, self.numbers)

    def features(self, span: Span) -> _Features:
        """Functions of the side and z that show its location, and its shape.

        They are functions of the residual, so that z has little effect on them. With many ties
        the residual would trace the fitted values, and the value itself serves better.
        """
        weights = self.weights
        # Leverage shrinks both sides' residuals alike, which their sizes would show.
        noise = span.residualize(self.numbers)
        noise /= np.sqrt(np.maximum(1 - span.leverages, 0.01))[:, None]
        fitted, spreads = (
            centred(self.numbers - noise, weights),
            standard_deviations(noise, weights),
        )
        noise /= np.where(spreads**2 > NEGLIGIBLE, spreads, np.inf)
        bent = 2.5 * np.tanh(np.where(self.is_tied, self.numbers, noise) / 2.5)
        size, free = _standardized(bent**2, weights), ~self.is_tied
        # The square of a side is that of its residual, plus twice this product.
        slope = bent * np.tanh(
            fitted / np.hypot(standard_deviations(fitted, weights), spreads / 2 + 1e-100)
        )
        angles = np.pi * scipy.special.ndtr(noise[:, free])
        waves = (_WAVE_WEIGHT * np.cos(k * angles) for k in (3, 4))
        location = np.hstack([np.where(free, bent, self.numbers), self.labels])
        blocks = location, size, np.hstack([size, 1.5 * slope[:, free], *waves])
        return _Features(*(_leading(block, weights, _MOST_FEATURES) for block in blocks))


def _residual_features(features: _Features, span: Span) -> _Features:
    """The others are also freed of the location, so that their tests are nearly independent."""
    location, *others = map(span.remainder, features)
    location = location[:, (location**2).mean(axis=0) > NEGLIGIBLE]
    others = [each - location @ np.linalg.lstsq(location, each, rcond=1e-6)[0] for each in others]
    kept = (each[:, (each**2).mean(axis=0) > 1e-4] / span.roots for each in others)
    return _Features(location / span.roots, *kept)


def _modulators(columns: Floats, factors: list[Ints], weights: Floats) -> list[Floats]:
    """Blocks of centred functions of z, with which a dependence may change its sign."""
    blocks = [centred(one_hot(codes), weights) for codes in factors if codes.max() < _MOST_LEVELS]
    for column in columns.T:
        waves = np.arange(1, min(_N_WAVES + 1, len(np.unique(column))))
        cosines = np.cos(np.pi * np.outer(mid_ranks(column, weights), waves))
        blocks.append(_standardized(cosines, weights) / waves**0.25)
    return [block for block in blocks if block.any()]


def _components(
    x: _Features, y: _Features, modulators: list[Floats], weights: Floats
) -> list[tuple[str, Component]]:
    pairs = {"location": (0, 0), "shape of x": (2, 0), "shape of y": (0, 2), "spreads": (1, 1)}
    found = [(name, Component(x[i], y[j], _SHARES[name])) for name, (i, j) in pairs.items()]
    leading = _leading(x.location, weights, _MOST_MODULATED)
    for block in modulators:
        share = _SHARES["varying"] / len(modulators)
        found.append(("varying", Component(row_products(leading, block), y.location, share)))
    return [(name, each) for name, each in found if each.left.size and each.right.size]


def _regressors(given: Given, weights: Floats) -> tuple[Floats, Ints]:
    """Standardised columns, and the strata of a factor with too many levels for indicators."""
    factors = sorted(map(cells_of, given.factors), key=lambda codes: int(codes.max()))
    strata = np.zeros(len(weights), dtype=np.intp)
    if factors and factors[-1].max() >= min(_MOST_LEVELS, len(weights) / (2 * _ROWS_PER_CELL)):
        strata = factors.pop()
    levels = sum(int(codes.max()) + 1 for codes in factors)
    refuse_beyond_memory(
        f"Conditioning on {levels:,} levels",
        4 * levels * (len(weights) + levels),
        "Merge rare levels, or condition on fewer factors.",
    )
    indicators = (one_hot(codes)[:, int(codes.max() == 1) :] for codes in factors)
    z = _standardized(np.hstack([given.numbers, *indicators]), weights)
    return z[:, z.any(axis=0)], strata


def _lacks_fit(span: Span, of_cells: Span, targets: Floats) -> bool:
    """The F test of a regression against the spread among rows with the same z."""
    within, between = of_cells.residual_df, span.residual_df - of_cells.residual_df
    if between <= 0 or within < len(targets) / _ROWS_PER_CELL:
        return between <= 0 < within
    total, pure = ((each.remainder(targets) ** 2).sum(axis=0) for each in (span, of_cells))
    ratio = np.max((total - pure) / between / (pure / within + NEGLIGIBLE))
    return bool(scipy.special.fdtrc(between, within, ratio) < _LACK_OF_FIT_LEVEL / len(total))


def _adjust(
    sides: list[_Side], given: Given, cells: Ints, design: SamplingDesign
) -> tuple[Adjustment, bool]:
    """The regression on z, and whether it is the mean of each cell."""

    def fitted(z: Floats, strata: Ints) -> Adjustment:
        def targets() -> Floats:
            return np.hstack([side.targets for side in sides])

        found = Adjustment(z, strata, design, targets())
        for side in sides:
            side.rescale(found.span)
        found.extend(targets())
        return found

    is_one_factor = len(given.factors) == 1 and not given.numbers.size
    if not is_one_factor and _ROWS_PER_CELL * (cells.max() + 1) > len(cells):
        found = fitted(*_regressors(given, design.weights))
        targets = np.hstack([side.targets for side in sides])
        if not _lacks_fit(found.span, Span(design.weights, cells), targets):
            return found, False
    return fitted(given.numbers[:, :0], cells), True


def _held_out_prediction(side: _Side, span: Span) -> Floats:
    target = _leading(side.targets, side.weights, 1)[:, :1]
    return target[:, 0] - span.residualize(target)[:, 0] / np.maximum(1 - span.leverages, 0.1)


def conditional_test(
    x: Response,
    y: Response,
    given: Given,
    design: SamplingDesign,
    n_resamples: int = N_RESAMPLES,
    seed: int = 0,
) -> ConditionalTest:
    weights = design.weights
    sides = [_Side(x, weights), _Side(y, weights)]
    cells = cells_of(np.unique(row_keys(given.numbers), return_inverse=True)[1])
    for codes in given.factors:
        cells = cells_of(cells, codes)
    adjustment, is_exact = _adjust(sides, given, cells, design)
    span = adjustment.span
    unexplained = sides[0].unexplained(span), sides[1].unexplained(span)
    features = [side.features(span) for side in sides]
    if all(each.spread.size for each in features):
        adjustment.extend(np.hstack([each.spread for each in features]))
    on_x, on_y = (_residual_features(each, span) for each in features)
    if is_exact:
        factors = [cells, *given.factors] if len(given.factors) != 1 else given.factors
        modulators = _modulators(given.numbers[:, :_MOST_FEATURES], factors, weights)
    else:
        modulators = _modulators(adjustment.columns, [], weights)
    n_terms = len(weights) - span.residual_df
    if not (on_x.location.size and on_y.location.size):
        return ConditionalTest(0.0, 1.0, "location", n_terms, None, is_exact, unexplained)
    names, components = map(list, zip(*_components(on_x, on_y, modulators, weights), strict=True))
    is_skewed = skewness(on_x.location, on_y.location, weights) > _MOST_SKEWNESS
    if is_skewed or (is_exact and len(weights) <= _MOST_PERMUTED_ROWS):
        strata = span.strata
        if not is_exact and not strata.any():
            strata = similar_rows(*(_held_out_prediction(side, span) for side in sides))
        found = permutation_test(components, design, span.leverages, strata, n_resamples, seed)
        n_strata = int(strata.max()) + 1
    else:
        found, n_strata = sign_test(components, design, span.leverages), None
    return ConditionalTest(
        *found[:2], names[found.component], n_terms, n_strata, is_exact, unexplained
    )


def principal_coordinates(factor: Floats) -> Floats:
    """A kernel's leading principal components, as predictors that stand for its objects."""
    variances, axes = principal_axes(factor, np.ones(len(factor)), np.ones(factor.shape[1]))
    return factor @ axes[:, variances > 1e-4 * variances.max()][:, -_MOST_FEATURES:]


def term_test(data: Observations, columns: Ints) -> TestRow:
    """That the response is independent of these columns of x, given the others and any groups."""
    data = data.validation_sample(_MOST_TERM_ROWS)
    given = Given(np.delete(data.x, columns, axis=1), [] if data.groups is None else [data.groups])
    result = conditional_test(Numeric.of(data.x[:, columns]), data.response, given, data.design)
    return {"statistic": result.statistic, "pvalue": result.pvalue}
