"""The tuning and the inference against dense formulas, refits and known truths."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import centred, gaussian, normal_table, with_response

from kdrstat import compare, kdr, sdr, subspace_distance
from kdrstat._inference import contrast_losses
from kdrstat._numerics.descent import descend
from kdrstat._numerics.ridge import ExactRidge
from kdrstat._smoothing.minimize import minimize_contrast
from kdrstat._smoothing.objectives import MarginalLikelihood, kernel_prior
from kdrstat._smoothing.predictability import predictability
from kdrstat._smoothing.regression import KernelParameters


@pytest.fixture(scope="module")
def solution():
    table = with_response(normal_table(0, 120, 3), "x1 + x1**2 + 0.5 * e")
    return kdr("y ~ .", table, 1, shrinkage=0, solver="exact")._solution


def hat_matrix(points, penalty):
    gram = centred(gaussian(points, 1))
    return gram @ np.linalg.inv(gram + penalty * np.eye(len(gram))) + 1 / len(gram)


def test_the_losses_that_choose_d_match_refits_without_each_row(solution, monkeypatch):
    model, data = solution.model, solution.data
    kernel, penalty = KernelParameters(np.eye(1), np.ones(1), 0.002), 120 * 0.002
    monkeypatch.setattr(contrast_losses, "kernel_with_floor", lambda *_: kernel)
    judge = contrast_losses.response_kernel(model, data)
    targets = judge.targets(data.response, data.weights)
    scores = model.left_out_scores(data)
    gram = gaussian(scores[:, 0] / scores.std(), 1) + 1e6  # the constant is a free intercept

    def loss(row):
        rest = np.arange(120) != row
        system = gram[rest][:, rest] + penalty * np.eye(119)
        return (
            (targets[row] - gram[row, rest] @ np.linalg.solve(system, targets[rest])) ** 2
        ).sum()

    expected = np.array([loss(row) for row in range(120)]) / (targets**2).sum(axis=1).mean()
    found = contrast_losses.left_out_losses(model, judge, data)[:, 0]
    assert_allclose(found, expected, rtol=0.02, atol=0.002)


def test_the_sandwich_matches_a_dense_formula(solution):
    model, data = solution.model.kernels, solution.data
    regression, kernel = model.regression(data), model.kernel
    width, penalty, targets = kernel.widths[0], 120 * kernel.regularization, regression.targets
    fitted = (regression.x @ kernel.axes)[:, 0]
    outside = np.linalg.svd(kernel.axes)[0][:, 1:]
    remainder = (np.eye(120) - hat_matrix(fitted / width, penalty)) @ regression.x @ outside
    scores = (fitted + model.left_out_shifts(data)[:, 0]) / width
    hat = hat_matrix(scores, penalty)
    residuals = targets - hat @ targets
    gaps = scores[:, None] - scores
    slopes = -2 * gaps * np.exp(-(gaps**2)) @ residuals / penalty / width
    pulls = (slopes * residuals).sum(axis=1) / np.sqrt(1 - hat.diagonal())
    bread = np.linalg.inv(remainder.T * (slopes**2).sum(axis=1) @ remainder)
    tangent = bread @ (remainder.T * pulls**2 @ remainder) @ bread
    moves = model.scaling.matrix @ outside / np.linalg.norm(model.scaling.matrix @ kernel.axes)
    errors = solution.sandwich.loading_errors(solution.basis, solution.geometry)[0]
    assert_allclose(errors[:, 0], np.sqrt(np.diag(moves @ tangent @ moves.T)), rtol=0.004)


def test_leave_one_out_scores_match_refits(solution):
    model, data = solution.model.kernels, solution.data
    regression, shifts = model.regression(data), model.left_out_shifts(data)[:, 0]
    rows, refitted = np.argsort(-abs(shifts))[2:14], []
    for row in rows:
        rest = regression.take(np.delete(np.arange(120), row))
        axes = minimize_contrast(rest, model.kernel, 1e-8, 90).kernel.axes
        refitted.append(regression.x[row] @ (axes - model.kernel.axes)[:, 0])
    assert stats.linregress(shifts[rows], refitted).slope == pytest.approx(1, abs=0.25)


def test_held_out_residuals_match_refits_and_see_through_interpolation():
    z, targets = np.hsplit(np.random.default_rng(0).normal(size=(40, 4)), 2)
    ridge, expected = ExactRidge(3 * z, targets, np.ones(40), 0.01), []
    for rest in ~np.eye(40, dtype=bool):
        without = ExactRidge(3 * z[rest], targets[rest], np.ones(39), 0.01)
        expected += [(targets[~rest] - without.predict(3 * z[~rest]))[0]]
    assert_allclose(ridge.held_out_residuals(targets), expected, atol=1e-8)
    assert predictability(ridge, targets) < 0.1


def test_the_marginal_likelihood_is_the_gaussian_density(solution):
    model = solution.model.kernels
    regression = model.regression(solution.data, "exact")
    y, basis = regression.targets[:, 0], np.linalg.svd(np.ones((120, 1)))[0][:, 1:]
    regression, found, expected = replace(regression, targets=y[:, None]), [], []
    for width, eps in [(1, 1e-3), (2, 1e-3), (3, 1e-1)]:
        kernel = model.kernel._replace(widths=np.array([width]), regularization=eps)
        objective = MarginalLikelihood(regression, kernel, True, True)
        prior = kernel_prior(kernel.matrix, 120 * eps)[0]
        found.append(objective(np.zeros(len(objective.reach())))[0] - prior)
        shape = (
            np.eye(119) + basis.T @ gaussian(regression.x @ kernel.matrix, 1) @ basis / 120 / eps
        )
        noise = y @ basis @ np.linalg.solve(shape, y @ basis) / 120
        density = stats.multivariate_normal(cov=noise * shape).logpdf(y @ basis)
        # The level of y is integrated out, which leaves 119 rows.
        expected.append(np.log(noise) / 2 - density)
    assert_allclose(np.diff(found), np.diff(expected), atol=1e-6)


def test_the_response_kernel_is_linear_for_additive_noise_and_rich_for_a_spread():
    table = normal_table(0, 300, 4)
    assert "kernel: linear" in str(kdr("y ~ .", with_response(table, "x1 + 0.5 * e"), 1))
    assert "values and ranks" in str(kdr("y ~ .", with_response(table, "exp(x1) * e"), 1))


def test_compare_scores_rows_that_the_fit_has_not_seen():
    table = with_response(normal_table(0, 100, 50), "e > 0")
    assert compare("y ~ .", table, 1, methods=["sir"], n_resamples=0).table["score"].max() < 0.05


def test_the_radius_is_the_quantile_of_the_refits_distances(table):
    fit = sdr("y ~ .", table, 1, method="sir")
    stability = fit.bootstrap(199)
    assert stability.radius(0.9) == pytest.approx(np.sort(stability.distances)[179])
    resamples = (table.sample(frac=1, replace=True, random_state=seed) for seed in range(150))
    refits = [subspace_distance(sdr("y ~ .", t, 1, method="sir"), fit) for t in resamples]
    assert stability.radius(0.75) == pytest.approx(np.quantile(refits, 0.75), rel=0.2)


def test_a_failed_line_search_is_not_convergence():
    def uphill(point):
        return float(point @ point + 1), lambda: np.ones(2)

    assert not descend(uphill, np.eye(2), 1e-6, 10, np.ones(2)).converged


@pytest.mark.filterwarnings("ignore:The signal is weak")
def test_intervals_hold_on_a_weak_signal():
    fits = (
        kdr("y ~ .", with_response(normal_table(s, 100, 4), "0.4 * x1 + e"), 1) for s in range(16)
    )
    inactive = np.vstack([fit.conf_int()[1:] for fit in fits])
    assert np.mean(inactive.prod(axis=1) < 0) > 0.88
