import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy
from matplotlib.text import Text
from numpy.testing import assert_allclose
from support import normal_table, with_response

from kdrstat import kdr, sdr

QUICK = {"bootstrap": 0, "dimension": False, "compare": False}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def cells(report, label):
    """Of the first printed row with this label."""
    return re.search(rf"\n  {re.escape(label)}  +(.*)", str(report))[1].split()


def sentences(summary):
    return " ".join(summary.notes)


def test_the_bank_notes_fit_on_a_screen_with_one_pvalue_for_each_term(notes_fit):
    summary = notes_fit.summary()
    assert len(str(summary).splitlines()) <= 45 and "chosen" not in str(summary)
    for term, pvalue in notes_fit.drop1()["pvalue"].items():
        assert len(re.findall(rf"\n  {term} ", str(summary))) == 1
        expected = [*notes_fit.standardized_directions.loc[term], pvalue]
        assert_allclose(np.array(cells(summary, term), float), expected, atol=5e-4)


def test_each_d_has_the_measure_of_the_performance_table(notes_fit, fit):
    for each, name in (notes_fit, "log loss"), (fit, "R^2"):
        summary, held_out = each.summary(bootstrap=0), each.cross_validate().table.loc[name]
        assert summary.dimension[name][2] == summary.performance["estimate"][name]
        assert_allclose(summary.dimension.loc[2, [name, f"{name}_se"]].tolist(), held_out)


def test_differences_are_paired_on_the_same_rows(notes, notes_fit):
    def losses(fit):
        shares = fit.cross_validate().probabilities
        return -np.log([shares.loc[row, status] for row, status in notes["Status"].items()])

    gaps = losses(sdr("Status ~ .", notes, 2, method="phd")) - losses(notes_fit)
    found = notes_fit.summary(bootstrap=0).comparison.loc["phd", ["difference", "lower", "upper"]]
    expected = scipy.stats.ttest_1samp(gaps, 0).confidence_interval()
    assert_allclose(found.tolist(), [gaps.mean(), *expected], rtol=0.02)


def test_a_small_but_sure_gain_is_called_better():
    table = with_response(normal_table(0, 200, 4), "x1 + x2 + x3**2 / 50 + e / 1000")
    summary = kdr("y ~ .", table, 2).summary(bootstrap=0)
    assert summary.comparison["score"]["sir"] > 0.99
    assert "predicts better than the linear model, SIR" in sentences(summary)


def test_there_is_one_linear_baseline_and_it_has_the_covariates():
    table = with_response(normal_table(0, 150, 3), "x1 + 3 * x2 + e")
    summary = kdr("y ~ x1 + x3 | x2", table, 1).summary(bootstrap=0, dimension=False)
    assert summary.comparison["score"]["linear"] == pytest.approx(
        summary.performance["linear"].iloc[1]
    )
    assert float(cells(summary, "linear model")[2]) > 0.85 and "Linear" not in str(summary)


def test_effects_are_printed_on_request_and_always_at_hand(fit):
    bare, full = fit.summary(**QUICK), fit.summary(**QUICK, effects=True)
    assert "Average effects" in str(full) and "Average effects" not in str(bare)
    assert pickle.loads(pickle.dumps(bare)).effects.equals(full.effects)


def test_a_fit_prints_standardised_loadings_and_a_factors_size():
    table = normal_table(0, 200, 2).assign(f=list("abcd") * 50)
    table = with_response(table, "x1 + x2 + (f == 'a') + e / 9")
    fit = kdr("y ~ .", table.assign(x2=1e6 * table.x2), 1)
    spreads = np.array([table.x1.std(), table.x2.std(), (table.f == "a").std()])
    printed = [float(cells(fit, term)[0].strip("[]")) for term in ("x1", "x2", "f")]
    assert_allclose(printed, spreads / np.linalg.norm(spreads), atol=0.02)


def test_all_directions_together_have_no_stability(table):
    summary = kdr("y ~ x1 + x2", table, 2).summary(compare=False)
    assert cells(summary, "2")[2:4] == ["-", "-"]
    assert "stable" not in sentences(kdr("y ~ x1", table, 1).summary(compare=False))


def test_many_responses_and_long_names_stay_within_a_screen():
    table = normal_table(0, 120, 27).drop(columns="e").add_prefix("a_rather_long_name_" * 3)
    table.iloc[:, :7] += table.iloc[:, 7:14].to_numpy()
    fit = kdr(f"{' + '.join(table.columns[:7])} ~ .", table, 7)
    text = str(fit.summary(bootstrap=0, dimension=False, effects=True))
    assert max(map(len, text.splitlines())) <= 100 and "Prediction of each response" in text


def texts(plot):
    return [each.get_text() for each in plot.figure.findobj(Text)]


def test_a_direction_that_carries_nothing_gets_no_panel_unless_it_is_given_axes():
    fit = kdr("y ~ .", with_response(normal_table(0, 100, 4), "x1 + x2**2 / 50 + e / 99"), 3)
    assert fit.plot().get_xlabel() == "Dir1" and "Not shown: Dir2 and Dir3" in texts(fit.plot())[-1]
    assert "Dir3" in texts(fit.plot(ax=plt.subplots(3, 3)[1]))


def test_a_small_direction_keeps_its_panel_if_it_stands_out_from_the_noise():
    fit = kdr("y ~ .", with_response(normal_table(0, 100, 4), "x1 + x2**2 / 14 + e / 99"), 2)
    assert fit.shares["Dir2"] < 0.02 and "Dir2" in texts(fit.plot())


@pytest.mark.parametrize(
    ("options", "meaning"),
    [({"weights": "w"}, "number of rows"), ({"sampling_weights": "w"}, "sampling weight")],
)
def test_the_legend_says_what_an_area_shows(table, options, meaning):
    plot = kdr("y ~ x1 + x2", table.assign(w=[1, 2, 3] * 20), 1, **options).plot()
    assert f"Area: {meaning}" in texts(plot)
