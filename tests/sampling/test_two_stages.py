"""Rows drawn within clusters, which weights above N/n show; and designs that look like none."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import input_table, normal_table, reference, reloaded, with_response

from kdrstat import KdrstatError, KdrstatWarning, independence_test, kdr, sdr
from kdrstat._frame.problem import read_problem

pytestmark = pytest.mark.filterwarnings("ignore:There are only")

R = reference("two_stage")
# 49 rows, in five strata of 2, 4, 3, 5 and 2 clusters. The third stratum was taken whole.
TABLE = input_table("survey.csv").assign(
    id=lambda t: t["stratum"] + t["psu"].astype(str),
    one=lambda t: t["stratum"].mask(t["id"] == "a1", "certain"),
    n_certain=lambda t: t["n_psus"].mask(t["stratum"] == "a", 1),
    fifty=50,
    row=lambda t: t.index,
)
CLUSTERS = {"cluster": "id", "sampling_weights": "w"}
CERTAIN = CLUSTERS | {"strata": "one", "population": "n_certain"}
DESIGNS = {
    "whole": {"cluster": "id", "sampling_weights": "fifty", "population": 16},
    "partial": CLUSTERS | {"population": 20},
    "strata": CLUSTERS | {"strata": "stratum", "population": "n_psus"},
    "certain": CERTAIN,
    "all_certain": CLUSTERS | {"strata": "id", "population": 1},
    "domain": CERTAIN | {"subset": "x2 > 0.3"},
    "counted": CERTAIN | {"weights": "k"},
}
FORMULA = "y ~ x1 + x2 + f"


def linear_effects(table=TABLE, **design):
    return sdr(FORMULA, table, 1, method="linear", **design).effects()


@pytest.mark.parametrize("name", DESIGNS)
def test_linear_effects_are_those_of_svyglm_with_both_stages(name):
    found, expected = linear_effects(**DESIGNS[name]), R[name]["value"]
    assert_allclose(found["estimate"], expected["estimate"], rtol=1e-8)
    assert_allclose(found["std_error"], expected["std_error"], rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "freedom"),
    [
        ("partial", 16 - 1),
        ("whole", 49 - 16),
        ("all_certain", 49 - 16),
        # The whole stratum has 11 rows in 3 clusters, and the other four have 13 clusters.
        ("strata", (11 - 3) + (13 - 4)),
    ],
)
def test_clusters_that_were_all_taken_leave_the_degrees_of_freedom_to_their_rows(name, freedom):
    assert (linear_effects(**DESIGNS[name])["df"] == freedom).all()


def test_a_clusters_only_row_adds_its_whole_square():
    """With f = 1/2 and g = 1/25, that is 1 - f of the usual variance and f (1 - g) of squares."""
    found = linear_effects(cluster="row", sampling_weights="fifty", population=98)
    usual = np.array(R["equal_weights"]["value"]["std_error"])
    assert_allclose(found["std_error"], usual * np.sqrt(1 / 2 + 24 / 50 * 48 / 49))


@pytest.mark.parametrize("name", ["whole", "partial", "domain", "counted"])
def test_resampled_totals_have_the_variance_of_both_stages(name):
    data, rng = read_problem(FORMULA, TABLE, 0, **DESIGNS[name]).data, np.random.default_rng(0)
    draws = [data.design.resample(rng) for _ in range(1500)]
    totals = [design.weights @ data.x[rows, 0] for rows, design in draws]
    assert np.var(totals) == pytest.approx(data.design.variances(data.x)[0], rel=0.12)
    assert min(design.weights.min() for _, design in draws) > 0


def test_resampled_rows_are_shrunk_by_the_spread_of_their_clusters_multiples():
    """Each cluster's total is 0, so only the second stage varies: f (1 - g) m s^2 in each."""
    table = TABLE.assign(x1=TABLE["x1"] - TABLE.groupby("id")["x1"].transform("mean"))
    data = read_problem(FORMULA, table, 0, **DESIGNS["whole"] | {"population": 32}).data
    rng, by_cluster = np.random.default_rng(0), table.groupby("id")["x1"]
    draws = (data.design.resample(rng) for _ in range(1500))
    totals = [design.weights @ data.x[rows, 0] / data.weights[0] for rows, design in draws]
    expected = (1 / 2) * (24 / 25) * by_cluster.size() @ by_cluster.var()
    assert np.var(totals) == pytest.approx(expected, rel=0.15)


@pytest.fixture(scope="module")
def schools():
    """30 clusters of 10 rows, which differ in their level of y and in their slope of x2."""
    table = normal_table(0, 300, 3).assign(unit=np.arange(300) // 10, w=50)
    level, slope = np.random.default_rng(1).normal(size=(2, 30))[:, table["unit"]]
    return with_response(table.assign(u=0.5 * level + 0.4 * slope * table["x2"]), "2 * x1 + u + e")


def test_kdr_with_every_cluster_taken_has_the_errors_of_a_stratified_sample(schools):
    formula, weights = "y ~ x1 + x2 + x3", {"sampling_weights": "w"}
    fit = kdr(formula, schools, 1, cluster="unit", population=30, **weights)
    peer = kdr(formula, schools, 1, strata="unit", population=500, **weights)
    for ask in (lambda f: f.tidy()[1:], lambda f: f.effects()):
        # Leaving out a whole cluster makes the jackknife the larger of the two.
        ratios = ask(fit)["std_error"] / ask(peer)["std_error"]
        assert ratios.between(0.95, 1.35).all()
    assert (fit.effects()["df"] > 29).all()
    assert_array_equal(reloaded(fit).tidy()["std_error"], fit.tidy()["std_error"])
    assert "rows sampled within clusters" in " ".join(str(fit).split())

    without = kdr(formula, schools, 1, cluster="unit", strata="0 * w", **weights)
    assert_array_equal(fit.directions, without.directions)
    assert_allclose(fit.drop1()["pvalue"], without.drop1()["pvalue"])


def test_the_error_of_a_mean_leaves_out_the_differences_between_clusters_all_taken(schools):
    designs = {"cluster": "unit", "population": 30}, {"strata": "unit", "population": 500}
    fits = (sdr("y ~ x1", schools, 1, method="linear", sampling_weights="w", **o) for o in designs)
    found, peer = (fit.predict_mean(pd.DataFrame({"x1": [0, 1]}))["std_error"] for fit in fits)
    assert_allclose(found, peer, rtol=0.01)


def test_certainty_clusters_are_strata_of_rows_in_tests_too(schools):
    design = {"strata": "unit", "sampling_weights": "w"}
    pair = design | {"cluster": "unit", "population": 1}, design | {"population": 500}
    fit, peer = (kdr("y ~ x1 + x2 + x3", schools, 1, **each) for each in pair)
    assert_allclose(fit.drop1()["pvalue"], peer.drop1()["pvalue"], rtol=1e-6)
    assert_allclose(fit.tidy()["std_error"], peer.tidy()["std_error"], rtol=1e-6)
    assert "30 clusters" in str(fit)
    assert_allclose(*(independence_test("y ~ x3", schools, **each).pvalue for each in pair))


@pytest.mark.parametrize("weight", [20 / 16, np.float32(21 / 16 / 1.05)])
def test_weights_of_the_first_stage_alone_add_nothing(weight):
    design = {"cluster": "id", "population": 20}
    found = linear_effects(**design, sampling_weights=np.full(49, weight))
    assert_allclose(found["std_error"], linear_effects(**design)["std_error"])


@pytest.mark.parametrize("population", [16, 40])
def test_weights_that_were_rescaled_cannot_show_a_second_stage(population):
    with pytest.warns(KdrstatWarning, match="have been rescaled"):
        linear_effects(cluster="id", sampling_weights="w / mean(w)", population=population)


def test_weights_that_contradict_a_census_of_rows_bring_a_warning():
    with pytest.warns(KdrstatWarning, match="every row of the population"):
        linear_effects(sampling_weights="fifty", population=49)


@pytest.mark.parametrize(
    "design",
    [
        {"sampling_weights": "fifty"},
        {"sampling_weights": "1 + 1e-12 * row"},
        {"cluster": "row"},
        {"cluster": "row", "sampling_weights": "fifty", "order_by": "x1"},
    ],
)
def test_equal_weights_and_clusters_of_one_row_keep_the_design_based_variance(design):
    assert_allclose(linear_effects(**design)["std_error"], R["equal_weights"]["value"]["std_error"])


def test_kdr_is_continuous_as_the_weights_become_equal(schools):
    equal, near = (
        kdr("y ~ x1 + x2", schools[:100], 1, sampling_weights=each).effects()["std_error"]
        for each in ("w", "w + 1e-9 * x3")
    )
    assert_allclose(equal, near, rtol=1e-4)


def test_one_number_is_the_population_of_every_row():
    found = linear_effects(population=490)["std_error"]
    assert_allclose(found, np.sqrt(0.9) * np.array(R["equal_weights"]["value"]["std_error"]))
    with pytest.raises(KdrstatError, match="not a sampling fraction"):
        linear_effects(population=0.1)


@pytest.mark.parametrize("kind", [float, "float32", "category"])
def test_labels_that_differ_only_by_rounding_are_one(kind):
    shift = (TABLE["row"] / 10).to_numpy("float32" if kind == "float32" else float)

    def blurred(name):
        tenths = ((1 + pd.factorize(TABLE[name])[0]) / 10).astype(shift.dtype)
        return pd.Series(tenths + shift / 8 - shift / 8).astype(kind)

    assert blurred("id").nunique() > 16 and blurred("stratum").nunique() > 5
    found = linear_effects(cluster=blurred("id"), strata=blurred("stratum"))
    pd.testing.assert_frame_equal(found, linear_effects(cluster="id", strata="stratum"))


def test_times_that_differ_only_by_rounding_are_tied():
    with pytest.raises(KdrstatError, match=r"tied times: 0\.3 occurs again"):
        linear_effects(order_by=np.r_[0.1 + 0.2, 0.3, 1:48])
