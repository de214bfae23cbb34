"""The empirical Bayes prior of the loadings, against dense normal likelihoods."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from kdrstat._smoothing import term_variances
from kdrstat._smoothing.loading_step import OnColumns
from kdrstat._smoothing.term_variances import (
    LoadingEvidence,
    marginal_chi_squares,
    updated_variances,
)

N, P = 25, 5


def law(size, share, ratio):
    grid = np.log(term_variances._VARIANCES)
    large, small = (
        softmax(stats.norm.logpdf(grid, np.log(median).clip(grid[0], grid[-1]), 0.7))
        for median in (size / share, size * ratio)
    )
    return share * large + (1 - share) * small


def test_an_update_matches_the_posterior_mean_under_the_averaged_laws():
    rng = np.random.default_rng(0)
    x, variances = rng.normal(size=(N, P)), rng.uniform(0.1, 0.4, P)
    y, alone = x[:, 0] + 0.3 * x[:, 1] + rng.normal(size=N), np.array([30, 15, 2, 1, 0.1])
    tried = term_variances._VARIANCES / P
    sizes = 10 ** np.arange(0, 8.1, 0.5)
    laws = np.array(
        [law(*each) for each in product(sizes, (1, 0.5, 0.2, 0.06, 0.02, 0.005), (1e-3, 0.1, 1))]
    )
    likelihoods, precisions = [], []
    for j in range(P):
        rest = np.eye(N) + x * np.where(np.arange(P) == j, 0, variances) @ x.T
        spreads = [rest + v * np.outer(x[:, j], x[:, j]) for v in tried]
        logs = [
            -(y @ np.linalg.solve(each, y) + np.linalg.slogdet(each)[1]) / 2 for each in spreads
        ]
        likelihoods.append(softmax(logs))
        precisions.append(x[:, j] @ np.linalg.solve(rest, x[:, j]))
    marginals, stands_out = np.array(likelihoods) @ laws.T, 1 / (1 + stats.chi2.sf(alone, 1) / 1e-4)
    first, second = (softmax(each @ np.log(marginals)) for each in (stands_out, 1 - stands_out))
    expected = []
    for j in range(P):
        weights = stands_out[j] * first + (1 - stands_out[j]) * second
        posterior = weights @ (laws * likelihoods[j] / marginals[j][:, None])
        kept = posterior @ (1 - 1 / (1 + tried * precisions[j]))
        expected.append((kept / (1 - kept) / precisions[j]) ** 0.7 * variances[j] ** 0.3)

    found = OnColumns(x, np.ones((N, 1)), y[:, None]).posterior(variances, np.ones(1))
    evidence, start = LoadingEvidence(*found[:2], alone), np.column_stack([variances, variances])
    updated = updated_variances(start, evidence, 2 * np.arange(P))
    assert_allclose(updated[:, 0], expected, rtol=1e-4)
    assert_allclose(updated[:, 1], variances)


def test_the_marginal_test_of_one_target_is_the_sandwich_score_test():
    x, y = np.array([[-1.0], [0], [1], [2], [-2]]), np.array([[-1.0], [1], [0], [2], [-2]])
    assert marginal_chi_squares(x, y, np.ones(5)) == pytest.approx([9**2 / (1 + 16 + 16)])


def test_the_marginal_test_ignores_a_rotation_of_the_targets_and_an_empty_one():
    rng = np.random.default_rng(1)
    x, y, weights = rng.normal(size=(N, P)), rng.normal(size=(N, 2)), 0.5 + rng.random(N)
    rotated = np.column_stack([y, 1e-12 * x[:, 0]]) @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    assert_allclose(marginal_chi_squares(x, rotated, weights), marginal_chi_squares(x, y, weights))
