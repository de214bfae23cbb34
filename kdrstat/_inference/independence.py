"""Null distributions of n times HSIC."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kdrstat._inference.parallel import run_tasks
from kdrstat._numerics import hsic
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.chisquare import gamma_tail, monte_carlo_pvalue, weighted_tail
from kdrstat._numerics.gram import EXACT_ROWS

_BATCH = 100


def _gram_moments(factor: Floats) -> tuple[float, float, float]:
    """The mean entry of K, its mean square, and the mean square of the rows' means."""
    n, row_means = len(factor), factor @ factor.mean(axis=0)
    return row_means.mean(), np.sum((factor.T @ factor) ** 2) / n**2, row_means @ row_means / n


def gamma_pvalue(x: Floats, y: Floats) -> float:
    """The gamma law with the null's mean and variance, as Pfister et al. (2018) estimate them."""
    n, mean, variance = len(x), 1.0, 2.0
    for factor in (x, y):
        entry, square, row_square = _gram_moments(factor)
        mean *= float(np.sum(factor**2)) / n - entry
        variance *= square - 2 * row_square + entry**2
    variance *= n * (n - 4) * (n - 5) / ((n - 1) * (n - 2) * (n - 3))
    return gamma_tail(n * hsic.biased(x, y), mean, variance)


def spectral_pvalue(x: Floats, y: Floats) -> float:
    """The limit law: chi-squares weighted by the products of both kernels' eigenvalues."""
    spectra = [np.linalg.eigvalsh(f.T @ f) / len(f) for f in map(hsic.centre, (x, y))]
    return weighted_tail(len(x) * hsic.biased(x, y), np.outer(*spectra).ravel())


def _by_factors(wide: Floats, narrow: Floats, order: Ints) -> float:
    cross = narrow[order].T @ wide
    return float(np.vdot(cross, cross))


def _by_grams(first: Floats, second: Floats, order: Ints) -> float:
    return float(np.vdot(first, second[order].take(order, axis=1)))


def _shuffled(statistic: Callable[[Ints], float], n: int, task: tuple[int, ...]) -> list[float]:
    rng = np.random.default_rng(task[:2])
    return [statistic(rng.permutation(n)) for _ in range(task[2])]


def permutation_pvalue(x: Floats, y: Floats, n_resamples: int, seed: int, n_jobs: Any) -> float:
    narrow, wide = sorted(map(hsic.centre, (x, y)), key=lambda factor: factor.shape[1])
    n = len(x)
    if n <= EXACT_ROWS and narrow.shape[1] * wide.shape[1] > 30 * n:
        statistic = partial(_by_grams, wide @ wide.T, narrow @ narrow.T)
    else:
        statistic = partial(_by_factors, wide, np.ascontiguousarray(narrow))
    tasks = [(seed, i, min(_BATCH, n_resamples - i)) for i in range(0, n_resamples, _BATCH)]
    draws = run_tasks(partial(_shuffled, statistic, n), tasks, n_jobs, "Permutations")
    return monte_carlo_pvalue(statistic(np.arange(n)), np.concatenate(draws))
