import pickle

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kdrstat import KdrstatError, kdr, pool, sdr, select_terms
from kdrstat._data.spectral_basis import bumps_for, regions_of
from kdrstat._data.terms import Terms

P = 120
PLACES = (np.arange(P) + 0.5) / P
TRUTH = np.exp(-(((PLACES - 0.29) / 0.025) ** 2)) - np.exp(-(((PLACES - 0.71) / 0.025) ** 2))
CHANNELS = [f"nm{900 + 5 * j}" for j in range(P)]


def spectra(seed, n=100):
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((PLACES - rng.uniform(size=(40, 1))) / 0.04) ** 2))
    x = rng.normal(size=(n, 40)) @ peaks + rng.normal(size=(n, 1)) + 0.1 * rng.normal(size=(n, P))
    index, (heat, noise) = x @ TRUTH, rng.normal(size=(2, n))
    y = index / index.std() + heat / 2 + noise / 4
    return pd.DataFrame(x, columns=CHANNELS).assign(heat=heat, y=y)


@pytest.fixture(scope="module")
def rows():
    return spectra(0)


@pytest.fixture(scope="module")
def smooth(rows):
    return kdr("y ~ spectrum(.) + heat", rows, 1)


@given(st.integers(1, 400))
def test_each_bump_takes_a_column_of_its_own_region(count):
    bumps, regions = bumps_for(count), regions_of(count)
    assert len(set(bumps.places)) == bumps.values.shape[1] <= count
    assert all(place in regions[k] for place, k in zip(bumps.places, bumps.regions, strict=True))
    assert_allclose(bumps.values.sum(axis=0), bumps.widths == 0, atol=1e-12)


def test_loadings_on_the_bumps_give_the_same_scores_on_the_channels(rows):
    x, terms = rows.to_numpy()[:, :-1], Terms([np.arange(P), np.array([P])], [[], []], [], [0])
    scaling = terms.standardization(x, np.ones(len(x)))
    own = np.random.default_rng(1).normal(size=(P + 1, 2)) * ~terms.are_empty[:, None]
    assert_allclose((x - x.mean(axis=0)) @ scaling.loadings(own), scaling(x) @ own, atol=1e-9)
    assert_allclose(scaling(x) @ scaling.standardized(scaling.loadings(own)), scaling(x) @ own)
    assert scaling(x)[:, terms.are_bumps].var(axis=0).mean() == pytest.approx(1)


def test_the_loadings_are_smooth_and_nearer_the_truth_than_plain_ones(smooth, rows):
    assert smooth.directions.index.tolist() == [*CHANNELS, "heat"]
    own, plain = (
        abs(np.corrcoef(fit.directions["Dir1"][:P], TRUTH)[0, 1])
        for fit in (smooth, kdr("y ~ .", rows, 1, sparse=True))
    )
    assert own > 0.85 and own > plain + 0.15
    x = rows[[*CHANNELS, "heat"]]
    assert_allclose(smooth.scores, (x - x.mean()) @ smooth.directions, atol=1e-9)


def test_drop1_finds_the_regions_that_matter():
    smooth = kdr("y ~ spectrum(.) + heat", spectra(0, 500), 1)
    found = smooth.drop1()["pvalue"]
    active = ["spectrum(.)", "heat", "spectrum(nm1050:nm1095)", "spectrum(nm1300:nm1345)"]
    assert len(found) == 14 and (found[active] < 0.01).all()
    assert found[["spectrum(nm900:nm945)", "spectrum(nm1450:nm1495)"]].min() > 0.05
    assert smooth.drop1(active[2:])["pvalue"].tolist() == found[active[2:]].tolist()


def test_a_spectrum_without_effect_holds_the_level():
    tables = (
        spectra(seed, 50).assign(y=lambda t: t.heat + np.sin(t.index**2)) for seed in range(20)
    )
    fits = (kdr("y ~ spectrum(.) + heat", table, 1) for table in tables)
    assert sum(fit.drop1(["spectrum(.)"])["pvalue"].iloc[0] < 0.05 for fit in fits) <= 3


def test_the_reports_speak_of_regions_and_the_plot_of_wavelengths(smooth):
    text = str(smooth.summary(bootstrap=0, dimension=False, compare=False))
    assert "120 channels and 1 predictor" in text and "nm1050 to nm1095" in text
    assert "nm905" not in text and smooth.effects()["term"].tolist() == ["heat"]
    assert smooth.importance()["term"].tolist() == ["spectrum(.)", "heat"]
    ax = smooth.plot("loadings")
    assert_allclose(ax.lines[-1].get_xdata(), 900 + 5 * np.arange(P))
    assert_allclose(ax.lines[-1].get_ydata(), smooth.directions["Dir1"][:P])
    assert np.ptp(ax.collections[0].get_paths()[0].vertices[:, 1]) > np.ptp(
        ax.lines[-1].get_ydata()
    )
    plt.close("all")


def test_the_classical_methods_are_left_out_of_comparisons_by_name(smooth):
    summary = smooth.summary(bootstrap=0, dimension=False)
    assert "SIR, SAVE and pHd cannot keep the loadings of spectrum() smooth." in summary.notes
    scores = smooth.compare(n_resamples=0).table["score"]
    assert scores.notna().tolist() == [True, False, False, False, True]


@pytest.mark.parametrize(
    ("formula", "change"),
    [
        ("y ~ spectrum(nm900:nm1495) + .", lambda t: t),
        ("y ~ spectrum(.) + heat - id", lambda t: t.assign(id="a")),
        ("y ~ spectrum(.) + heat", lambda t: t[sorted(t.columns)]),
        ("y ~ spectrum(.) + heat", lambda t: t.assign(**(1000 * t[CHANNELS] + 5))),
        ("y ~ spectrum(900:1495) + heat", lambda t: t.rename(columns=lambda c: c.strip("nm"))),
    ],
)
def test_other_ways_to_write_or_save_it_give_the_same_fit(smooth, rows, formula, change):
    assert_allclose(kdr(formula, change(rows), 1).predict(), smooth.predict(), atol=1e-4)


def test_collinear_channels_all_keep_their_loadings():
    table = spectra(1, 200)
    table[CHANNELS[1:-1:2]] = (table[CHANNELS[:-2:2]].to_numpy() + table[CHANNELS[2::2]]) / 2
    assert kdr("y ~ spectrum(.) + heat", table, 1).directions["Dir1"].all()


def test_it_is_stored_and_pooled_like_any_term(smooth, rows):
    stored, new = pickle.loads(pickle.dumps(smooth)), spectra(0, 120).iloc[100:]
    new.iloc[0, 7] = np.nan
    assert stored.predict(new).isna().tolist() == [True] + [False] * 19
    pd.testing.assert_series_equal(stored.predict(new), smooth.predict(new))
    other = kdr("y ~ spectrum(.) + heat", rows.assign(heat=rows.heat.round(1)), 1)
    assert "nm1050 to nm1095" in str(pool([stored, other]).summary())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y > 0 ~ spectrum(.) + s(heat)", {}),
        ("y ~ spectrum(.) | heat", {"cluster": np.arange(100) // 4}),
        ("Surv(exp(-y), heat < 1) ~ spectrum(nm900:nm1195) + spectrum(.)", {}),
        ("round(exp(y)) ~ spectrum(.) + heat", {"family": "poisson"}),
    ],
)
def test_it_goes_with_other_responses_terms_and_designs(rows, formula, options):
    fit = kdr(formula, rows, 1, **options)
    assert fit.drop1()["pvalue"].filter(like="spectrum").min() < 0.001
    assert "Regions" in str(fit.summary(bootstrap=4, dimension=False, compare=False))


def test_a_dask_table_gets_the_same_fit(smooth, rows):
    fit = kdr("y ~ spectrum(.) + heat", dd.from_pandas(rows, npartitions=2), 1)
    assert_allclose(fit.directions, smooth.directions, atol=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: kdr("y ~ spectrum(nm900:nm915)", t), "has 4 channels, and needs at least 8"),
        (lambda t: kdr("y ~ spectrum(.)", t), "takes in 'heat'"),
        (lambda t: kdr("y ~ spectrum(.) + heat", t.assign(nm905="low")), "'nm905' is not"),
        (lambda t: kdr("y ~ spectrum(nm900:nm2)", t), "no column 'nm2'"),
        (lambda t: kdr("y ~ spectrum(nm900, nm950)", t), "Cannot read"),
        (lambda t: kdr("y ~ heat * spectrum(nm900:nm995)", t), "as a whole term"),
        (lambda t: kdr("y ~ heat | spectrum(nm900:nm995)", t), "left of any bar"),
        (lambda t: kdr("y ~ spectrum(.) + heat", t, 1, sparse=True), "Selection of terms cannot"),
        (lambda t: kdr("y ~ spectrum(.) + heat", t, 1, bandwidth=1), "fixed bandwidth cannot"),
        (lambda t: select_terms("y ~ spectrum(.) + heat", t), "Selection of terms cannot"),
        (lambda t: sdr("y ~ spectrum(.) + heat", t, 1, method="pls"), "PLS cannot keep"),
        (lambda t: kdr("y ~ spectrum(.) - heat", t, 1).effects(), "no effect of its own"),
    ],
)
def test_bad_input_is_named(rows, call, message):
    with pytest.raises(KdrstatError, match=message):
        call(rows)
