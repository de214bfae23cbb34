"""Quantile rules, tests after a selection, HSIC and the AUC, each against its definition."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests
from support import centred, gaussian, input_table, normal_table, reference, with_response

from kdrstat import independence_test, kdr, sdr, select_terms
from kdrstat._families.error_law import weighted_quantiles
from kdrstat._families.measures import _of_classes
from kdrstat._numerics.truncation import truncated_interval, truncated_pvalues
from kdrstat._sampling.independent import Independent
from kdrstat.operators import Gaussian

R = reference("exact")
TABLE = input_table("exact_survey.csv")


def test_quantiles_of_equal_weights_are_rs_type_6():
    levels = np.array([0.1, 0.25, 0.5, 7 / 13, 0.9])
    found = weighted_quantiles(np.sort(TABLE["y"]), np.full((1, 12), 3.0), levels)
    assert_allclose(found[0], R["quantiles"]["value"])


def test_quantiles_of_unequal_weights_are_stretched_by_the_effective_size():
    # The values stand at 1/8, 1/2 and 7/8, and 8/3 effective rows stretch the levels by 11/8.
    levels = 0.5 + np.array([-3 / 11, 0, 3 / 22])
    found = weighted_quantiles(np.array([0.0, 10, 30]), np.array([[1.0, 2, 1]]), levels)
    assert_allclose(found[0], [0, 10, 20], atol=1e-12)


def test_predicted_quantiles_bend_only_at_k_over_n_plus_1():
    fit = kdr("y ~ x2", TABLE, 1, sparse=True)
    found = fit.predict_quantiles(TABLE[:1], np.arange(4, 23) / 26).to_numpy()[0]
    bends = np.abs(np.diff(found, 2))
    assert fit.d == 0 and bends[::2].max() < 1e-9 and bends[1::2].max() > 0.01


def test_the_radius_of_19_resamples_is_the_largest_at_95_percent():
    resamples = sdr("y ~ x1 + x2", TABLE, 1, method="linear").bootstrap(19)
    radii = [resamples.radius(level) for level in (0.05, 0.5, 0.9, 0.95)]
    assert_allclose(radii, np.sort(resamples.distances)[[0, 9, 17, 18]])


@pytest.fixture(scope="module")
def graded():
    """x1 is plain, x2 only just passes, and x3 and x4 fall short."""
    return with_response(normal_table(2, 150, 6), "x1 + 0.3 * x2 + 0.2 * x3 + 0.15 * x4 + e")


@pytest.fixture(scope="module")
def sparse_fit(graded):
    fit = kdr("y ~ .", graded, 1, sparse=True)
    assert fit.selected == ["x1", "x2"]
    return fit


@pytest.fixture(scope="module")
def unconditional(graded):
    return select_terms("y ~ .", graded, 1).table


def test_a_kept_terms_pvalue_is_conditional_on_its_being_under_the_level(sparse_fit, unconditional):
    # A uniform p-value that is known to be under 0.02 / 6 is uniform below that.
    pvalues = pd.Series(sparse_fit._solution.term_evidence.tests.pvalue, unconditional.index)
    expected = pvalues / [0.02 / 6, 0.02 / 6, 1, 1, 1, 1]
    assert_allclose(sparse_fit.drop1()["pvalue"], expected)
    assert_allclose(sparse_fit.drop1(["x2"])["pvalue"], expected["x2"])
    # select_terms stops its search sooner than a fit does.
    assert_allclose(pvalues, unconditional["pvalue"], rtol=1e-3)


def test_a_loading_that_only_just_passed_has_a_wider_interval_towards_0(sparse_fit):
    row = sparse_fit.tidy().set_index("term").loc["x2"]
    assert row["pvalue"] > 20 * 2 * stats.norm.sf(row["estimate"] / row["std_error"])
    assert row["pvalue"] == pytest.approx(sparse_fit.drop1()["pvalue"]["x2"])
    assert row["estimate"] - row["lower"] > 1.2 * (row["upper"] - row["estimate"])


def test_the_law_after_selection_is_a_normal_without_its_middle():
    def beyond(mean):
        return stats.norm.sf(3.2, mean) / (stats.norm.sf(3, mean) + stats.norm.cdf(-3, mean))

    given = np.array([3.2, -3.2]), np.full(2, 3.0), np.full(2, 1e9)
    lower, upper = truncated_interval(*given, 0.9)
    assert_allclose([beyond(lower[0]), upper[0]], [0.05, 3.2 + stats.norm.ppf(0.95)], rtol=1e-6)
    assert_allclose([lower[1], upper[1]], [-upper[0], -lower[0]])
    assert_allclose(truncated_pvalues(*given), 2 * beyond(0), rtol=1e-6)


def test_terms_are_selected_by_benjamini_and_hochbergs_rule(graded, unconditional):
    adjusted = multipletests(unconditional["pvalue"], method="fdr_bh")[1]
    assert_allclose(unconditional["pvalue_adjusted"], adjusted)
    third = np.sort(unconditional["pvalue_adjusted"])[2]
    counts = [len(select_terms("y ~ .", graded, 1, fdr=f * third).selected) for f in (0.999, 1)]
    assert counts[0] == 2 < counts[1]


def test_drop1_is_adjusted_by_holms_rule(sparse_fit):
    table = sparse_fit.drop1()
    assert_allclose(table["pvalue_adjusted"], multipletests(table["pvalue"], method="holm")[1])


def hsic_test(table, **options):
    kernels = {"kernel": Gaussian(1.5), "response_kernel": Gaussian(2.0), "standardize": False}
    return independence_test("y ~ x1", table, **kernels, **options)


GRAMS = gaussian(TABLE["x1"], 1.5), gaussian(TABLE["y"], 2.0)


def test_the_gamma_null_has_the_mean_and_variance_of_hsic():
    a, b = map(centred, GRAMS)
    # Of n HSIC, for n = 12 (Gretton et al. 2008; Pfister et al. 2018).
    mean = a.trace() * b.trace() / 12**2
    variance = 2 * (12 * 8 * 7) / (11 * 10 * 9) * np.mean(a**2) * np.mean(b**2)
    law, found = (
        stats.gamma(mean**2 / variance, scale=variance / mean),
        hsic_test(TABLE, null="gamma"),
    )
    assert found.statistic == pytest.approx(np.mean(a * b))
    assert found.pvalue == pytest.approx(law.sf(12 * np.mean(a * b)))


def test_the_permutation_null_counts_ties_against_the_sample():
    table = pd.DataFrame({"x": list("aaaabbbb"), "y": list("uuuvuvvv")})
    # All but the 36 of 70 tables with two u in each half are as extreme.
    assert independence_test("y ~ x", table, n_resamples=1999).pvalue == pytest.approx(
        34 / 70, 0.07
    )


def test_the_permutation_null_is_that_of_all_the_orders():
    a, b = (centred(gram[:8, :8]) for gram in GRAMS)
    orders = np.array(list(permutations(range(8))))
    statistics = np.einsum("ij,pij->p", a, b[orders[:, :, None], orders[:, None]])
    exact = np.mean(statistics >= statistics[0] - 1e-12)
    error = (exact * (1 - exact) / 4999) ** 0.5
    assert hsic_test(TABLE[:8], n_resamples=4999).pvalue == pytest.approx(exact, abs=3 * error)


def test_hsic_with_sampling_weights_is_that_of_the_population_they_describe():
    rows = np.repeat(np.arange(12), TABLE["w"])
    a, b = (centred(gram[np.ix_(rows, rows)]) for gram in GRAMS)
    assert hsic_test(TABLE, sampling_weights="w").statistic == pytest.approx(np.mean(a * b))


def test_the_auc_counts_a_tie_by_half_and_has_survivals_variance():
    # Two cases tie with a control.
    risks = stats.norm.cdf(TABLE[["x1"]].to_numpy() * [-1, 1])
    auc = _of_classes(TABLE["case"].to_numpy(), risks, np.zeros(12), Independent.of(np.ones(12)))[
        -1
    ]
    assert_allclose([auc.estimate, auc.se**2 * 11 / 12], R["auc"]["value"])
