"""The tuning and the inference against dense formulas, refits and known truths."""

import numpy as np
import pytest
from scipy import optimize, stats
from support import normal_table, with_response

from kdrstat import compare, kdr, sdr, subspace_distance
from kdrstat._numerics.descent import descend


@pytest.fixture(scope="module")
def solution():
    table = with_response(normal_table(0, 120, 3), "x1 + x1**2 + 0.5 * e")
    return kdr("y ~ .", table, 1, shrinkage=0)._solution


def test_leave_one_out_scores_match_refits_under_the_same_link(solution):
    model, data = solution.model.kernels, solution.data
    matrix, x = model.scoring.matrix, data.x - model.scoring.centre
    targets = model.family.targets(model.family.rows(data).y)

    def scores_fitted_to(rows):
        def residuals(loadings):
            errors = targets[rows] - model.link(x[rows] @ loadings[:, None])
            return (errors - errors.mean(axis=0)).ravel()

        return x @ optimize.least_squares(residuals, matrix[:, 0]).x

    shifts, whole = solution.model.left_out_shifts(data)[:, 0], scores_fitted_to(np.arange(120))
    rows = np.argsort(-abs(shifts))[2:14]
    refitted = [(scores_fitted_to(np.arange(120) != row) - whole)[row] for row in rows]
    assert stats.linregress(shifts[rows], refitted).slope == pytest.approx(1, abs=0.25)


def test_the_response_kernel_is_linear_for_additive_noise_and_rich_for_a_spread():
    table = normal_table(0, 300, 4)
    assert "linear in y" in str(kdr("y ~ .", with_response(table, "x1 + 0.5 * e"), 1))
    assert "values and ranks" in str(kdr("y ~ .", with_response(table, "exp(x1) * e"), 1))


def test_compare_scores_rows_that_the_fit_has_not_seen():
    table = with_response(normal_table(0, 100, 50), "e > 0")
    found = compare("y ~ .", table, 1, methods=["sir"], n_resamples=0).table.loc["sir"]
    assert abs(found["score"] - 0.5) < 3 * found["se"] < 0.2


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
