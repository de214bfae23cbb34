"""Discrete tables, whose identical rows become counts.

If a cell's copies were held out together, the other response of the same predictors would be all
that is left to predict it from.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from support import normal_table

from kdrstat import kdr, sdr, subspace_distance
from kdrstat._data.partitions import InMemory
from kdrstat._methods.kdr.passes import descend_on_table
from kdrstat._sampling import independent


@pytest.fixture(scope="module")
def people():
    """a confounds the treatment w, whose effect is 0.1. c is inactive."""
    rng, n = np.random.default_rng(1), 900
    a, c = rng.choice(list("pqr"), n), rng.integers(0, 2, n)
    w = rng.binomial(1, 0.25 + 0.5 * (a == "p"))
    y = rng.binomial(1, 0.2 + 0.4 * (a == "p") + 0.1 * w)
    return pd.DataFrame({"a": a, "c": c, "w": w, "y": y, "s": rng.integers(0, 2, n)})


@pytest.fixture(scope="module")
def cells(people):
    return people.groupby(["a", "c", "y"]).size().reset_index(name="n")


@pytest.fixture(scope="module")
def counted(cells):
    return kdr("factor(y) ~ a + c", cells, 1, weights="n")


@pytest.mark.parametrize("most_copies", [100_000, 300])
def test_held_out_chances_are_near_the_shares(people, cells, monkeypatch, most_copies):
    monkeypatch.setattr(independent, "EXPANDED_ROWS", most_copies)
    fit = kdr("factor(y) ~ a + c", cells, 1, weights="n")
    splits = [fit.cross_validate(rng=seed) for seed in range(3)]
    shares = people.groupby("a").y.transform("mean")
    best = -np.log(np.where(people.y, shares, 1 - shares)).mean()

    chances = np.median([each.probabilities[1] for each in splits], axis=0)
    assert_allclose(chances, cells.a.map(people.groupby("a").y.mean()), atol=0.05)
    losses = [each.table.loc["log loss", "estimate"] for each in splits]
    assert np.median(losses) == pytest.approx(best, abs=0.015)


def test_a_lone_row_is_predicted_in_a_table_too_large_to_expand(cells):
    table = cells.assign(n=np.where(cells.index == 0, 1, cells.n * 10**6))
    design = kdr("factor(y) ~ a + c", table, 1, weights="n")._problem.data.design
    rows, sample = design.validation_sample(None)

    shares = np.bincount(rows, sample.weights) / sample.size
    assert_allclose(shares, design.weights / design.size, rtol=1e-3)


def test_held_out_plots_follow_the_shares(counted):
    predicted, observed = counted.plot("calibration").lines[1].get_xydata().T
    assert_allclose(predicted, observed, atol=0.15)
    assert (
        sum(len(each.get_offsets()) for each in counted.plot(held_out=True).collections[:2]) == 12
    )
    plt.close("all")


def test_a_points_area_is_in_proportion_to_its_count(cells, counted):
    areas = np.concatenate([each.get_sizes() for each in counted.plot().collections[:2]])
    assert_allclose(np.sort(areas) / areas.sum(), np.sort(cells.n) / cells.n.sum())
    plt.close("all")


def test_points_that_coincide_are_one_with_their_total_area(people):
    """Clusters keep the rows apart."""
    by_cell = people.groupby(["a", "c", "y"])
    ax = kdr("factor(y) ~ a + c", people, 2, cluster=by_cell.cumcount()).plot()
    areas = np.concatenate([each.get_sizes() for each in ax.collections])
    assert_allclose(np.sort(areas) / areas.sum(), np.sort(by_cell.size()) / len(people))
    plt.close("all")


def test_strata_do_not_hide_the_signal(people):
    fit = kdr("factor(y) ~ a + c", people, strata="s", sampling_weights=1 + people.s / 2)
    assert fit.d == 1
    assert fit.cross_validate().table.loc["AUC", "estimate"] > 0.65


def test_the_average_effect_is_the_standardised_difference(people):
    means = people.groupby(["a", "w"]).y.mean().unstack()
    expected = people.a.map(means[1] - means[0]).mean()
    found = kdr("y ~ a + c", people, 1, treatment="w").average_effect().iloc[0]
    assert found.estimate == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("method", ["linear", "gkdr"])
@pytest.mark.parametrize("terms", ["a + c", "a + w"])
def test_other_methods_tune_by_single_copies(people, method, terms):
    fitted = smf.ols(f"y ~ {terms}", people).fit().fittedvalues
    scores = sdr(f"y ~ {terms}", people, 1, method=method).scores["Dir1"]
    assert abs(np.corrcoef(scores, fitted)[0, 1]) > 0.99


def test_lasso_sir_takes_a_table_of_few_cells(people):
    fit = sdr("factor(y) ~ I(a == 'p') + c", people, 1, method="lasso_sir")
    assert fit.directions["Dir1"].iloc[0] > 0.98


@pytest.mark.parametrize("has_events", [True, False])
def test_one_large_cell_among_single_rows_is_as_if_its_rows_differed(has_events):
    rng, n = np.random.default_rng(0), 400
    is_exposed = rng.random(n) < 0.3
    table = pd.DataFrame(rng.exponential(size=(n, 2)) * is_exposed[:, None], columns=["u", "v"])
    table["y"] = (rng.random(n) < expit(1.2 * table.u - 0.5)) & (is_exposed | has_events)
    apart = table.assign(v=table.v + 1e-4 * rng.normal(size=n))
    found, expected = (kdr("y ~ u + v", each, 1).cross_validate().table for each in (table, apart))
    assert_allclose(found["estimate"], expected["estimate"], atol=0.05)


def test_copies_of_a_rare_class_stay_in_one_fold():
    table = normal_table(0, 300, 2).assign(y=np.arange(300) < 20)
    fit = kdr("y ~ x1 + x2", table, 1, weights=1 + (table.index + 5) * table.y)
    assert len(fit.cross_validate()._held_out.folds) == 300


def test_a_large_table_of_rare_events_is_fitted_on_all_its_counts():
    x = np.array(list(product([0.0, 1.0], repeat=8)))
    rng, chances = np.random.default_rng(0), np.array([0.5, 0.3, 0.2, 0.5, 0.1, 0.5, 0.4, 0.01])
    sizes = rng.multinomial(10**7, np.where(x, chances, 1 - chances).prod(axis=1))
    events = rng.binomial(sizes, 1 / (1 + np.exp(7 - x @ [1, -1, 0.5, 0, 0, 0, 0, 1])))
    table = pd.DataFrame(np.vstack([x, x]), columns=list("abcdefgh"))
    table = table.assign(y=np.repeat([1, 0], 256), n=np.append(events, sizes - events))
    slopes = sm.GLM(np.c_[events, sizes - events], sm.add_constant(x), sm.families.Binomial())

    fit = kdr("y ~ .", table, 1, weights="n")
    assert subspace_distance(fit, slopes.fit().params[1:, None]) < 0.03


def test_the_summary_does_not_contradict_its_test_of_no_dependence():
    table = pd.concat([normal_table(0, 50, 4)] * 3)
    fit = kdr("e ~ .", table)
    assert fit.d == 0
    assert fit.summary().notes == (fit.summary().notes[0],) and "No dependence" in str(fit)


def test_the_passes_never_end_worse_than_they_began(cells):
    """With so many copies the link is steep between nearly equal scores, and steps overshoot."""
    table = cells.assign(n=np.where(cells.index == 0, 1, cells.n * 10**6))
    fit = kdr("factor(y) ~ a + c", table, 1, weights="n")
    data, start = fit._problem.data, fit._solution.model.kernels
    sample = data.tuning_sample(16_000).as_whole_table()
    end = descend_on_table(start, sample, InMemory(data), None, None).model

    def loss(model):
        local = model.linearization(data)
        return data.weights @ model.family.loss(local.rows.y, local.eta)

    assert loss(end) < loss(start) + 10
