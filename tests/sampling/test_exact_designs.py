"""Variances, blocks, folds and resamples of each design, on rows few enough to check by hand."""

from collections import Counter
from dataclasses import replace
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import input_table, reference

from kdrstat import kdr, sdr
from kdrstat._sampling.dependent import Series
from kdrstat._sampling.independent import Independent
from kdrstat._sampling.study import SamplingLabels, study_design

R = reference("exact")
# Five clusters of 1, 2, 3, 2 and 4 rows, which are not in the order of their days.
TABLE = input_table("exact_survey.csv")
UNITS, TIMES = pd.factorize(TABLE["unit"])[0], TABLE["day"].to_numpy() - 1
ONES, W, K = np.ones(12), *TABLE[["w", "k"]].to_numpy(float).T
X, Y = TABLE[["x1", "x2"]].to_numpy(), TABLE[["y"]].to_numpy()


def design_of(counts=ONES, **declared):
    rows = Independent.of(counts)
    return study_design(rows, SamplingLabels(**declared), X, Y) if declared else rows


def eight_blocks():
    return Series(Independent.of(ONES), W, 1.0, TIMES * 8 // 12, TIMES, 2)


def variance_of_means(design):
    values = TABLE[["y", "x1"]].to_numpy()
    return design.variances(values - np.average(values, 0, design.weights)) / design.size**2


@pytest.mark.parametrize(
    ("name", "design"),
    [
        ("mean_clustered", lambda: design_of(clusters=UNITS)),
        ("mean_both", lambda: design_of(clusters=UNITS, weights=W)),
        ("mean_counted", lambda: design_of(K, clusters=UNITS, weights=W)),
        ("mean_blocks", eight_blocks),
    ],
)
def test_the_variance_of_a_mean_over_clusters_is_surveys(name, design):
    assert_allclose(variance_of_means(design()), R[name]["value"])


def test_the_variance_of_a_weighted_mean_is_surveys():
    assert_allclose(variance_of_means(design_of(weights=1000 * W)), R["mean_weighted"]["value"])


def test_the_effective_size_of_weighted_rows_is_kishs():
    assert design_of(weights=W).effective_size == pytest.approx(29**2 / 103)
    assert design_of(K, weights=W).effective_size == pytest.approx(45**2 / 137)


def test_the_error_of_a_mean_with_counts_is_that_of_the_repeated_rows():
    rows = TABLE["y"].repeat(TABLE["k"])
    assert_allclose(np.ravel(design_of(K).mean_and_error(Y)), [rows.mean(), rows.sem()])


def least_squares(weights):
    """Each row's influence on the coefficients, and its leverage with all its weight."""
    x = np.column_stack([ONES, X])
    pulls = x @ np.linalg.inv(x.T * weights @ x)
    return pulls * (Y - x @ (pulls.T * weights) @ Y), weights * (pulls * x).sum(axis=1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("slopes_rows", {}),
        ("slopes_counted", {"counts": K}),
        ("slopes_weighted", {"weights": W}),
        ("slopes_clustered", {"clusters": UNITS}),
        ("slopes_both", {"clusters": UNITS, "weights": W}),
    ],
)
def test_the_variances_of_slopes_are_sandwichs(name, options):
    design = design_of(**options)
    assert_allclose(
        design.process_variances(least_squares(design.weights)[0]), np.diag(R[name]["value"])
    )


def test_a_copy_has_its_share_of_the_rows_leverage():
    design, (influences, leverages) = design_of(K), least_squares(K)
    restored = influences / np.sqrt(1 - design.row_leverages(leverages))[:, None]
    assert_allclose(design.variances(restored), np.diag(R["slopes_counted_leverage"]["value"]))


def test_the_design_effect_is_the_ratio_of_two_sandwiches():
    design = design_of(clusters=UNITS, weights=W)
    expected = np.diag(R["slopes_both"]["value"]) / np.diag(R["slopes_weighted"]["value"])
    assert_allclose(design.design_effects(least_squares(design.weights)[0]), expected)


def series_with_products(signs):
    """400 rows whose x and y are uncorrelated signs, with x * y repeating these."""
    x = np.tile(np.repeat([1.0, -1.0], 4), 50)
    return pd.DataFrame({"x": x, "y": x * np.resize(signs, 400), "day": np.arange(400)})


@pytest.mark.parametrize(
    ("signs", "n_blocks", "length"),
    [
        # 39 of 399 neighbours differ, so r = 321 / 400, and sqrt(800 r / (1 - r^2)) = 42.5.
        (np.repeat([1, -1], 10), 9, 44),
        # r = 393 / 400 asks for a length of 150, which would leave under 8 blocks.
        (np.repeat([1, -1], 100), 8, 50),
        # r is 0 at lag 1, but blocks of 20 sum to 10 or -10: a design effect of 5 * 20 / 19.
        # That is (1 + r) / (1 - r) for r = 81 / 119, which asks for a length of 31.9.
        (np.outer(np.repeat([1, -1], 50), [1, 1, 1, -1]), 12, 33),
        ([1, -1], 400, 1),
    ],
)
def test_the_block_length_follows_the_autocorrelation(signs, n_blocks, length):
    table = series_with_products(signs).sample(frac=1, random_state=0)
    fit = sdr("y ~ x", table, 1, method="save", order_by="day")
    assert f"in {n_blocks} blocks of length {length};" in " ".join(str(fit).split())


def test_a_series_is_folded_in_fifths_with_a_gap_of_half_a_block():
    table = series_with_products(np.repeat([1, -1], 10))[::-1]
    sampling = SamplingLabels(times=table["day"].to_numpy())
    x, y = table[["x"]].to_numpy(), table[["y"]].to_numpy()
    design = study_design(Independent.of(np.ones(400)), sampling, x, y)
    folds = design.folds(np.random.default_rng(0))
    assert_array_equal(folds, table["day"] // 80)
    # The blocks have 44 rows.
    for fold, first, last in [(0, 0, 101), (2, 138, 261), (4, 298, 399)]:
        assert_array_equal(~design.training(folds == fold), table["day"].between(first, last))


def test_folds_share_out_each_class_evenly():
    strata = np.repeat([0, 1, 2], [10, 5, 7])
    design = replace(Independent.of(np.ones(22)), strata=strata)
    sizes = pd.crosstab(strata, design.folds(np.random.default_rng(0))).to_numpy()
    assert np.sort(sizes).tolist() == [[2] * 5, [1] * 5, [1, 1, 1, 2, 2]]


@pytest.mark.filterwarnings("ignore:There are only 5 clusters")
def test_with_no_direction_a_held_out_cluster_gets_the_mean_of_the_others():
    fit = kdr("y ~ x2", TABLE, 1, sparse=True, cluster="unit", sampling_weights="w")
    others = [np.average(TABLE["y"], weights=W * (unit != UNITS)) for unit in UNITS]
    assert fit.d == 0
    assert_allclose(fit.cross_validate().predictions, others)


def pls_directions(weights):
    """For each row of weights: the covariances with y over the variances, at length 1."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    x, y = (each[: weights.shape[1]] for each in (X, Y))
    covariances = shares @ (x * y) - (shares @ x) * (shares @ y)
    slopes = covariances / np.maximum(shares @ x**2 - (shares @ x) ** 2, 1e-12)
    return slopes / np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-300)


@pytest.mark.filterwarnings("ignore:There are only", "ignore:.* resamples were degenerate")
@pytest.mark.parametrize(
    ("options", "units", "n_drawn"),
    [
        ({}, np.arange(8), 8),
        ({"sampling_weights": "w"}, np.arange(8), 8),
        ({"weights": [2, 1, 1, 3, 1]}, np.arange(5), 8),
        ({"cluster": "unit"}, UNITS, 4),
        ({"cluster": "unit", "sampling_weights": "w"}, UNITS, 4),
        # Eight rows make eight blocks, however they are correlated.
        ({"order_by": "day"}, np.arange(8), 7),
    ],
    ids=["rows", "survey", "counts", "clusters", "clustered survey", "blocks"],
)
def test_every_resample_is_one_of_those_that_the_scheme_allows(options, units, n_drawn):
    n, count = len(units), units.max() + 1
    scales = W[:n] if "sampling_weights" in options else ONES[:n]
    draws = combinations_with_replacement(range(count), n_drawn)
    multiples = np.array([np.bincount(draw, minlength=count) for draw in draws])
    fitted = pls_directions(scales[None] * options.get("weights", 1))[0]
    allowed = 2 - 2 * (pls_directions(multiples[:, units] * scales) @ fitted) ** 2
    found = sdr("y ~ x1 + x2", TABLE[:n], 1, method="pls", **options).bootstrap(20).distances
    assert len(np.unique(found.round(9))) > 10
    assert np.abs(found[:, None] ** 2 - allowed).min(axis=1).max() < 1e-11


def multiples_drawn(design, count):
    rng = np.random.default_rng(0)
    draws = (design.resample(rng) for _ in range(count))
    sums = [np.bincount(rows, drawn.weights, len(design.weights)) for rows, drawn in draws]
    return np.round(sums / design.weights, 9)


@pytest.mark.parametrize(
    ("design", "units"),
    [(lambda: design_of(K, clusters=UNITS, weights=W), UNITS), (eight_blocks, TIMES * 8 // 12)],
    ids=["clusters", "blocks"],
)
def test_all_but_one_of_the_clusters_are_drawn_whole_and_with_equal_chances(design, units):
    multiples, count = multiples_drawn(design(), 600), units.max() + 1
    by_unit = multiples[:, np.unique(units, return_index=True)[1]]
    assert_array_equal(multiples, by_unit[:, units])
    assert_array_equal(by_unit.sum(axis=1), count - 1)
    assert_allclose(by_unit.mean(axis=0), (count - 1) / count, atol=0.12)


def test_copies_are_drawn_one_by_one_within_their_class():
    design = replace(Independent.of(np.array([2.0, 1, 3])), strata=np.array([0, 0, 1]))
    found = Counter(map(tuple, (multiples_drawn(design, 1000) * [2, 1, 3]).round()))
    # The first row has 2 of its class's 3 copies, so its count is binomial(3, 2 / 3).
    expected = {(0, 3, 3): 1 / 27, (1, 2, 3): 6 / 27, (2, 1, 3): 12 / 27, (3, 0, 3): 8 / 27}
    assert {key: n / 1000 for key, n in found.items()} == pytest.approx(expected, abs=0.04)


def test_weighted_rows_are_drawn_with_equal_chances_and_across_classes():
    rows = replace(Independent.of(np.ones(2)), strata=np.arange(2))
    design = study_design(rows, SamplingLabels(weights=np.array([1.0, 9])), X[:2], Y[:2])
    found = Counter(map(tuple, multiples_drawn(design, 1000)))
    expected = {(2, 0): 1 / 4, (1, 1): 1 / 2, (0, 2): 1 / 4}
    assert {key: n / 1000 for key, n in found.items()} == pytest.approx(expected, abs=0.04)


def test_permutations_within_strata_reach_every_order_that_keeps_them():
    strata, rng = np.array([1, 0, 1, 0]), np.random.default_rng(0)
    orders = Independent.of(np.ones(4)).permutations_within(strata, 100, rng)
    expected = {(a, b, 2 - a, 4 - b) for a, b in product([0, 2], [1, 3])}
    assert set(map(tuple, orders)) == expected
