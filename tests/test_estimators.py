import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from kdrstat import kdr
from kdrstat.estimators import KDR, SDR


@pytest.mark.filterwarnings("ignore::kdrstat.KdrstatWarning")
@parametrize_with_checks([KDR(), SDR(), SDR(2, method="save")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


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
