import pickle

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import REFERENCE

from kdrstat import KdrstatError, KdrstatWarning, kdr, sdr
from kdrstat.estimators import KDR, SDR


def inapplicable_checks(estimator):
    reason = "Its table has more columns than rows, which a classical method refuses."
    is_classical = isinstance(estimator, SDR)
    return {"check_sample_weight_equivalence_on_dense_data": reason} if is_classical else {}


@pytest.mark.filterwarnings("ignore::kdrstat.KdrstatWarning")
@parametrize_with_checks(
    [KDR(), SDR(), SDR(2, method="save")], expected_failed_checks=inapplicable_checks
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.fixture
def xy(table):
    return table.drop(columns="y"), table["y"]


def test_the_transformer_gives_the_formula_interfaces_scores(wine):
    scores = kdr("Cultivar ~ .", wine, 2).scores
    found = (
        KDR()
        .set_output(transform="pandas")
        .fit_transform(wine.iloc[:, 1:], wine["Cultivar"].astype(int))
    )
    assert found.columns.tolist() == ["kdr0", "kdr1"]
    assert_allclose(found, scores / scores.std(ddof=0), atol=1e-8)


def test_a_grid_search_finds_that_wine_needs_two_directions(wine):
    search = GridSearchCV(
        make_pipeline(KDR(), KNeighborsClassifier()), {"kdr__n_components": [1, 2]}
    )
    search.fit(wine.iloc[:, 1:], wine["Cultivar"])
    assert search.best_params_ == {"kdr__n_components": 2} and search.best_score_ > 0.95


def test_the_stored_fit_names_the_response_and_does_not_doubt_its_type(wine):
    y = wine["Cultivar"].astype(int)
    text = str(KDR(1, response="numeric").fit(wine.iloc[:, 1:], y).result_)
    assert "Cultivar" in text and "factor(" not in text


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y.astype("Int64"),
        lambda y: y.astype("int8[pyarrow]"),
        lambda y: y.astype("category"),
        lambda y: y.astype(float).astype("category"),
        lambda y: y.astype("string"),
        lambda y: y.astype("Int64").to_frame(),
        pd.Categorical,
        lambda y: pd.array(y, "Int64"),
        lambda y: y.tolist(),
        polars.from_pandas,
    ],
)
def test_classes_of_any_type_are_classes(xy, convert):
    x, labels = xy[0], pd.qcut(xy[1], 3, [5, 1, 9]).astype(int)
    expected = kdr("factor(y) ~ .", x.assign(y=labels), 1).directions
    assert_allclose(KDR(1).fit(x, convert(labels)).components_.T, expected, atol=1e-6)


@pytest.mark.parametrize("convert", [lambda y: y, polars.from_pandas])
def test_each_column_of_y_keeps_its_own_type(xy, convert):
    x, y = xy[0], pd.DataFrame({"size": xy[1], "kind": np.arange(60) % 3})
    expected = sdr("size + factor(kind) ~ .", x.join(y), 1, method="sir").directions
    assert_allclose(SDR().fit(x, convert(y)).components_.T, expected)
    assert get_tags(SDR()).target_tags.multi_output


def test_no_dependence_still_gives_the_next_step_a_column(xy):
    x, noise = xy[0], np.random.default_rng(0).normal(size=60)
    pipeline = make_pipeline(KDR("auto"), KNeighborsRegressor())
    with pytest.warns(KdrstatWarning, match="No dependence of y on X was found"):
        assert pipeline.fit(x, noise).predict(x).shape == (60,)
    assert_allclose(pipeline[0].components_, KDR(1).fit(x, noise).components_)


def test_sample_weights_count_copies_of_rows(xy):
    (x, y), counts = xy, np.arange(60) % 4
    rows = x.index.repeat(counts)
    expected = SDR(2).fit(x.loc[rows], y[rows]).transform(x)
    assert_allclose(SDR(2).fit(x, y, sample_weight=counts).transform(x), expected, atol=1e-10)


def test_a_random_state_is_drawn_from(xy):
    def resampled(state):
        return SDR(random_state=state).fit(*xy).result_.bootstrap(3).distances

    state = np.random.RandomState(1)
    first, second = resampled(state), resampled(state)
    assert (first != second).all() and (first == resampled(np.random.RandomState(1))).all()


@pytest.mark.parametrize("was_fitted", [False, True])
def test_a_failed_fit_leaves_no_fit(xy, was_fitted):
    transformer = SDR().fit(*xy) if was_fitted else SDR()
    with pytest.raises(KdrstatError, match="is constant"):
        transformer.fit(xy[0], np.full(60, 0.5))
    with pytest.raises(NotFittedError):
        transformer.transform(xy[0])


@pytest.mark.parametrize("names", [["id", "a`b", "", "y", "TRUE"], range(5)])
def test_every_column_of_x_is_meant_whatever_its_name(xy, names):
    x = xy[0].assign(number=np.arange(60)).iloc[:, ::-1]
    expected = sdr("y ~ . + number", x.assign(y=xy[1]), 1, method="sir").directions
    assert_allclose(SDR().fit(x.set_axis(names, axis=1), xy[1]).components_.T, expected)


def test_shrinkage_reaches_the_fit(xy):
    assert KDR(shrinkage=0.25).fit(*xy).result_.tuning["shrinkage"] == pytest.approx(0.25)


@pytest.mark.parametrize("kind", [KDR, SDR])
def test_a_released_transformer_opens_clones_and_refits(xy, kind):
    stored = pickle.loads((REFERENCE / "estimators_format_1.pickle").read_bytes())
    transformer, options, x, scores = stored[kind.__name__]
    assert_allclose(transformer.transform(pd.DataFrame(x)), scores, atol=1e-12)
    assert clone(transformer).get_params() == kind(**options).get_params()
    assert_allclose(transformer.fit_transform(*xy), kind(**options).fit_transform(*xy))


def test_an_ordered_y_keeps_its_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 3)), columns=list("abc"))
    y = pd.qcut(table.a + rng.normal(size=150), 3, ["low", "middle", "high"]).rename("y")
    expected = kdr("y ~ .", table.assign(y=y), 1).predict_proba(table)
    pd.testing.assert_frame_equal(KDR(1).fit(table, y).result_.predict_proba(table), expected)


@pytest.mark.parametrize(
    ("y", "remedy"),
    [(sparse.csr_array(np.eye(20, 2)), "toarray"), (np.zeros(20, "?, f8"), "Surv")],
)
def test_a_y_that_cannot_be_used_is_refused_with_a_remedy(y, remedy):
    with pytest.raises(KdrstatError, match=remedy):
        KDR(1).fit(np.random.default_rng(0).normal(size=(20, 3)), y)
