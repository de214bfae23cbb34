"""Tests that products of two sides' residuals have mean 0."""

from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._numerics.chisquare import least_pvalue_tail, mean_zero_test
from kdrstat._numerics.least_squares.span import stratum_means
from kdrstat._numerics.row_keys import cells_of
from kdrstat._sampling.design import Residualizer, SamplingDesign

N_RESAMPLES = 999
# Permutations stop once so many have reached the statistic (Besag and Clifford 1991).
_ENOUGH_EXCEEDANCES = 50
_BATCH, _BATCH_ENTRIES = 128, 2**21
# Calibrated on benchmarks/size_and_power.py. The risk of a rare event must be nearly constant
# within a stratum, also where it is highest.
_LEAST_STRATUM = 10
# With this skewness the two-sided tail of a studentised sum is 1.2 times too heavy at 0.001.
_MOST_SKEWNESS = 0.05


class Component(NamedTuple):
    """Every column of `left` times every column of `right`, and their share of the level."""

    left: Floats
    right: Floats
    share: float


class ProductTest(NamedTuple):
    statistic: float  # of the component with the least p-value over its share
    pvalue: float
    component: int
    n_strata: int | None = None  # within which the rows were permuted, if they were


def _shares(components: list[Component]) -> Floats:
    shares = np.array([component.share for component in components])
    return shares / shares.sum()


def unit_products(
    component: Component, design: SamplingDesign, leverages: Floats, residualize: Residualizer
) -> tuple[Floats, Floats, Floats]:
    """The sum of the products within each sampled unit, how often that occurs, and its leverage."""
    left, right, _ = component
    leading = left[:, (design.weights @ left**2).argmax()]
    sums, counts = design.units(row_products(left, right))
    return sums, counts, design.unit_leverages(leverages, leading, residualize)


def sign_test(
    components: list[Component],
    design: SamplingDesign,
    leverages: Floats,
    residualize: Residualizer = None,
) -> ProductTest:
    """Test each component by random signs on the sampled units, and combine by Sidak's rule."""
    shares, fit = _shares(components), (design, leverages, residualize)
    statistics, pvalues = np.transpose(
        [mean_zero_test(*unit_products(c, *fit)) for c in components]
    )
    best = int((pvalues / shares).argmin())
    return ProductTest(
        statistics[best], least_pvalue_tail(pvalues[best] / shares[best], shares), best
    )


def is_skewed(left: Floats, right: Floats, weights: Floats) -> bool:
    """Whether some sum of products of independent columns is too skewed for random signs."""
    result = weights.sum() ** -0.5
    for columns in (left, right):
        second, third = (weights @ columns**k / weights.sum() for k in (2, 3))
        result *= np.max(np.abs(third) / (second + 1e-3 * second.max() + 1e-100) ** 1.5)
    return bool(result > _MOST_SKEWNESS)


def similar_rows(*predictions: Floats) -> Ints:
    """Small strata of rows that are alike in every prediction: the leaves of a k-d tree.

    Each stratum is halved where it is widest. Rows with equal predictions stay together.
    """
    points = np.column_stack(predictions).round(9)
    rows, ones = np.arange(len(points)), np.ones(len(points))
    strata: Ints = np.zeros(len(points), dtype=np.intp)
    for _ in range(int(np.log2(len(points) / _LEAST_STRATUM))):
        gaps = points - stratum_means(points, strata, ones)
        values = points[rows, stratum_means(gaps**2, strata, ones).round(15).argmax(axis=1)]
        sizes, order = np.bincount(strata), np.lexsort([values, strata])
        lowest, medians = values[order[sizes.cumsum() - [sizes, (sizes + 1) // 2]]][:, strata]
        strata = cells_of(strata, ((values >= medians) & (values > lowest)).astype(np.intp))
    return strata


class _Studentized:
    """The components' squared sums over their variances, for any order of the right sides.

    The larger of two variances is used. The empirical one allows for spreads that vary together,
    and the permutation variance stays right when the few large products fail to occur.
    """

    def __init__(
        self,
        components: list[Component],
        strata: Ints,
        sum_weights: Floats,
        variance_weights: Floats,
    ) -> None:
        self.components, ones = components, np.ones(len(strata))
        self.lefts = [(a * sum_weights[:, None]).T for a, _, _ in components]
        self.sizes = [variance_weights * (a**2).sum(axis=1) for a, _, _ in components]
        self.floors = [
            sizes @ stratum_means((b**2).sum(axis=1), strata, ones) + 1e-300
            for sizes, (_, b, _) in zip(self.sizes, components, strict=True)
        ]

    def __call__(self, orders: Ints) -> Floats:
        """The statistics (components, orders) for these orders (orders, n) of the rows."""
        statistics, permuted = [], {}
        for k, (_, right, _) in enumerate(self.components):
            if id(right) not in permuted:
                columns = right.T.take(orders, axis=1)
                permuted[id(right)] = columns, np.einsum("jbi,jbi->bi", columns, columns)
            columns, squares = permuted[id(right)]
            sums = ((columns @ self.lefts[k].T) ** 2).sum(axis=(0, 2))
            statistics.append(sums / np.maximum(squares @ self.sizes[k], self.floors[k]))
        return np.array(statistics)


def _effective_rank(columns: Floats) -> float:
    gram = columns.T @ columns
    return max(gram.trace() ** 2 / (np.vdot(gram, gram) + 1e-300), 1.0)


def permutation_test(
    components: list[Component],
    design: SamplingDesign,
    leverages: Floats,
    strata: Ints,
    n_resamples: int,
    seed: int,
) -> ProductTest:
    """Permute the right sides within the strata. The columns must sum to 0 in each stratum.

    It is exact if the strata's means are all that was fitted. Other terms shrink the observed
    products more than their sum, which the `leverages` of the whole fit make up for.
    """
    n, shares = len(strata), _shares(components)
    terms, counts = design.units(np.ones((n, 1)))
    variances = counts * terms[:, 0] ** 2
    df = np.array([[_effective_rank(a) * _effective_rank(b)] for a, b, _ in components])

    def studentized(weights: Floats, leverages: Floats) -> _Studentized:
        inflated = variances / (1 - np.minimum(leverages, 0.9))
        return _Studentized(components, strata, weights, inflated)

    def scaled_pvalues(statistics: Floats) -> Floats:
        return scipy.special.chdtrc(df, df * statistics) / shares[:, None]

    statistics = studentized(design.weights, design.unit_leverages(leverages))(np.arange(n)[None])
    best, least = int(scaled_pvalues(statistics).argmin()), scaled_pvalues(statistics).min()
    # A row moves with all its copies, so in a permutation it counts by the root of their number.
    shuffled = studentized(np.sqrt(variances), 1 / np.bincount(strata)[strata])
    rng, reached = np.random.default_rng(seed), np.zeros(0, dtype=bool)
    batch = int(
        np.clip(_BATCH_ENTRIES // (n * max(c.right.shape[1] for c in components)), 1, _BATCH)
    )
    while len(reached) < n_resamples and reached.sum() < _ENOUGH_EXCEEDANCES:
        orders = design.permutations_within(strata, min(batch, n_resamples - len(reached)), rng)
        draws = scaled_pvalues(shuffled(orders)).min(axis=0)
        reached = np.append(reached, draws <= least * (1 + 1e-7))
    if reached.sum() >= _ENOUGH_EXCEEDANCES:
        pvalue = _ENOUGH_EXCEEDANCES / (np.flatnonzero(reached)[_ENOUGH_EXCEEDANCES - 1] + 1)
    else:
        pvalue = (1 + reached.sum()) / (1 + n_resamples)
    if not reached.any():
        # No permutation was as extreme, so the larger of two large-sample p-values may be used.
        signs = sign_test(components, design, leverages).pvalue
        pvalue = min(pvalue, max(least_pvalue_tail(least, shares), signs))
    return ProductTest(float(statistics[best, 0]), float(pvalue), best, int(strata.max()) + 1)


def matched_permutation_test(
    components: list[Component],
    design: SamplingDesign,
    leverages: Floats,
    predictions: list[Floats],
    n_resamples: int,
    seed: int,
) -> ProductTest:
    """The permutation test within strata of rows that have similar predictions."""
    strata, weights = similar_rows(*predictions), design.weights
    blocks = {id(block): block for component in components for block in component[:2]}
    centred = {key: b - stratum_means(b, strata, weights) for key, b in blocks.items()}
    components = [Component(centred[id(a)], centred[id(b)], share) for a, b, share in components]
    leverages = 1 - (1 - leverages) * (1 - weights / np.bincount(strata, weights)[strata])
    return permutation_test(components, design, leverages, strata, n_resamples, seed)
