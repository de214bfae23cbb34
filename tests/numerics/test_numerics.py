import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import centred, differences, gaussian

from kdrstat import KdrstatError, subspace_distance
from kdrstat._families.student import Squares
from kdrstat._frame.problem import read_problem
from kdrstat._methods.kdr.published import Chart, Contrast
from kdrstat._numerics.chisquare import mean_zero_test, weighted_tail
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.ridge import ExactRidge, LandmarkRidge
from kdrstat._smoothing.likelihood import Rows
from kdrstat._smoothing.smooth import smooth


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("solver", ["exact", "lowrank"])
def test_the_contrasts_derivatives_match_finite_differences(rng, solver):
    x, weights = rng.normal(size=(80, 4)), rng.integers(1, 4, 80).astype(float)
    targets, groups = np.sin(x[:, :3]) + rng.normal(size=(80, 3)), rng.integers(2, size=(80, 1))
    contrast = Contrast(x, groups, targets, weights, 0.01 * weights.sum(), solver)
    chart = Chart(contrast, np.linalg.qr(rng.normal(size=(4, 2)))[0], 2.0)
    point = 0.1 * rng.normal(size=chart.size)
    expected = differences(lambda at: chart(at)[0], point)
    assert_allclose(chart(point)[1](), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("exact", [True, False])
def test_ridge_matches_dense_formulas(rng, exact):
    z, targets = rng.normal(size=(70, 2)) / 2, rng.normal(size=(70, 2))
    arguments = z, targets, np.ones(70), 0.3
    ridge = (
        ExactRidge(*arguments) if exact else LandmarkRidge(*arguments, choose_landmarks(z, 1e-7))
    )
    gram = centred(gaussian(z, 1))
    smoother = gram @ np.linalg.inv(gram + 0.3 * np.eye(70)) + 1 / 70

    def predict(at):
        return (
            ridge.intercept + np.exp(-((at - ridge.centres) ** 2).sum(axis=1)) @ ridge.coefficients
        )

    assert_allclose([predict(row) for row in z], smoother @ targets, atol=1e-5)
    assert_allclose(ridge.residualize(z), z - smoother @ z, atol=1e-5)
    assert_allclose(ridge.slopes()[5], differences(predict, z[5]).T, atol=1e-5)


@pytest.mark.parametrize("statistic", [0.5, 6, 6.001, 20, 90])
def test_saddlepoint_tail_matches_a_chi_square(statistic):
    assert_allclose(
        weighted_tail(2 * statistic, np.full(6, 2.0)), stats.chi2.sf(statistic, 6), rtol=0.02
    )


def test_saddlepoint_tail_matches_simulation(rng):
    weights = 0.6 ** np.arange(10)
    draws = rng.chisquare(1, (200_000, 10)) @ weights
    assert weighted_tail(np.quantile(draws, 0.95), weights) == pytest.approx(0.05, abs=0.004)


def test_mean_zero_test_matches_random_signs(rng):
    rows = rng.standard_t(5, (80, 30)) * 0.8 ** np.arange(30) + 0.03
    flipped = ((rng.choice([-1, 1], (40_000, 80)) @ rows) ** 2).sum(axis=1)
    expected = np.mean(flipped >= (rows.sum(axis=0) ** 2).sum())
    assert 0.001 < expected < 0.5
    assert mean_zero_test(rows, np.ones(80), np.zeros(80))[1] == pytest.approx(expected, rel=0.3)


def test_subspace_distances_match_their_definitions(rng):
    a, b = rng.normal(size=(6, 2)), rng.normal(size=(6, 3))
    gap = a @ np.linalg.pinv(a) - b @ np.linalg.pinv(b)
    assert subspace_distance(a, b) == pytest.approx(np.linalg.norm(gap))
    plane, tilted = np.eye(3, 2), [[1, 0], [0, 1], [0, 3**0.5]]
    found = [subspace_distance(plane, tilted, metric=m) for m in ("angle", "vector", "trace")]
    assert_allclose(found, [60, 0.5, 1 - 0.625**0.5])


def test_subspace_distance_matches_predictors_by_name(fit):
    assert subspace_distance(fit, fit.directions.iloc[::-1]) < 1e-12
    with pytest.raises(KdrstatError, match="Only one subspace has the predictor 'x4'"):
        subspace_distance(fit, fit.directions.iloc[:3])


def test_constant_targets_have_a_finite_likelihood(rng):
    data = read_problem("y ~ .", {"x": rng.normal(size=12), "y": rng.normal(size=12)}, 0).data
    found = smooth(data.x, Rows.of(data, np.zeros((12, 1))), Squares())
    assert np.isfinite([*found.kernel.widths, found.gain, found.gain_over(found)]).all()
