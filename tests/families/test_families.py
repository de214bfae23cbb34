"""Each likelihood against its derivatives and statsmodels, and fits to ordered factors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import differences, normal_table, reloaded, with_response

from kdrstat import kdr, subspace_distance
from kdrstat._families.censored.hazard import Hazard
from kdrstat._families.classes import Multinomial
from kdrstat._families.error_law import Errors
from kdrstat._families.numbers import LogScale
from kdrstat._families.ordered import CumulativeLogit
from kdrstat._families.poisson import Poisson
from kdrstat._families.robinson import Robinson
from kdrstat._families.student import FREEDOM, Squares
from kdrstat._frame.problem import read_problem
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior
from kdrstat._smoothing.smooth import newton

ORDERED = CumulativeLogit(np.array([-1.0, 0.2, 1.5]))
HAZARD = Hazard(np.empty(0), np.array([1.0, 2, 3]), np.array([[0.2], [0.5], [0.3]]))
CAUSES = Hazard(HAZARD.cuts, HAZARD.times, np.array([[0.2, 0], [0.5, 0.1], [0, 0.3]]), 2)
NUMBERS = np.array([[0.3, -1], [2, 0.5], [7, 0.1]])
# Each with some responses, and the number of its predictors.
LIKELIHOODS = {
    "squares": (Squares(), NUMBERS, 2),
    "student": (Squares(variance=0.7), NUMBERS, 2),
    "log scale": (LogScale(), abs(NUMBERS), 2),
    "two classes": (Multinomial(2), np.eye(2), 1),
    "four classes": (Multinomial(4), np.eye(4), 4),
    "ordered": (ORDERED, np.eye(4), 1),
    "hazard": (HAZARD, np.array([[0, 2, 1], [1, 3, 1], [0, 2.5, 0]]), 1),
    "causes": (CAUSES, np.array([[0, 2, 1], [1, 3, 2], [0, 2.5, 0]]), 2),
    "counts": (Poisson(), np.array([[0, 1.0], [4, 2.5]]), 1),
    "treatment": (Robinson(1, 1), np.array([[0.3, 0.6, -0.3], [-1, -0.4, 0.7]]), 2),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_score_is_minus_the_derivative_of_the_loss(rng, name):
    likelihood, y, r = LIKELIHOODS[name]
    eta = rng.normal(size=(len(y), r))
    expected = -differences(lambda move: likelihood.loss(y, eta + move), np.zeros(r)).T
    assert_allclose(likelihood.working(y, eta).score, expected, atol=1e-8)


@pytest.mark.parametrize("name", ["squares", "two classes", "four classes", "ordered", "hazard"])
def test_the_information_is_the_expected_curvature_of_the_loss(rng, name):
    likelihood, y, r = LIKELIHOODS[name]
    eta = np.tile(rng.normal(size=r), (len(y), 1))
    slopes = np.tile(rng.normal(size=(r, 2)), (len(y), 1, 1))

    def gradient(at):
        return differences(lambda move: likelihood.loss(y, eta + slopes @ move), at, 1e-4)

    curvatures = np.moveaxis(differences(gradient, np.zeros(2), 1e-4), 2, 0)
    # In the others the curvature does not depend on the outcome.
    if name == "ordered":
        curvatures[:] = np.tensordot(np.exp(-likelihood.loss(y, eta)), curvatures, 1)
    assert_allclose(likelihood.information(y, eta, slopes), curvatures, atol=1e-6)


def test_the_information_about_a_log_scale_is_the_variance_of_its_score():
    sizes = stats.t.ppf(0.5 + (np.arange(4000)[:, None] + 0.5) / 8000, FREEDOM)
    score, information = LogScale().working(sizes, np.zeros_like(sizes))
    assert abs(score.mean()) < 1e-3
    assert_allclose(information, score.var(), rtol=1e-3)


def test_students_loss_is_that_of_his_density():
    y, student = NUMBERS[:, :1], Squares(variance=0.7)
    expected = -np.diff(stats.t.logpdf(y[:, 0], FREEDOM, scale=0.7**0.5))
    # It is on the scale of half a sum of squares.
    assert_allclose(np.diff(student.loss(y, 0 * y)), expected * 0.7 * FREEDOM / (FREEDOM + 1))


@pytest.fixture(scope="module")
def latent():
    return with_response(normal_table(0, 150, 2), "x1 - 0.5 * x2 + 1.5 * e")


def straight_fit(formula, table, family_of):
    """The rows as the package orders them, and the fit with no penalty."""
    data = read_problem(formula, table, 0).data
    rows = (family := family_of(data)).rows(data)
    kernel = LinkPrior(np.eye(2), np.ones(rows.covariates.shape[1]), 1e9, 0.0)
    return data, newton(KernelBasis(rows.points(data.x), kernel), rows, family, tolerance=1e-14)


def test_a_straight_link_for_two_classes_is_logistic_regression(latent):
    data, found = straight_fit("I(y > 1) ~ x1 + x2", latent, Multinomial.of)
    peer = sm.Logit(data.response.codes, sm.add_constant(data.x)).fit(disp=0)
    assert_allclose(found.coefficients[:, 0], peer.params, atol=1e-6)


def test_a_straight_link_for_three_classes_is_multinomial_regression(latent):
    data, found = straight_fit("cut(y, c(-9, -1, 1, 9)) ~ x1 + x2", latent, Multinomial.of)
    peer = sm.MNLogit(data.response.codes, sm.add_constant(data.x)).fit(disp=0)
    assert_allclose(found.coefficients[:, 1:] - found.coefficients[:, :1], peer.params, atol=1e-5)


def test_a_straight_link_for_ordered_classes_is_proportional_odds(latent):
    table = latent.assign(y=pd.cut(latent["y"], [-9, -1, 0, 2, 9]))
    data, found = straight_fit("y ~ x1 + x2", table, CumulativeLogit.of)
    model = OrderedModel(data.response.codes, data.x, distr="logit")
    peer = model.fit(method="newton", disp=0).params
    assert_allclose(found.surface.slopes[:, 0], peer[:2], atol=1e-5)
    cuts = found.likelihood.cuts - found.surface.intercept
    assert_allclose(cuts, model.transform_threshold_params(peer)[1:-1], atol=1e-5)


def test_a_straight_link_for_censored_times_is_coxs_regression(latent):
    table = latent.assign(time=np.exp(-latent["y"] / 2).round(1) + 1, event=np.arange(150) % 4 > 0)
    data, found = straight_fit("Surv(time, event) ~ x1 + x2", table, lambda d: Hazard.of(d, 1))
    peer = sm.PHReg(data.response.stop, data.x, data.response.codes, ties="breslow").fit()
    assert_allclose(found.surface.slopes[:2, 0], peer.params, atol=1e-5)
    information = found.likelihood.partial_information(found.rows, found.eta, data.x)
    assert_allclose(np.linalg.inv(information), peer.cov_params(), rtol=1e-4)


def test_quantiles_beyond_the_errors_follow_paretos_law():
    # The three largest of nine exceed the fourth by 1 + 3 + 8, and the smallest by 1 + 2 + 3.
    errors = Errors.of(np.array([0.0, 1, 2, 3, 4, 5, 6, 8, 13]), np.empty((9, 0)), np.ones(9))
    # The ends stand at 1/10 and 9/10. What is 8 times rarer lies 8^(1/3) - 1 such sums further.
    found = errors.quantiles(np.empty((1, 0)), np.array([1 / 80, 0.1, 0.9, 79 / 80, 269 / 270]))
    assert_allclose(found[0], [0 - 6, 0, 13, 13 + 12, 13 + 2 * 12], atol=1e-9)


LEVELS = ["poor", "fair", "good", "great", "best"]
CUTS = np.array([-2, -0.7, 0.7, 2])


def graded(seed, n=300, link="1.5 * x1 - x2"):
    """The levels are not in the order of the alphabet."""
    table = normal_table(seed, n, 4)
    latent = table.eval(link) + stats.logistic.ppf(stats.norm.cdf(table.pop("e")))
    return table.assign(y=pd.Categorical.from_codes(np.searchsorted(CUTS, latent), LEVELS, True))


@pytest.fixture(scope="module")
def ordinal():
    return kdr("y ~ .", graded(0), 1)


@pytest.fixture(scope="module")
def new():
    return graded(1, 200).drop(columns="y").clip(-1.5, 1.5)


def test_an_ordered_factor_is_fitted_by_its_order(ordinal, new):
    table = graded(0)
    model = OrderedModel(table["y"], table.drop(columns="y"), distr="logit")
    peer = model.fit(method="newton", disp=0)
    slopes, truth = peer.params.to_numpy()[:4], [1.5, -1, 0, 0]
    assert subspace_distance(ordinal, slopes) < 0.05
    assert subspace_distance(ordinal, truth) < subspace_distance(slopes, truth)
    assert ordinal._solution.model.facts["family"] == "cumulative logit"
    shares = ordinal.predict_proba(new)
    assert shares.columns.tolist() == LEVELS
    assert abs(shares.to_numpy() - np.asarray(peer.predict(new))).mean() < 0.01
    # The odds of being at or under each level are proportional, so the curves cannot cross.
    gaps = np.diff(stats.logistic.ppf(shares.cumsum(axis=1).iloc[:, :-1]))
    assert gaps.min() > 0 and np.ptp(gaps, axis=0).max() < 1e-8


def test_reversed_levels_give_the_same_subspace_and_probabilities(ordinal, new):
    table = graded(0)
    fit = kdr("y ~ .", table.assign(y=table["y"].cat.reorder_categories(LEVELS[::-1])), 1)
    assert subspace_distance(fit, ordinal) < 1e-6
    assert_allclose(fit.predict_proba(new)[LEVELS], ordinal.predict_proba(new), atol=1e-6)


def test_a_middle_level_that_differs_from_both_ends_is_found(rng):
    table = normal_table(0, 300, 4)
    codes = np.where(2 * table["x1"] + table.pop("e") > 0, 1, rng.choice([0, 2], 300))
    fit = kdr("y ~ .", table.assign(y=pd.Categorical.from_codes(codes, LEVELS[:3], True)), 1)
    assert subspace_distance(fit, np.eye(4, 1)) < 0.2
    shares = fit.predict_proba(table)
    assert abs(shares["fair"] - stats.norm.cdf(2 * table["x1"])).mean() < 0.06
    assert (shares >= 0).all(axis=None)


def test_a_link_that_is_not_monotone_is_found():
    fit = kdr("y ~ .", graded(0, link="2 * x1**2 - 2"), 1)
    assert subspace_distance(fit, np.eye(4, 1)) < 0.2


def test_a_quantile_is_the_first_level_that_reaches_it(ordinal, new):
    reached = ordinal.predict_proba(new).cumsum(axis=1)
    for q, found in ordinal.predict_quantiles(new, [0.1, 0.5, 0.9]).items():
        assert found.cat.ordered and found.cat.categories.tolist() == LEVELS
        assert_array_equal(found, (reached >= q).idxmax(axis=1))


def test_a_stored_ordinal_fit_predicts_and_infers_the_same(ordinal, new):
    opened = reloaded(ordinal)
    assert_array_equal(opened.predict_proba(new), ordinal.predict_proba(new))
    pd.testing.assert_frame_equal(opened.predict_interval(new), ordinal.predict_interval(new))
    pd.testing.assert_frame_equal(opened.tidy(), ordinal.tidy())


ROWS = np.arange(300)


@pytest.mark.parametrize(
    ("formula", "design"),
    [
        ("y ~ .", {"weights": 1 + ROWS % 3}),
        ("y ~ .", {"sampling_weights": 1 + ROWS % 3}),
        ("y ~ .", {"cluster": ROWS // 5}),
        ("y ~ .", {"order_by": ROWS}),
        ("y ~ .", {"group": ROWS % 2}),
        ("y ~ x1 + x2 + x3 | x4", {}),
    ],
)
def test_an_ordered_factor_works_under_every_design(formula, design):
    fit = kdr(formula, graded(0), 1, **design)
    assert subspace_distance(fit, [1.5, -1, 0, 0][: len(fit.directions)]) < 0.25
    pvalues = fit.drop1()["pvalue"]
    assert pvalues[:2].max() < 1e-3 < pvalues[2:].min()
    gaps = np.diff(stats.logistic.ppf(fit.predict_proba().cumsum(axis=1).iloc[:, :-1]))
    assert np.ptp(gaps, axis=0).max() < 1e-8
    assert_allclose(gaps[0], np.diff(CUTS), rtol=0.3)
