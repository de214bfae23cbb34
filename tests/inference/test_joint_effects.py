import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import normal_table, with_response

from kdrstat import KdrstatError, KdrstatWarning, kdr, pool, sdr
from kdrstat._numerics.moments import quantiles_of

EXPOSURES, QUANTILES = ["x1", "x2", "x3"], [0.1, 0.25, 0.75, 0.9]
COLUMNS = ["estimate", "std_error", "pvalue", "lower", "upper"]


def exposed(seed, link="x1 + x2 + x1 * x2 / 2 + x4 + e", n=300):
    table = normal_table(seed, n, 5)
    table[EXPOSURES] = table[EXPOSURES].add(table.pop("x5"), axis=0) / np.sqrt(2)
    return with_response(table.assign(g=np.arange(n) % 2), link)


@pytest.fixture(scope="module")
def rows():
    return exposed(0)


@pytest.fixture(scope="module")
def mixture(rows):
    return kdr("y ~ x1 + x2 + x3 | x4", rows, 1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_quantiles_count_the_copies_of_a_row():
    values, copies, at = np.array([3.0, 1, 7, 2]), np.array([2.0, 1, 3, 4]), np.linspace(0, 1, 11)
    expected = np.quantile(values.repeat(copies.astype(int)), at)
    assert_allclose(quantiles_of(values, copies, at), expected)


def test_a_linear_joint_effect_is_the_contrast_of_least_squares(rows):
    found = sdr("y ~ x1 + x2 + x3 + x4", rows, 1, method="linear").joint_effects(EXPOSURES)
    steps = rows[EXPOSURES].quantile(QUANTILES) - rows[EXPOSURES].median()
    peer = smf.ols("y ~ x1 + x2 + x3 + x4", rows).fit(cov_type="HC3")
    expected = peer.t_test(np.pad(steps, [(0, 0), (1, 1)]))
    assert found["quantile"].tolist() == QUANTILES
    assert_allclose(found["estimate"], expected.effect, rtol=1e-6)
    assert_allclose(found["std_error"], expected.sd, rtol=1e-5)


def test_the_default_terms_are_the_measurements_left_of_the_bar(rows):
    fit = kdr("y ~ x1 + log(x2 + 9) + g + f | x4", rows.assign(f=list("abc") * 100), 1)
    assert fit.contributions()["term"].tolist() == ["x1", "x2"]


def test_the_parts_sum_to_the_joint_effect_whatever_their_order(mixture, rows):
    parts, (low, high) = mixture.contributions(), rows[EXPOSURES].quantile([0.25, 0.75]).T.values.T
    whole = mixture.contrast_means(*(dict(zip(EXPOSURES, q, strict=True)) for q in (high, low)))
    assert parts["estimate"].sum() == pytest.approx(whole["estimate"][0], rel=1e-8)
    assert_allclose(parts["share"], parts["estimate"] / whole["estimate"][0])
    assert_allclose(mixture.contributions(EXPOSURES[::-1])["estimate"][::-1], parts["estimate"])


def test_an_interaction_is_shared_as_shapley_shares_it(rows):
    table = rows.assign(x1=rows.x1 + 2)
    parts = sdr("y ~ x1 * x2", table, 1, method="linear").contributions()["estimate"]
    _, b1, b2, b12 = smf.ols("y ~ x1 * x2", table).fit().params
    ends = table[["x1", "x2"]].quantile([0.25, 0.75])
    expected = ends.diff().iloc[1] * ([b1, b2] + b12 * ends.mean().to_numpy()[::-1])
    assert_allclose(parts, expected, rtol=1e-6)


def test_rate_ratios_of_the_parts_multiply_to_the_joint_one():
    table = exposed(1, "exp((x1 + x2) / 2 + e / 3).round()")
    fit = kdr("y ~ x1 + x2 + x3", table, 1, family="poisson")
    low, high = fit.joint_effects(quantiles=[0.25, 0.75])["ratio"]
    assert fit.contributions()["ratio"].prod() == pytest.approx(high / low)


def test_the_effect_at_the_medians_is_exactly_zero(mixture):
    assert mixture.joint_effects(quantiles=[0.5])[COLUMNS].iloc[0].tolist() == [0, 0, 1, 0, 0]


def test_a_quantile_beyond_every_row_is_named(rows):
    opposed = rows.assign(x2=0.3 * rows.x2 - rows.x1)
    with pytest.warns(KdrstatWarning, match="quantile 0.1 or 0.9 lie far"):
        kdr("y ~ x1 + x2", opposed, 1).joint_effects(quantiles=[0.1, 0.45, 0.9])


def test_a_curve_that_the_lines_direction_supports_is_kept():
    def error(seed):
        table = exposed(seed, "logaddexp(0, x1 + x2 + x3) * 0.6 + e")
        truth = 0.6 * np.logaddexp(0, table[EXPOSURES].quantile([0.1, 0.5, 0.9]).sum(axis=1))
        found = kdr("y ~ x1 + x2 + x3 + x4", table, 1).joint_effects(
            EXPOSURES, quantiles=[0.1, 0.9]
        )
        return found["estimate"].sum() - (truth[0.1] + truth[0.9] - 2 * truth[0.5])

    # A straight link would miss this second difference by 1.2.
    assert abs(np.mean([error(seed) for seed in range(8)])) < 0.3


def test_a_bend_outside_the_direction_enters_the_means():
    table = with_response(normal_table(0, 400, 3), "3 * x1 + x2**2 / 2 + e")
    found = kdr("y ~ .", table, 1).contrast_means({"x2": 1.5}, {"x2": 0}).iloc[0]
    assert 0.6 < found["lower"] < 1.5**2 / 2 < found["upper"]


@pytest.mark.parametrize("formula", ["y ~ x1 + x2 + g", "y ~ x1 + x2 | g"])
def test_a_groups_effect_is_that_of_least_squares_in_the_group(formula):
    table = exposed(2, "x1 * (1 + 0.15 * g) + x2 + e")
    fit = kdr(formula, table, 1)
    slopes = [smf.ols("y ~ x1 + x2", own).fit() for _, own in table.groupby("g")]
    each, difference = (fit.effects("x1", by="g", difference=flag) for flag in (False, True))
    assert_allclose(each["estimate"], [own.params["x1"] for own in slopes], rtol=1e-3)
    assert difference[["g", "versus"]].to_numpy().tolist() == [[1, 0]]
    assert difference["estimate"][0] == pytest.approx(each["estimate"].diff()[1])
    error = np.hypot(*(own.bse["x1"] for own in slopes))
    assert difference["std_error"][0] == pytest.approx(error, rel=0.1)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y > 0", {"cluster": "id"}),
        ("cut(y, 3)", {}),
        ("y + x4", {"sampling_weights": "w", "strata": "g"}),
        ("Surv(exp(-y / 2), w < 2.5)", {}),
    ],
)
def test_every_response_and_design_has_its_table_and_figure(rows, response, options):
    table = rows.assign(id=np.arange(300) // 5, w=1 + np.arange(300) % 3)
    fit = kdr(f"{response} ~ x1 + x2 + x3", table, 1, **options)
    for found in fit.joint_effects(by="g", difference=True), fit.contributions(by="g"):
        assert (found["lower"] < found["estimate"]).all() and (found["std_error"] > 0).all()
        assert ((found["pvalue"] < 0.05) == (found["lower"] * found["upper"] > 0)).all()
    assert len(fit.plot("joint", by="g").axes) % 2 == 0


def test_imputations_are_pooled_at_common_quantiles(rows):
    noise = np.random.default_rng(1).normal(size=(3, 300)) * (np.arange(300) < 60)
    tables = [rows.assign(x1=rows.x1 + each) for each in noise]
    pooled = pool(kdr("y ~ x1 + x2", table, 1) for table in tables)
    high, low = (
        pd.concat(t[["x1", "x2"]].quantile(q) for t in tables).groupby(level=0).mean().to_dict()
        for q in (0.75, 0.5)
    )
    found = pickle.loads(pickle.dumps(pooled)).joint_effects(quantiles=[0.75])
    assert_allclose(found[[*COLUMNS, "fmi"]], pooled.contrast_means(high, low)[[*COLUMNS, "fmi"]])
    assert pooled.contributions()["share"].sum() == pytest.approx(1)
    assert len(pooled.plot("effects", terms="x1", by="g").get_legend().get_texts()) == 2


def test_the_joint_plot_shows_the_tables(mixture):
    left, right = mixture.plot("joint").axes
    at, curve = left.lines[0].get_data()
    assert_allclose(curve, mixture.joint_effects(quantiles=at)["estimate"])
    assert_allclose(sorted(right.lines[0].get_xdata()), sorted(mixture.contributions()["estimate"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.joint_effects(quantiles=[0.5, 75]), "from 0 to 1"),
        (lambda fit: fit.joint_effects(quantiles=[]), "quantiles is empty"),
        (lambda fit: fit.joint_effects(["x1", "f"]), "'f' is a factor"),
        (lambda fit: fit.contributions("x9"), "not a variable"),
        (lambda fit: fit.effects(difference=True), "Give by="),
        (lambda fit: fit.plot(by="f"), "takes no by"),
    ],
)
def test_bad_requests_are_named(rows, call, message):
    with pytest.raises(KdrstatError, match=message):
        call(sdr("y ~ x1 + f", rows.assign(f=list("abc") * 100), 1, method="linear"))


def test_a_faint_curve_in_few_of_many_predictors_stays_in_the_means():
    """A curve pays for the few loadings that the fit used, and not for all twenty."""
    squares = []
    for seed in range(8):
        table = with_response(normal_table(seed, 300, 20), "x1 + 0.45 * x2 * x3 + e")
        fit = kdr("y ~ .", table, 3)
        found = fit.contrast_means({"x2": 1, "x3": 1}, {"x2": 1, "x3": -1})
        both = fit.contrast_means({"x2": -1, "x3": -1}, {"x2": -1, "x3": 1})
        squares.append(((found["estimate"] + both["estimate"]).item() / 4 - 0.45) ** 2)
    assert np.median(squares) < 0.15**2
