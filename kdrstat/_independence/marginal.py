"""The test that two sides are independent, and the null distributions of n times HSIC."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from kdrstat._numerics import hsic
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.chisquare import gamma_tail, least_pvalue_tail, weighted_tail
from kdrstat._row_caps import EXACT_ROWS
from kdrstat._runtime.parallel import run_tasks
from kdrstat._sampling.design import SamplingDesign

_BATCH, _BATCH_ENTRIES = 100, 2**21
# The interaction kernels' share of the level. Calibrated on benchmarks/size_and_power.py.
INTERACTION_SHARE = 0.15
# With fewer expected coincidences of rare events, the limit law's tails are too light.
_LEAST_COINCIDENCES = 100
# Permutations leave out a kernel's components whose variance is below this share of the largest.
_FAINT = 1e-4


class Resampling(NamedTuple):
    n_resamples: int
    seed: int
    n_jobs: Any


class HsicTest(NamedTuple):
    statistic: float
    pvalue: float
    null: str
    ranks: list[int]  # of the kernels' factors


def gram_moments(factor: Floats) -> tuple[float, float, float]:
    """The mean entry of K, its mean square, and the mean square of the rows' means."""
    n, row_means = len(factor), factor @ factor.mean(axis=0)
    return row_means.mean(), np.sum((factor.T @ factor) ** 2) / n**2, row_means @ row_means / n


def _gamma_pvalue(x: Floats, y: Floats) -> float:
    """The gamma law with the null's mean and variance, as Pfister et al. (2018) estimate them."""
    n, mean, variance = len(x), 1.0, 2.0
    for factor in (x, y):
        entry, square, row_square = gram_moments(factor)
        mean *= float(np.sum(factor**2)) / n - entry
        variance *= square - 2 * row_square + entry**2
    variance *= n * (n - 4) * (n - 5) / ((n - 1) * (n - 2) * (n - 3))
    return gamma_tail(n * hsic.biased(x, y), mean, variance)


def _spectral_pvalue(x: Floats, y: Floats) -> float:
    """The limit law: chi-squares weighted by the products of both kernels' eigenvalues."""
    spectra = [np.linalg.eigvalsh(f.T @ f) / len(f) for f in map(hsic.centre, (x, y))]
    return weighted_tail(len(x) * hsic.biased(x, y), np.outer(*spectra).ravel())


def needs_permutations(x: Floats, y: Floats) -> bool:
    """Whether the rows are few, or a few of them would make up the statistic."""
    if len(x) <= EXACT_ROWS:
        return True
    coincidences = float(len(x))
    for factor in map(hsic.centre, (x, y)):
        # For an event of small probability, this is one over that probability.
        unevenness = np.einsum("ij,ij->i", factor, factor).var() / (
            gram_moments(factor)[1] + 1e-300
        )
        coincidences /= 1 + unevenness
    return coincidences < _LEAST_COINCIDENCES


def leading_axes(factor: Floats) -> Floats:
    centred = hsic.centre(factor)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return axes[:, variances >= _FAINT * variances[-1]]


class _Reordered:
    """n^2 HSIC of two kernels, for orders of the rows of one of them."""

    def __init__(self, x: Floats, y: Floats) -> None:
        narrow, wide = sorted(map(hsic.centre, (x, y)), key=lambda factor: factor.shape[1])
        narrow, n = narrow @ leading_axes(narrow), len(x)
        self.is_dense = n <= EXACT_ROWS and narrow.shape[1] * wide.shape[1] > 100 * n
        if self.is_dense:
            narrow, wide = narrow @ narrow.T, wide @ wide.T
        self.moved, self.fixed = np.ascontiguousarray(narrow.T), wide

    def __call__(self, orders: Ints) -> Floats:
        if self.is_dense:
            return np.array([np.vdot(self.fixed, self.moved[o].take(o, axis=1)) for o in orders])
        cross = self.moved.take(orders, axis=1).reshape(-1, orders.shape[1]) @ self.fixed
        return np.einsum("ij,ij->i", cross, cross).reshape(-1, len(orders)).sum(axis=0)


def _draw(pairs: list[_Reordered], design: SamplingDesign, rng: Any, count: int) -> Floats:
    """The statistics (count, pairs) of `count` random permutations."""
    size, draws = 1 + _BATCH_ENTRIES // max(pair.moved.size for pair in pairs), []
    for start in range(0, count, size):
        orders = np.array([design.permutation(rng) for _ in range(min(size, count - start))])
        draws.append(np.column_stack([pair(orders) for pair in pairs]))
    return np.vstack(draws)


def _seeded(draw: Callable[[Any, int], Floats], task: tuple[int, ...]) -> Floats:
    return draw(np.random.default_rng(task[:2]), task[2])


def permuted_statistics(draw: Callable[[Any, int], Floats], resampling: Resampling) -> Floats:
    """All the permutations' statistics, in batches. `draw(rng, count)` computes one batch."""
    count, seed, n_jobs = resampling
    tasks = [(seed, i, min(_BATCH, count - i)) for i in range(0, count, _BATCH)]
    return np.concatenate(run_tasks(partial(_seeded, draw), tasks, n_jobs, "Permutations"))


def least_pvalue_test(statistics: Floats, shares: Floats) -> float:
    """The p-value of a min-p test. The first row is the sample's, and the others are resamples'.

    Rows are ranked by their least ratio of p-value to share. Those p-values come from a normal law
    for the cube roots, fitted to all the rows alike, so that the test stays exact.
    """
    roots = np.cbrt(statistics)
    scores = (roots - roots.mean(axis=0)) / (roots.std(axis=0) + 1e-6 * roots.max(axis=0) + 1e-100)
    evidence = np.max(np.log(shares) - scipy.special.log_ndtr(-scores), axis=1)
    return float(np.mean(evidence >= evidence[0] - 1e-8))


def kernel_pairs(x: list[Floats], y: list[Floats]) -> tuple[list[tuple[Floats, Floats]], Floats]:
    """The pairs to test, and their shares of the level.

    Each side gives the factor of its kernel, and perhaps that of an interaction kernel.
    """
    pairs = [(x[0], y[0]), *((more, y[0]) for more in x[1:]), *((x[0], more) for more in y[1:])]
    shares = np.full(len(pairs), INTERACTION_SHARE / max(len(pairs) - 1, 1))
    shares[0] = 1 - shares[1:].sum()
    return pairs, shares


def hsic_test(
    x: list[Floats], y: list[Floats], design: SamplingDesign, null: str, resampling: Resampling
) -> HsicTest:
    sides, shares = kernel_pairs(x, y)
    if null == "auto":
        null = "permutation" if any(needs_permutations(*each) for each in sides) else "spectral"
    if null == "permutation":
        pairs = [_Reordered(*each) for each in sides]
        observed = np.column_stack([pair(np.arange(len(x[0]))[None]) for pair in pairs])
        draws = permuted_statistics(partial(_draw, pairs, design), resampling)
        pvalue = least_pvalue_test(np.vstack([observed, draws]), shares)
    else:
        tail = _gamma_pvalue if null == "gamma" else _spectral_pvalue
        pvalue = least_pvalue_tail(np.fmin.reduce([tail(*each) for each in sides] / shares), shares)
    return HsicTest(hsic.biased(x[0], y[0]), pvalue, null, [y[0].shape[1], x[0].shape[1]])
