import os
import pickle
import warnings
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.dataframe.utils import make_meta
from numpy.testing import assert_allclose
from support import normal_table, reloaded, with_response

from kdrstat import KdrstatError, KdrstatWarning, compare, kdr, sdr, subspace_distance
from kdrstat._frame.dask import column_summaries, dask_problem, row_sample

N_ROWS = 120_000


@pytest.fixture(autouse=True)
def _beyond_memory(monkeypatch, request):
    """No table is small enough to be taken whole, so these few rows go through the passes."""
    monkeypatch.setattr(row_sample, "WHOLE_CELLS", 0)
    with dask.config.set({} if "cluster" in request.fixturenames else {"scheduler": "sync"}):
        yield


@pytest.fixture(scope="module")
def rows():
    table = with_response(normal_table(0, N_ROWS, 4), "x1 * (x1 + x2 + 1) + e / 2")
    return table.sort_values("x1", ignore_index=True)


@pytest.fixture(scope="module")
def in_memory(rows):
    return kdr("y ~ .", rows, 2)


def partitioned(table):
    return dd.from_pandas(table, npartitions=5)


def inactive_errors(fit):
    """Summed over the directions, so that a turn within the subspace does not matter."""
    errors = fit.tidy().pivot(index="term", columns="direction", values="std_error")
    return np.linalg.norm(errors.loc[["x3", "x4"]], axis=1)


def test_the_passes_reach_the_fit_in_memory_and_its_standard_errors(rows, in_memory):
    fit = kdr("y ~ .", partitioned(rows), 2)
    errors = inactive_errors(in_memory)
    assert subspace_distance(fit, in_memory) < 0.25 * np.sqrt(2) * np.linalg.norm(errors)
    # The two links are fitted to different samples, which moves the errors by about 3%.
    assert_allclose(inactive_errors(fit), errors, rtol=0.06)
    assert fit.converged and fit.n_obs == N_ROWS
    assert fit.drop1().loc["x2", "pvalue"] < 1e-100


def test_standard_errors_see_noisy_rows_that_the_sample_lacks(rows):
    # Their y is not extreme, so nothing marks them for the sample.
    table = rows.assign(y=rows.eval("x1 + x2 + x3 / 1000") + 0.001 * np.sin(np.arange(N_ROWS)))
    table.loc[60_000:60_005, "y"] += 1
    fit = kdr("y ~ .", partitioned(table), 1, regularization=1e-7)
    held = fit._solution.data
    noisy = np.isin(table["y"][60_000:60_006], held.response.values).sum()
    # Least squares' robust standard error, as the link is linear.
    expected = np.linalg.norm(table["x4"][60_000:60_006]) / N_ROWS / np.sqrt(2)
    assert noisy < 6
    assert fit.tidy().set_index("term").loc["x4", "std_error"] == pytest.approx(expected, rel=0.1)


def test_a_table_that_is_taken_whole_gets_the_same_fit(rows, in_memory, monkeypatch):
    monkeypatch.undo()
    fit = kdr("y ~ .", partitioned(rows), 2)
    assert_allclose(fit.directions, in_memory.directions, atol=1e-4)
    assert_allclose(fit.scores.compute(), in_memory.scores, atol=1e-3)
    assert len(pickle.dumps(fit)) < len(pickle.dumps(in_memory)) / 4


@pytest.mark.parametrize("method", ["sir", "save", "phd", "phdy"])
def test_classical_methods_sum_to_their_values_in_memory(rows, method, monkeypatch):
    # The sums are over all the rows, so a smaller sample only saves time.
    monkeypatch.setattr(row_sample, "SAMPLE_ROWS", 2000)
    table = rows.assign(y=np.digitize(rows["y"], [0, 1, 3]).astype(str), w=1 + rows.index % 3)
    options = {"method": method, "weights": "w"}
    ours, theirs = (sdr("y ~ . + I(x1^2)", t, 2, **options) for t in (partitioned(table), table))
    assert_allclose(ours.eigenvalues, theirs.eigenvalues, atol=1e-7)
    assert_allclose(ours.directions, theirs.directions, atol=1e-6)


@pytest.mark.parametrize("method, group", [("sir", "g"), ("save", None), ("phd", None)])
def test_a_numeric_response_is_sliced_alike_in_every_partition(rows, method, group):
    table = rows.assign(y=rows["y"].round().clip(-1, 4), g=np.where(rows["x3"] > 1, "a", "b"))
    options = {"method": method, "group": group}
    ours, theirs = (sdr("y ~ x1 + x2 + x3", t, 1, **options) for t in (partitioned(table), table))
    assert_allclose(ours.eigenvalues, theirs.eigenvalues, atol=1e-7)
    assert_allclose(ours.directions, theirs.directions, atol=1e-6)


def test_levels_and_learnt_terms_are_the_same_in_every_partition(rows):
    table = rows.assign(f=np.where(rows["x1"] > 0, "high", "low"), code=rows.index // 50_000)
    table.loc[[7, 100_000, 100_001], "f"] = "rare"
    table.loc[:30_000, "x4"] = np.nan
    table.loc[7, "x4"] = 0.0
    formula = "y ~ cut(x1, 3) + poly(x2, 2) + scale(x3) + x4 + f + factor(code)"
    fit, theirs = (sdr(formula, t, 1, method="phd") for t in (partitioned(table), table))
    assert list(fit.directions.index) == list(theirs.directions.index)
    assert fit.n_obs == theirs.n_obs and "30,000 dropped" in str(fit)
    scores = fit.scores
    assert isinstance(scores, dd.DataFrame)
    assert_allclose(scores.compute().abs(), theirs.scores.abs() * _ratio(fit, theirs), atol=1e-6)
    pd.testing.assert_frame_equal(fit.transform(partitioned(table)).compute(), fit.transform(table))


def _ratio(fit, other):
    return fit.scores.compute().std().item() / other.scores.std().item()


def test_rare_events_groups_and_covariates(rows):
    rng = np.random.default_rng(1)
    table = rows.assign(g=rng.choice(["a", "b"], N_ROWS))
    odds = np.exp(table.eval("2 * x2 + x4 - 9") + (table["g"] == "a"))
    table["y"] = (rng.random(N_ROWS) < odds / (1 + odds)).astype(int)
    fit = kdr("y ~ x1 + x2 + x3 | x4", partitioned(table), 1, group="g")
    assert table["y"].sum() < 400 and fit._solution.data.response.codes.sum() > 40
    assert subspace_distance(fit, np.array([[0, 1.0, 0]]).T) < 0.15
    shares = fit.predict_proba().compute()
    assert shares[1].sum() == pytest.approx(table["y"].sum(), rel=0.35)
    assert set(fit.predict(partitioned(table)).compute()) <= {0, 1}


def test_a_stored_fit_keeps_its_results_and_not_its_table(rows):
    fit = kdr("y ~ .", partitioned(rows), 2)
    stored, problem = reloaded(fit), fit.__reduce__()[1][0]["problem"]
    assert set(problem["census"]) == {"n_used", "size", "centre", "covariance"}
    assert set(problem["rows"]["design"]) == {"kind", "counts", "corrections", "share"}
    pd.testing.assert_frame_equal(stored.tidy(), fit.tidy())
    pd.testing.assert_frame_equal(stored.transform(rows), fit.scores.compute())
    pd.testing.assert_series_equal(stored.predict(rows), fit.predict().compute())
    assert abs(fit.scores.mean().compute()).max() < 1e-12
    with pytest.raises(KdrstatError, match="does not hold the rows of its Dask table"):
        _ = stored.scores
    summary = str(stored.summary(bootstrap=5, dimension=False, compare=False))
    assert "120,000 used" in summary and "comes from a sample of 2" in summary


def test_the_bootstrap_is_that_of_the_whole_table(rows):
    fits = (sdr("y ~ .", table, 1, method="sir") for table in (partitioned(rows), rows))
    ours, theirs = (np.median(fit.bootstrap(40).distances) for fit in fits)
    assert 0.6 < ours / theirs < 1.6


def test_a_cluster_reads_the_table_a_few_times_and_survives_a_worker(cluster, rows, tmp_path):
    log, pieces = tmp_path / "reads", np.array_split(np.arange(N_ROWS), 4)
    rows.to_pickle(tmp_path / "rows")

    def read(number):
        with log.open("a") as file:
            print(number, file=file)
        if len(log.read_text().split()) == 14:
            os._exit(1)
        return pd.read_pickle(tmp_path / "rows").iloc[pieces[number]]

    table = dd.from_map(read, range(4), meta=rows[:0])
    fit = kdr("y ~ .", table, 2)
    reads = log.read_text().split()
    assert len(reads) > 14 and max(map(reads.count, "0123")) <= 8
    with dask.config.set(scheduler="sync"):
        assert_allclose(fit.directions, kdr("y ~ .", table, 2).directions, atol=1e-10)
    count = len(log.read_text())
    _ = fit.scores, fit.predict(table)
    assert len(log.read_text()) == count


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("y ~ .", {"cluster": "x1"}, "cluster cannot be used with a Dask table"),
        ("y ~ .", {"subset": "x1 > 0"}, "subset cannot be used.*Filter the table"),
        ("y ~ .", {"weights": [1, 2]}, "A vector as weights"),
        ("y ~ .", {"response_bandwidth": 1}, "response_bandwidth cannot"),
        ("y ~ .", {"solver": "exact"}, "solver='exact' cannot"),
        ("Surv(y, x1) ~ .", {}, "A censored response cannot"),
        ("y ~ x9", {}, "no column 'x9'"),
    ],
)
def test_refusals_come_before_any_read(rows, formula, options, message):
    unreadable = dd.from_map(lambda _: 1 / 0, range(2), meta=rows[:0])
    with pytest.raises(KdrstatError, match=message):
        kdr(formula, unreadable, 1, **options)


def test_other_refusals_name_their_cause(rows):
    table = partitioned(rows.assign(x4=rows["x4"].where(rows.index != 50_000)))
    with pytest.raises(KdrstatError, match="MAVE cannot be used with a Dask table"):
        sdr("y ~ .", table, 1, method="mave")
    with pytest.raises(KdrstatError, match=r"Only kdr\(\), sdr\(\)"):
        compare("y ~ .", table, 1)
    with pytest.raises(KdrstatError, match=r"rank\(x1\) depends on all the rows"):
        kdr("y ~ rank(x1) + x2", table, 1)
    with pytest.raises(KdrstatError, match=r"'x4' is missing.*row 50000"):
        sdr("y ~ .", table, 1, method="sir", missing="raise")
    with pytest.raises(KdrstatError, match=r"compare\(\) cannot be used"):
        sdr("y ~ .", table, 1, method="sir").compare()


@pytest.fixture
def small_samples(monkeypatch):
    """So that a table of a few thousand rows is large."""
    monkeypatch.setattr(row_sample, "SAMPLE_ROWS", 1500)
    monkeypatch.setattr(dask_problem, "SAMPLE_ROWS", 1500)
    monkeypatch.setattr(column_summaries, "MINIATURE_ROWS", 4000)


def both(fit, table):
    return fit(partitioned(table)), fit(table)


def sir(formula, **options):
    return lambda table: sdr(formula, table, 1, method="sir", **options)


FIXED = {"bandwidth": 3, "regularization": 1e-4}


@pytest.fixture(scope="module")
def counted():
    """The heavy rows follow another direction, so each power of the weights has its own fit."""
    table = normal_table(2, 9000, 3).assign(w=np.tile([9, 1, 1, 1], 2250))
    return with_response(table, "x1 + (w > 1) * x2 + e / 2")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kernels", [FIXED, {}], ids=["fixed", "tuned"])
def test_the_sums_give_the_loadings_and_errors_of_pandas(small_samples, counted, kernels, weights):
    fits = both(lambda t: kdr("y ~ x1 + x2 + x3", t, 1, weights=weights, **kernels), counted)
    ours, theirs = (fit.tidy() for fit in fits)
    assert fits[0].converged and "comes from a sample of 1," in str(fits[0])
    # The passes stop at a step of a fifth of a standard error.
    assert (abs(ours["estimate"] - theirs["estimate"]) < 0.2 * theirs["std_error"]).all()
    assert_allclose(ours["std_error"], theirs["std_error"], rtol=0.01)
    scores, counts = fits[0].scores.compute()["Dir1"], counted[weights] if weights else None
    assert np.average(scores, weights=counts) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_sums_give_the_contrast_of_pandas(small_samples, counted, weights):
    """Classes, since a number's features are placed on the sample."""
    formula = "I(y > 0) ~ x1 + x2 + x3"
    ours, theirs = both(lambda t: kdr(formula, t, 1, weights=weights, **FIXED), counted)
    assert ours.contrast == pytest.approx(theirs.contrast, rel=0.002)


@pytest.fixture(scope="module")
def skewed():
    table = with_response(normal_table(3, 12_000, 3), "x1 + x2 + e")
    counts = np.floor(np.exp(2 + 1.5 * table["x1"]))
    gappy = counts.where(table.index % 6 == 0)
    return table.assign(k=counts, gappy=gappy, f=np.where(table.index == 7000, "b", "c"))


@pytest.mark.parametrize(
    "term",
    [
        "I(k > median(k))",
        "I(k > np.median(k))",
        "I(k > mean(k))",
        "I(k > quantile(k, 0.9))",
        "I(abs(k - median(k)) > median(abs(k - median(k))))",
        "cut(k, quantile(k, 0:2 / 2), include.lowest = TRUE, labels = FALSE)",
        "cut(log(abs(x1)), 2, labels = FALSE)",
        "I(ordered(f) > 'b')",
    ],
)
def test_summaries_and_breaks_are_those_of_the_table(small_samples, skewed, term):
    fits = both(sir(f"y ~ {term}"), skewed)
    ours, theirs = (fit.transform(skewed)["Dir1"] > 0 for fit in fits)
    # The rows that change sides, to sampling error.
    assert (ours != theirs).mean() < 0.04


@pytest.mark.parametrize("term", ["scale(x1)", "I(k / sum(k))", "poly(x1, 1)", "I(k / max(k))"])
def test_scales_and_totals_are_those_of_the_table(small_samples, skewed, term):
    ours, theirs = both(sir(f"y ~ {term} + x2"), skewed)
    assert_allclose(
        *(f.directions.iloc[0] / f.directions.iloc[1] for f in (ours, theirs)), rtol=0.1
    )


@pytest.mark.filterwarnings("ignore:.*dropped for missing values")
def test_knots_come_from_all_the_rows_that_have_the_column(small_samples, skewed):
    table = skewed.assign(y=skewed["y"].round().clip(-2, 2).where(skewed["x2"] > -1))
    ours, theirs = both(sir("factor(y) ~ ns(gappy, 3) + scale(gappy > 3)"), table)
    assert_allclose(ours.directions, theirs.directions, atol=1e-8)


def test_the_sample_is_unrelated_to_a_table_that_was_simulated(small_samples):
    def simulated(number):
        rng = np.random.default_rng(number)
        x = rng.random(8000)
        return pd.DataFrame({"x": x, "z": rng.random(8000), "y": 4 * x**2 + rng.normal(size=8000)})

    fit = kdr("y ~ x + z", dd.from_map(simulated, range(5)), 1)
    new = pd.DataFrame({"x": np.linspace(0.1, 0.9, 9), "z": 0.5})
    assert_allclose(fit.predict(new), 4 * new["x"] ** 2, atol=0.2)


def with_warnings(fit, table):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KdrstatWarning)
        return fit(table), [str(each.message) for each in caught]


@pytest.mark.filterwarnings("ignore:The signal is weak")
@pytest.mark.parametrize("every", [200, 1000])
def test_few_complete_rows_give_the_fit_and_the_warning_of_pandas(small_samples, rows, every):
    table = rows[::3].sample(frac=1, random_state=0, ignore_index=True)
    table = table.assign(
        y=table["y"].where(table.index % every == 0), x4=table["x4"].where(table.index % 7 > 0)
    )
    (ours, said), (theirs, expected) = both(
        lambda t: with_warnings(lambda t: kdr("y ~ .", t, 1), t), table
    )
    assert said == expected and "of 40,000 rows are dropped" in said[0]
    pd.testing.assert_frame_equal(ours.tidy(), theirs.tidy())
    assert str(ours) == str(theirs)


def test_rows_of_weight_zero_leave_the_sample_its_size(small_samples, counted):
    table = counted.assign(w=(counted.index % 90 == 0) * 2)
    ours, theirs = both(lambda t: kdr("y ~ .", t, 1, weights="w"), table)
    pd.testing.assert_frame_equal(ours.tidy(), theirs.tidy())


@pytest.mark.parametrize(
    "formula, group",
    [
        ("class ~ x1 + x2 + f", None),
        ("class ~ x1 + x2", "f"),
        ("f ~ x1 + x2", None),
        ("class ~ x1 + x2 + g * h", None),
        ("class ~ x1 + I(abs(x2 - x3) < 0.0005)", None),
        ("middle ~ x1 + x2", None),
    ],
)
def test_a_level_or_cell_with_few_complete_rows_is_kept(small_samples, skewed, formula, group):
    place = skewed.index
    table = skewed.assign(
        **{"class": skewed["y"] > 0, "x1": skewed["x1"].where((place >= 3000) | (place < 2))},
        f=np.where(place < 3000, "a", np.where(skewed["y"] > 1, "b", "c")),
        g=place % 2 == 0,
        h=(place % 2 == 1) & (skewed["x3"] > 0) | (place == 5000),
        middle=np.where(place == 5000, 1, 2 * (skewed["y"] > 0)),
    )
    ours, theirs = both(sir(formula, group=group), table)
    assert_allclose(ours.directions, theirs.directions, atol=1e-7)


@pytest.mark.parametrize(
    "formula, d, options",
    [
        ("y ~ x1 + x2", 3, {}),
        ("y ~ x1 + gappy", 1, {"missing": "raise"}),
        ("y ~ x1 + I(gappy + NA)", 1, {}),
        ("y ~ x1 + x2", 1, {"weights": "0 * k"}),
        ("y ~ x1 + x2", 1, {"weights": "k > 1500"}),
        ("y ~ x1 + x2", 1, {"missing": "keep"}),
    ],
)
def test_errors_count_the_rows_of_the_table(small_samples, skewed, formula, d, options):
    def message(table):
        with pytest.raises(KdrstatError) as caught:
            kdr(formula, table, d, **options)
        return str(caught.value)

    ours, theirs = both(message, skewed)
    assert ours == theirs


@pytest.mark.parametrize("labels", [[3, 7], [False, True], ["a", "b"], [2**60, 2**60 + 1]])
def test_predicted_classes_have_one_dtype(counted, labels):
    table = counted[:200].assign(y=np.array(labels)[(counted["y"][:200] > 0) * 1])
    fit = sir("factor(y) ~ x1 + x2")(partitioned(table))
    new = table.assign(x1=table["x1"].where(table.index != 190))
    lazy, expected = fit.predict(partitioned(new)), fit.predict(new)
    assert {part.compute().dtype for part in lazy.partitions} == {lazy.dtype}
    pd.testing.assert_series_equal(lazy.compute(), expected)
    assert set(expected.dropna().tolist()) == set(labels)
    pd.testing.assert_series_equal(fit.predict().compute(), fit.predict(table))


def outcome(fit, table):
    try:
        return with_warnings(lambda table: fit(table).directions, table)
    except KdrstatError as error:
        return pd.DataFrame(), [str(error)]


@pytest.mark.parametrize(
    "term, column, n_messages",
    [
        ("factor(c)", lambda i: 2**60 + i % 3 + 5 * (i == 4001), 0),
        ("c", lambda i: 2**60 + 10**9 * (i % 977), 0),
        ("I(c <= 0.2)", lambda i: (i % 4 / 10).astype("float32"), 0),
        # The first 100 rows are dropped, and still tell labels from numbers.
        ("c", lambda i: np.where(i < 100, np.array([*"uvwxyz"])[i % 6], (i % 2).astype(str)), 0),
        ("c", lambda i: np.where(i < 100, i.astype(str), np.array([*"uv"])[i % 2]), 1),
        # The first would be wild in the sample alone.
        ("c", lambda i: np.where(i == 4001, 100, np.sin(i)), 0),
        ("c", lambda i: np.where(i == 4001, 300, np.sin(i)), 1),
    ],
)
def test_a_column_means_what_it_does_in_pandas(small_samples, counted, term, column, n_messages):
    place = counted.index.to_numpy()
    table = counted.assign(c=column(place), y=counted["y"] > 0, x1=counted["x1"][100:])
    (ours, said), (theirs, expected) = both(partial(outcome, sir(f"y ~ x1 + {term}")), table)
    assert said == expected and len(said) == n_messages
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6)


def test_partitions_may_be_empty_and_have_categories_of_their_own(small_samples, counted):
    table = partitioned(counted.assign(y=counted["y"] > 0, f=np.repeat([*"abcde"], 1800)))
    table = table.astype({"f": "category"}).query("f != 'b'")
    # As after a filter that leaves nothing, the second partition has no real categories.
    meta = make_meta(table)
    table = table.map_partitions(lambda part: part if len(part) else meta, meta=meta)
    ours, theirs = map(sir("y ~ x1 + relevel(f, 'd')"), (table, table.compute()))
    pd.testing.assert_frame_equal(ours.directions, theirs.directions, rtol=1e-6)


def test_the_sample_keeps_the_events_of_a_rare_class():
    table = with_response(normal_table(0, N_ROWS, 2), "x1 / 4 + e > 2.7")
    fit = kdr("y ~ .", dd.from_pandas(table, npartitions=3), 1)
    assert fit._problem.census
    assert fit._problem.data.response.codes.sum() == table.y.sum() > 400
