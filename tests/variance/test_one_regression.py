"""The one regression and its covariance, against dense formulas, finite differences, lm and glm."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import fractional_matrix_power
from support import normal_table, with_response

from kdrstat import kdr
from kdrstat._families.outcomes import Log, Logit, Outcome
from kdrstat._inference.terms.loading_tests import LoadingTests, with_score_tests
from kdrstat._sampling.dependent import Clustered
from kdrstat._sampling.independent import Independent
from kdrstat._variance.covariance import Covariance
from kdrstat._variance.estimates import Estimates
from kdrstat._variance.prior_variances import Marginal, RidgeFactors
from kdrstat._variance.regression import JacobianRegression
from kdrstat._variance.sandwich import Residuals

FORMULA = "y ~ x1 + x2 + x3"


def blended(weights, residuals, hat):
    """For independent rows, t HC2 + (1 - t) lm's variance, and its degrees of freedom."""
    freedom = len(hat) - hat.trace()
    f = (weights**2).sum() ** 2 / (weights**4).sum()
    t = f / (f + 10)
    sandwich = weights**2 @ (residuals**2 / (1 - hat.diagonal()))
    model = weights @ weights * (residuals @ residuals) / freedom
    return t * sandwich + (1 - t) * model, 1 / (t**2 / min(f, freedom) + (1 - t**2) / freedom)


@pytest.fixture(scope="module")
def straight():
    table = with_response(normal_table(3, 60, 3), "x1 + 0.4 * x2 + exp(x3 / 4) * e / 2")
    fit = kdr(FORMULA, table, 1)
    assert len(fit._solution.regressions.regressions) == 1
    return table, fit, smf.ols(FORMULA, table).fit()


@pytest.fixture(scope="module")
def curved():
    table = with_response(normal_table(0, 80, 3), "2 * sin(x1 + x2) + 0.3 * e")
    return table, kdr(FORMULA, table, 1)


def test_a_straight_link_has_lms_estimates(straight):
    _, fit, line = straight
    effects, loadings = fit.effects(), fit.tidy()

    assert_allclose(effects["estimate"], line.params.iloc[1:], rtol=1e-7)
    assert np.ptp(loadings["estimate"] / effects["estimate"]) < 1e-6
    assert_allclose(loadings["loading"], fit.directions["Dir1"])
    assert_allclose(effects["std_error"], line.HC2_se.iloc[1:], rtol=0.15)
    assert_allclose(loadings["statistic"], effects["estimate"] / effects["std_error"], rtol=0.05)


def test_the_test_of_a_term_under_a_straight_link_is_lms_t_test(straight):
    _, fit, line = straight
    x = line.model.exog
    hat = x @ np.linalg.pinv(x)
    variance, freedom = blended(np.linalg.pinv(x)[2], line.resid.to_numpy(), hat)
    expected = 2 * stats.t.sf(abs(line.params["x2"]) / variance**0.5, freedom)

    assert fit.drop1()["pvalue"]["x2"] == pytest.approx(expected, rel=1e-5)


def test_a_curved_links_effect_and_error_by_dense_formulas(curved):
    """With the kernel's whole Gram matrix, and slopes by finite differences."""
    table, fit = curved
    own = fit._solution.mean_regressions.regressions[0]
    x, y = table[["x1", "x2", "x3"]].to_numpy(), table["y"].to_numpy()
    scaled = fit._solution.model.kernels.scoring.matrix @ own.jacobian.features.kernel.metric
    variance, n = own.spreads[own.jacobian.kernel_columns.start] ** 2, len(y)
    assert variance > 1

    def gram(new):
        return np.exp(-((new @ scaled - (x @ scaled).T) ** 2))

    def line(new):
        return 1e3 * np.column_stack([np.ones(n), new])

    prior = variance * gram(x) + line(x) @ line(x).T
    dual = np.linalg.solve(prior + np.eye(n), y)
    noise = dual @ dual / np.linalg.inv(prior + np.eye(n)).trace()
    along = 1e-4 * np.linalg.pinv(fit._solution.model.kernels.scoring.matrix)

    def changes(new):
        slopes = variance * (gram(new + along) - gram(new - along)) @ dual / 2e-4
        return slopes[:, None] * (new - x.mean(axis=0)) / x.std(axis=0) * 0.3 / np.sqrt(3 * noise)

    def covariances(a, b):
        kernel = np.exp(-((a @ scaled - (b @ scaled).T) ** 2))
        return variance * kernel + changes(a) @ changes(b).T

    high, low = x + 1e-2 * np.eye(3)[0], x - 1e-2 * np.eye(3)[0]
    cross = (covariances(high, x) - covariances(low, x)).mean(axis=0) / 2e-2
    own_variance = covariances(high, high) - 2 * covariances(high, low) + covariances(low, low)
    whole = covariances(x, x) + line(x) @ line(x).T
    weights = np.linalg.solve(whole + np.eye(n), cross + 1e6 * x[:, 0])
    hat = np.eye(n) - np.linalg.inv(whole + np.eye(n))
    residuals = y - hat @ y
    bias = own_variance.mean() / 4e-4 - 2 * weights @ cross + weights @ covariances(x, x) @ weights
    bias *= residuals @ residuals / (n - hat.trace())
    sampling, freedom = blended(weights, residuals, hat)
    found = fit.effects("x1").iloc[0]

    assert bias > 0.03 * sampling
    assert found["estimate"] == pytest.approx(weights @ y, rel=1e-3)
    assert found["std_error"] == pytest.approx(np.sqrt(sampling + bias), rel=3e-3)
    assert found["df"] == pytest.approx(freedom, rel=3e-3)


def test_the_jacobians_last_columns_are_the_derivatives_in_the_loadings(curved):
    own = curved[1]._solution.mean_regressions.regressions[0]
    jacobian, points = own.jacobian, own.points
    moved = (points._replace(scores=points.scores + h * points.x[:, [1]]) for h in (1e-6, -1e-6))
    high, low = (jacobian.at(each).eta for each in moved)

    assert_allclose(jacobian.at(points).matrix[:, -2], (high - low) / 2e-6, atol=1e-6)


def test_a_band_has_the_error_of_the_same_estimate_taken_alone(curved):
    _, fit = curved
    regressions = fit._solution.mean_regressions
    (own,), new = regressions.regressions, fit._solution.data.predictors
    linear = own.estimates(own.jacobian.at(regressions.coordinates(new)).matrix)
    covariance, bias = Covariance(own.design, [own.residuals()]), (linear.bias**2).sum(axis=1)
    expected = covariance.estimates(linear.values, linear.weights[None], bias, False).errors

    assert_allclose(np.sort(fit.predict_mean()["std_error"]), np.sort(expected), rtol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_straight_link_has_glms_effects(family):
    table, rng = normal_table(1, 600, 3), np.random.default_rng(2)
    eta = 0.6 * table["x1"] - 0.4 * table["x2"]
    table["y"] = (
        rng.poisson(np.exp(eta)) if family == "poisson" else 1 * (rng.logistic(size=600) < eta)
    )
    law = sm.families.Poisson() if family == "poisson" else sm.families.Binomial()
    peer = smf.glm(FORMULA, table, family=law).fit(cov_type="HC0")
    found, expected = kdr(FORMULA, table, 1, family=family).effects(), peer.get_margeff()

    assert_allclose(found["estimate"], expected.margeff, atol=0.02 * expected.margeff_se.min())
    assert_allclose(found["std_error"], expected.margeff_se, rtol=0.07)


@pytest.mark.parametrize(("scale", "added"), [(Logit(), 1), (Log(), 0)])
def test_a_group_without_events_is_linearised_at_half_an_event(scale, added):
    """Firth's estimate of a cell is (events + 1/2) / (rows + 1), or for a rate over the rows."""
    table = normal_table(0, 60, 1).assign(x1=np.arange(60) < 10, y=1 * (np.arange(60) >= 45))
    fit = kdr("y ~ x1", table, 1)._solution
    own = fit.mean_regressions.regressions[0]
    straight = own.prior._replace(kernels=[own.prior.kernels[0]._replace(curved=0)])
    outcome = Outcome(own.outcome.values, scale, has_unit_dispersion=True)
    found = JacobianRegression.of(outcome, own.points, own.design, straight)
    means = scale.unlinked(found.jacobian.at(own.points).eta)

    assert_allclose(
        [means.min(), means.max()], [0.5 / (10 + added), 15.5 / (50 + added)], rtol=0.02
    )


def test_the_covariance_under_clusters_by_dense_formulas():
    """CR2, and the analysis of variance's random intercept."""
    rng, labels = np.random.default_rng(4), np.repeat(np.arange(12), [2, 3, 7, 4] * 3)
    members, n = np.eye(12)[labels], len(labels)
    x = np.column_stack([np.ones(n), rng.normal(size=n) + rng.normal(size=12)[labels]])
    y = rng.normal(size=n) + rng.normal(size=12)[labels]
    hat_root, weights = np.linalg.qr(x)[0], np.linalg.pinv(x)
    left, sizes = np.eye(n) - hat_root @ hat_root.T, members.sum(axis=0)
    residuals, blocks = left @ y, members @ members.T
    scores = members.T @ (weights * (fractional_matrix_power(left * blocks, -0.5) @ residuals)).T
    kept = (members.T @ left @ members).diagonal() / sizes
    between = (members.T @ residuals) ** 2 @ (1 / sizes)
    within = n - 2 - kept.sum()
    noise = (residuals @ residuals * (1 + 1 / (n - 2)) - between) / (within + 1)
    intercept = (between - noise * kept.sum()) / (kept @ sizes)
    model = weights @ (noise * np.eye(n) + intercept * blocks) @ weights.T
    model_slope = model[1, 1] * max(np.linalg.solve(model, scores.T @ scores).trace() / 2, 1)
    shares = noise * weights[1] ** 2 @ members + intercept * (weights[1] @ members) ** 2
    f = shares.sum() ** 2 / (shares**2).sum()

    design = Clustered(Independent.of(np.ones(n)), np.ones(n), 1.0, labels)
    covariance = Covariance(design, [Residuals(residuals, hat_root, np.ones(n), np.zeros(n))])
    found = covariance.of(weights[1][None, :, None, None]).matrices.item()
    assert intercept > 0.1
    assert found == pytest.approx((f * scores[:, 1] @ scores[:, 1] + 10 * model_slope) / (f + 10))


def test_the_marginal_likelihood_is_a_normal_density():
    rng = np.random.default_rng(0)
    columns, block = rng.normal(size=(30, 2)), rng.normal(size=(30, 4))
    y = block @ rng.normal(size=4) + rng.normal(size=30)
    found = Marginal(columns, y, 30.0, None).evidence(block)

    def density(variance):
        spread = np.eye(30) + columns @ columns.T + variance * block @ block.T
        return stats.multivariate_normal(cov=spread).logpdf(y)

    assert found.gain == pytest.approx(density(found.likeliest) - density(0))
    assert density(found.likeliest) > max(density(found.likeliest * r) for r in (0.4, 2.5))


@pytest.mark.parametrize("shape", [(20, 5), (5, 20)])
def test_ridge_factors_give_the_ridge_regression(shape):
    rng = np.random.default_rng(0)
    x, y, spreads = rng.normal(size=shape), rng.normal(size=shape[0]), rng.random(shape[1])
    expected = np.linalg.solve(x.T @ x + np.diag(spreads**-2), x.T @ y)

    assert_allclose(RidgeFactors.of(x, spreads).coefficients(y), expected)


@pytest.mark.filterwarnings("ignore:There are 60 predictors")
def test_a_wide_tables_slope_is_estimated_without_its_own_prior():
    table = with_response(normal_table(0, 40, 60), "3 * x1 + e")
    own = kdr("y ~ .", table, 1, sparse=False)._solution.mean_regressions.regressions[0]
    column, spreads = own.jacobian.line_columns.start, own.spreads.copy()
    spreads[column] = 1e4
    expected = RidgeFactors.of(own.columns, spreads).coefficients(own.response)[column]
    found = own.estimates(np.eye(len(spreads))[[column]]).values

    assert abs(own.coefficients[column] - expected) > 0.05
    assert_allclose(found, expected, rtol=1e-5)


def test_the_interval_for_few_events_is_the_score_interval():
    """For a Poisson count of 4, its ends solve (4 - m)^2 = 1.96^2 m."""
    found, z = Estimates(np.array(4.0), np.array(2.0), np.array(1e9), 0.5), stats.norm.ppf(0.975)
    lower, upper = found.ends(0.95)

    assert (upper - 4) ** 2 == pytest.approx(z**2 * upper) and lower == pytest.approx(4 - 2 * z)
    assert_allclose([found.pvalues(lower), found.pvalues(upper)], 0.05)


def test_a_large_table_has_the_estimates_and_errors_of_all_its_rows(monkeypatch):
    table = with_response(normal_table(0, 6000, 3), "x1 + 0.04 * x2 + exp(x3 / 2) * e")
    monkeypatch.setattr("kdrstat._inference.solution.TEST_ROWS", 500)
    fit, line = kdr(FORMULA, table, 1), smf.ols(FORMULA, table).fit(cov_type="HC2")
    found = fit.effects()

    assert len(fit._solution.mean_regressions.data) < 1000
    assert (abs(found["estimate"] - line.params.to_numpy()[1:]) < 0.2 * found["std_error"]).all()
    assert_allclose(found["std_error"], line.bse.iloc[1:], rtol=0.06)


@pytest.mark.parametrize("sparse", [False, True])
def test_with_one_direction_a_loading_has_the_pvalue_of_its_term(sparse):
    table = with_response(normal_table(0, 60, 4), "exp(x1 + 0.3 * x2) + x3**2 + 0.3 * e")
    fit = kdr("y ~ .", table, 1, sparse=sparse)
    loadings = fit.tidy().dropna().set_index("term")
    assert_allclose(loadings["pvalue"], fit.drop1()["pvalue"][loadings.index])
    for term, pvalue in loadings["pvalue"][loadings["pvalue"] > 1e-6].items():
        ends = fit.tidy(1 - pvalue).set_index("term").loc[term, ["lower", "upper"]]
        assert ends.abs().min() == pytest.approx(0, abs=1e-6)


def test_an_interval_that_matches_a_score_test_by_hand():
    """Wald's statistic is 10, and the score test's is 2.5 or 1."""
    wald = LoadingTests(*(np.full(2, each) for each in (1.0, 0.1, 10.0, 0.0, 0.8, 1.2)))
    pvalues, level = 2 * stats.norm.sf([2.5, 1]), 1 - 2 * stats.norm.sf(2)
    found = with_score_tests(wald, pvalues, np.full(2, 1e12), level)
    assert_allclose(found.statistic, [2.5, 1])
    assert_allclose(found.lower, [1 - 0.1 / np.sqrt(1 / 4 - 1 / 6.25 + 1 / 100), -0.1])
    assert_allclose(found.upper, 1.2)
