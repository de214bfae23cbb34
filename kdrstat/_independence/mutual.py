"""Mutual independence of several variables, by dHSIC (Pfister et al. 2018)."""

import math
from functools import partial, reduce
from itertools import combinations
from typing import Any

import numpy as np

from kdrstat._independence.marginal import (
    HsicTest,
    Resampling,
    gram_moments,
    leading_axes,
    needs_permutations,
    permuted_statistics,
)
from kdrstat._numerics.arrays import Floats, Ints, row_blocks, row_products
from kdrstat._numerics.chisquare import gamma_tail, monte_carlo_pvalue
from kdrstat._sampling.design import SamplingDesign
from kdrstat.exceptions import KdrstatError

# The limit is some minutes of multiplications. An entry of an n x n matrix costs about 30 of them.
_MOST_WORK, _ENTRY_COST = 5e12, 30
_BLOCK_ENTRIES = 2**20


def _costs(factors: list[Floats]) -> tuple[float, float]:
    """The cost of one statistic from the product kernel's features, and from its n^2 entries."""
    n, ranks = len(factors[0]), [factor.shape[1] for factor in factors]
    by_features = n * math.prod(map(float, ranks[:-1])) * (ranks[-1] + _ENTRY_COST)
    return by_features, n**2 * float(sum(ranks) + _ENTRY_COST * len(ranks))


def _mean_product(factors: list[Floats]) -> float:
    """The mean entry of the product of the Gram matrices."""
    n, (by_features, by_entries) = len(factors[0]), _costs(factors)
    if by_features < by_entries:
        size = 1 + _BLOCK_ENTRIES // math.prod(factor.shape[1] for factor in factors[:-1])
        sums = sum(
            reduce(row_products, [f[rows] for f in factors[:-1]]).T @ factors[-1][rows]
            for rows in row_blocks(n, size)
        )
        return float(np.sum(sums**2)) / n**2
    blocks = row_blocks(n, 1 + _BLOCK_ENTRIES // n)
    return (
        sum(reduce(np.multiply, (f[rows] @ f.T for f in factors)).sum() for rows in blocks) / n**2
    )


def _require_time(factors: list[Floats], count: int) -> None:
    if count * min(_costs(factors)) > _MOST_WORK:
        raise KdrstatError(
            f"Testing {len(factors)} variables on {len(factors[0]):,} rows would take too long. "
            "Use fewer rows or resamples, or test 'a ~ b', then 'a + b ~ c', and so on."
        )


def dhsic(factors: list[Floats]) -> float:
    """The squared distance between the joint law's embedding and that of the margins' product."""
    _require_time(factors, 1)
    row_means = np.array([factor @ factor.mean(axis=0) for factor in factors])
    margins = row_means.mean(axis=1).prod() - 2 * row_means.prod(axis=0).mean()
    return float(_mean_product(factors) + margins)


def _gamma_pvalue(factors: list[Floats], statistic: float) -> float:
    n, d = len(factors[0]), len(factors)
    if n < 4 * d - 2:
        raise KdrstatError(f"The gamma null needs {4 * d - 2} rows here. Use null='permutation'.")
    entries, squares, rows = np.transpose([gram_moments(factor) for factor in factors])
    diagonals = np.array([np.sum(factor**2) / n for factor in factors])
    a, b, c, ratios = entries.prod(), squares.prod(), rows.prod(), rows / entries**2
    mean = diagonals.prod() + (d - 1) * a - np.sum(a * diagonals / entries)
    variance = (
        b
        + (d - 1) ** 2 * a**2
        + 2 * (d - 1) * c
        + a**2 * (ratios.sum() ** 2 - ratios @ ratios)
        + np.sum(a**2 * (squares - 2 * (d - 1) * rows) / entries**2 - 2 * c * squares / rows)
    )
    variance *= 2 * n**2 * math.perm(n - 2 * d, 2 * d - 2) / math.perm(n, 2 * d)
    return gamma_tail(n * statistic, mean, variance)


def _permuted_dhsic(factors: list[Floats], orders: list[Ints]) -> float:
    return dhsic([factors[0], *(f[order] for f, order in zip(factors[1:], orders, strict=True))])


def _draw(factors: list[Floats], design: SamplingDesign, rng: Any, count: int) -> Floats:
    orders = ([design.permutation(rng) for _ in factors[1:]] for _ in range(count))
    return np.array([_permuted_dhsic(factors, each) for each in orders])


def mutual_test(
    factors: list[Floats], design: SamplingDesign, null: str, resampling: Resampling
) -> HsicTest:
    """The dHSIC test. Every variable but the first is permuted separately."""
    if null == "spectral":
        raise KdrstatError("The mutual test has no spectral null. Use 'permutation' or 'gamma'.")
    if null == "auto":
        is_needed = any(needs_permutations(*pair) for pair in combinations(factors, 2))
        null = "permutation" if is_needed else "gamma"
    statistic, ranks = dhsic(factors), [factor.shape[1] for factor in factors]
    if null == "gamma":
        return HsicTest(statistic, _gamma_pvalue(factors, statistic), null, ranks)
    # With the mean beside the leading components, the kernel keeps its constant part.
    factors = [
        f @ np.linalg.qr(np.column_stack([f.mean(axis=0), leading_axes(f)])).Q for f in factors
    ]
    _require_time(factors, resampling.n_resamples)
    draws = permuted_statistics(partial(_draw, factors, design), resampling)
    return HsicTest(statistic, monte_carlo_pvalue(dhsic(factors), draws), null, ranks)
