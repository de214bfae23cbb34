import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests
from support import normal_table, with_response

from kdrstat import KdrstatWarning, kdr, sdr, select_dimension, simulate, subspace_distance


@pytest.fixture(scope="module")
def repeated_fits():
    return [kdr("y ~ .", simulate.model_a(200, rng=seed).data, 2) for seed in range(60)]


def test_standard_errors_match_the_spread_over_samples(repeated_fits):
    rows = pd.concat(fit.tidy() for fit in repeated_fits).query("term in ('x3', 'x4')")
    assert 0.75 < rows["statistic"].std() < 1.25
    assert 0.9 <= ((rows["lower"] < 0) & (rows["upper"] > 0)).mean() <= 0.99


def test_drop1_has_its_level_and_power(repeated_fits):
    rejected = pd.DataFrame([fit.drop1()["pvalue"] <= 0.05 for fit in repeated_fits]).mean()
    assert rejected[["x1", "x2"]].min() > 0.9
    assert 0 < rejected[["x3", "x4"]].mean() < 0.11


def test_sufficiency_has_its_level_and_power(repeated_fits, sample):
    pvalues = np.array([fit.sufficiency_test().pvalue for fit in repeated_fits])
    assert np.mean(pvalues <= 0.05) < 0.12 and 0.35 < pvalues.mean() < 0.65
    assert kdr("y ~ .", sample.data, 1).sufficiency_test().pvalue < 0.001


def test_bootstrap_distances_match_the_error_over_samples(repeated_fits):
    error = np.mean([subspace_distance(fit, np.eye(4, 2)) for fit in repeated_fits])
    resampled = np.mean([fit.bootstrap(10).distances.mean() for fit in repeated_fits[:10]])
    assert resampled == pytest.approx(error, rel=0.3)


def test_bootstrap_intervals_agree_with_the_sandwich(fit):
    widths = [
        np.diff(each.conf_int().loc[(slice(None), ["x3", "x4"]), :])
        for each in (fit, fit.bootstrap(80))
    ]
    assert_allclose(widths[0], widths[1], rtol=0.5)


def test_a_warm_start_does_not_hide_a_direction_of_noise():
    table = with_response(normal_table(0, 200, 6), "x1 + 0.3 * e")
    angles = kdr("y ~ .", table, 2).bootstrap(30).table["angle_95"]
    assert angles["Dir1"] < 10 and angles["Dir1-2"] > 60


def test_degenerate_resamples_are_counted(table):
    table["rare"] = table.index == 7
    with pytest.warns(KdrstatWarning, match="resamples were degenerate"):
        stability = sdr("y ~ .", table, 1, method="sir").bootstrap(100)
    assert 25 < stability.n_degenerate < 50
    assert len(stability.distances) == 100 - stability.n_degenerate
    assert f"{stability.n_degenerate} more degenerate" in " ".join(str(stability).split())


def test_a_small_class_is_in_every_resample(table):
    table["y"] = table["x1"].rank() <= 2
    assert sdr("y ~ .", table, 1, method="sir").bootstrap(60).n_degenerate == 0


def test_drop1_tests_a_factor_as_one_term_and_adjusts(sample):
    rng = np.random.default_rng(0)
    table = sample.data.assign(
        f=rng.choice(list("abc"), 200), inactive=rng.choice(list("abcd"), 200)
    )
    table["y"] = table["x1"] + (table["f"] == "b") + 0.3 * rng.normal(size=200)
    tests = kdr("y ~ .", table, 1).drop1()
    assert tests.loc[["f", "inactive"], "df"].tolist() == [2, 3]
    assert tests.loc["f", "pvalue"] < 1e-6 < 0.05 < tests.loc["inactive", "pvalue"]
    assert_allclose(tests["pvalue_adjusted"], multipletests(tests["pvalue"], method="holm")[1])


@pytest.mark.parametrize(
    ("link", "d"),
    [
        ("e", 0),
        ("exp(x1) * e", 1),
        ("x1 * x2 + 0.2 * e", 2),
        ("x1**2 + x2**2 + x3**2 + 0.5 * e", 3),
    ],
)
def test_cross_validation_finds_d(link, d):
    assert kdr("y ~ .", with_response(normal_table(1, 300, 5), link)).d == d


def test_the_dimensions_are_scored_by_the_folds_that_cross_validate():
    table = with_response(normal_table(1, 300, 5), "x1 * x2 + 0.3 * e")
    chosen, found = select_dimension("y ~ .", table), []
    for d in (1, 2):
        found.append(kdr("y ~ .", table, d).cross_validate().table.at["RMSE", "estimate"] ** 2)
    assert chosen.d == 2 and "5 folds" in str(chosen)
    errors = chosen.table["squared_error"]
    assert errors[2] / errors[1] == pytest.approx(found[1] / found[0])


@pytest.mark.parametrize(
    ("link", "n", "design"),
    [("e", 200, {}), ("x1 + 0.3 * e", 24, {}), ("x1 + 0.3 * e", 200, {"order_by": "x5"})],
)
def test_folds_choose_d_on_noise_on_few_rows_and_in_a_series(link, n, design):
    table = with_response(normal_table(1, n, 5), link)
    assert "5 folds" in str(select_dimension("y ~ x1 + x2 + x3 + x4 + x5", table, **design))


@pytest.mark.parametrize(
    ("criterion", "method"),
    [("bootstrap", "phd"), ("permutation", "kdr"), ("ladle", "directional"), ("test", "phd")],
)
def test_the_other_criteria_find_d(criterion, method):
    tables = [with_response(normal_table(s, 300, 5), "x1**2 + x2**2 + 0.3 * e") for s in range(5)]
    chosen = [
        select_dimension("y ~ .", table, method=method, criterion=criterion, n_resamples=40).d
        for table in tables
    ]
    # A sequence of tests at 5% goes past the true d in one sample of twenty.
    assert chosen.count(2) >= 4 and min(chosen) == 2


def test_the_bootstrap_criterion_sees_that_a_second_direction_of_kdr_is_noise():
    table = with_response(normal_table(0, 120, 5), "x1**2 + 0.3 * e")
    assert select_dimension("y ~ .", table, criterion="bootstrap", max_d=2, n_resamples=20).d == 1


def test_a_fit_without_directions_says_so():
    table = with_response(normal_table(1, 100, 3), "e")
    fit = kdr("y ~ .", table)
    assert "No dependence was found" in str(fit) and "No dependence was found" in str(fit.summary())
    assert fit.transform(table).shape == (100, 0)
    assert_allclose(fit.predict(table), table["y"].mean())
    assert fit.tidy().empty and fit.sufficiency_test().pvalue > 0.05
    line = smf.ols("y ~ x1 + x2 + x3", table).fit(cov_type="HC2")
    assert (fit.drop1()["pvalue"] > line.pvalues.iloc[1:] / 2).all()


def test_the_bank_note_summary_tells_the_truth_about_dir2(notes_fit):
    summary = notes_fit.summary(bootstrap=40)
    notes = " ".join(summary.notes)
    assert "Dir1 is stable" in notes and "Dir2 is unstable" in notes
    assert "One direction is enough: Dir2 does not" in notes
    assert list(summary.comparison.index) == ["kdr", "sir", "save", "phd", "linear"]


def test_a_large_summary_scales_from_a_subsample_and_says_so():
    fit = kdr("y ~ .", with_response(normal_table(0, 30_000, 4), "x1 + e"), 1)
    summary = fit.summary(bootstrap=60, dimension=False, compare=False)
    assert "subsample of 2,000 rows" in " ".join(summary.notes)
    # Least squares errs by 1 / sqrt(n) in each of three inactive loadings.
    expected = np.degrees(1.54 / 30_000**0.5)
    assert summary.stability.loc["Dir1", "median_angle"] == pytest.approx(expected, rel=0.25)
    assert summary.directions.loc["x2", "Dir1_se"] == pytest.approx(30_000**-0.5, rel=0.1)


def test_noise_on_few_rows_is_not_called_significant():
    fits = [kdr("y ~ .", with_response(normal_table(s, 25, 3), "e"), 1) for s in range(16)]
    assert np.mean([fit.drop1()["pvalue"] <= 0.05 for fit in fits]) < 0.12
    summaries = [fit.summary(bootstrap=0, dimension=False, compare=False) for fit in fits]
    weak = ["The signal is weak" in " ".join(summary.notes) for summary in summaries]
    assert np.mean(weak) > 0.85
    with pytest.warns(KdrstatWarning, match="The signal is weak"):
        fits[weak.index(True)].conf_int()


def test_a_faint_direction_is_found_in_many_rows():
    fit = kdr("y ~ .", with_response(normal_table(0, 4_000, 3), "0.15 * x1 + e"))
    assert fit.d == 1
    assert "No dependence was found" not in str(fit.summary(bootstrap=0, compare=False))


def test_a_given_direction_of_noise_is_called_so():
    fit = kdr("y ~ .", with_response(normal_table(1, 100, 3), "e"), 1)
    assert "No dependence was found" in " ".join(fit.summary(bootstrap=0, compare=False).notes)
    assert "Chosen: d = 0 (no dependence was found)" in str(fit.select_dimension())


@pytest.mark.parametrize("method", ["kdr", "sir"])
def test_the_loadings_statistics_do_not_depend_on_units(table, method):
    rescaled = table.assign(x1=table["x1"] * 1e3, x3=table["x3"] / 1e3)
    first, second = (sdr("y ~ .", each, 1, method=method).tidy() for each in (table, rescaled))
    assert_allclose(first["statistic"], second["statistic"], rtol=0.01)


def test_one_directions_statistics_agree_with_drop1_on_collinear_predictors():
    table = normal_table(0, 200, 4)
    table = with_response(table.assign(x3=table["x2"] + 0.01 * table["x3"]), "x1 + x2 + e")
    fit = kdr("y ~ .", table, 1)
    assert_allclose(fit.tidy()["statistic"][1:] ** 2, fit.drop1()["statistic"][1:], rtol=0.05)


@pytest.mark.parametrize(("link", "rows"), [("x1 + e", 2000), ("0.05 * x1 + e", 10_000)])
def test_the_choice_of_d_takes_more_rows_for_a_faint_signal(link, rows):
    fit = sdr("y ~ .", with_response(normal_table(0, 20_000, 2), link), method="linear")
    assert fit.d == 1 and f"subsample of {rows:,} rows" in " ".join(
        str(fit.select_dimension()).split()
    )


@pytest.mark.parametrize("n", [1500, 60_000])
def test_the_summary_of_a_table_of_counts_has_the_angles_of_its_total(n):
    rows = np.sign(normal_table(0, n, 4))
    rows["y"] = rows.x1 + rows.pop("e") + np.random.default_rng(1).choice([-1, 1], n)
    fit = kdr("y ~ .", rows.value_counts().reset_index(), 1, weights="count")
    angle = fit.summary(dimension=False, compare=False).stability["median_angle"].item()
    # Least squares errs by sqrt(2 / n) in each of three inactive loadings.
    assert 0.4 < angle / np.degrees(1.54 * (2 / n) ** 0.5) < 1.5


def test_a_direction_too_faint_for_the_subsample_is_not_dismissed():
    fit = kdr("y ~ .", with_response(normal_table(0, 40_000, 2), "0.04 * x1 + e"), 1)
    notes = " ".join(fit.summary(bootstrap=10, compare=False).notes)
    assert "Dir1 is unstable in the subsample" in notes and "No dependence" not in notes


# A second direction that is all noise need not settle.
@pytest.mark.filterwarnings("ignore:KDR did not converge.*Lower d")
@pytest.mark.parametrize(("link", "d"), [("x1 + 0.5 * x2 + e", 1), ("x1 + e", 2)])
def test_resamples_that_keep_the_tuning_move_as_far_as_whole_refits(link, d):
    def ratios(seed):
        fit = kdr("y ~ .", with_response(normal_table(seed, 520, 20), link), d)
        quick = fit.summary(dimension=False, compare=False)
        return quick.stability["median_angle"] / fit.bootstrap(12).table["median_angle"]

    # One table's ratio rests on five folds and a few refits, and varies by a third.
    assert stats.gmean([ratios(seed) for seed in range(4)]) == pytest.approx(1.1, abs=0.4)


def test_a_faint_dependence_that_a_test_finds_is_not_given_d_0():
    tables = (with_response(normal_table(seed, 150, 3), "0.35 * x1 + e") for seed in range(10))
    # The rule of one standard error alone finds 2 of these.
    assert sum(sdr("y ~ .", table, method="linear").d for table in tables) >= 6


def test_drop1_shows_what_its_pvalue_is_computed_from(notes_fit):
    statistic, k, m, pvalue = notes_fit.drop1().loc["Bottom"].iloc[:4]
    assert pvalue == pytest.approx(stats.f.sf(statistic * m / (k * (m + k - 1)), k, m))
