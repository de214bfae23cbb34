"""Both promises: a release's programs keep working, and its stored fits open whole."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from record_release import answers, interface, tables
from support import REFERENCE, reloaded

STORED = {
    path.stem.removeprefix("fits_"): pickle.loads(path.read_bytes())
    for path in sorted(REFERENCE.glob("fits_format_*"))
}
FITS = [
    pytest.param(fit, expected, pd.DataFrame(stored["new"]), id=f"{version}: {name}")
    for version, stored in STORED.items()
    for name, (fit, expected) in stored["fits"].items()
]
RESULTS = [
    pytest.param(result, expected, id=f"{version}: {name}")
    for version, stored in STORED.items()
    for name, (result, expected) in stored.get("results", {}).items()
]
# A summary's number of resamples follows the size of the problem.
BETTER_DEFAULTS = {("bootstrap", "200"): "'auto'"}


def assert_same_answers(found, expected):
    for name, table in expected.items():
        if table is None:
            assert found[name] is None
        else:
            frames = map(pd.DataFrame, (found[name], table))
            pd.testing.assert_frame_equal(*frames, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(("fit", "expected", "new"), FITS)
def test_a_released_fit_gives_the_same_answers(fit, expected, new):
    assert_same_answers(answers(fit, new), expected)
    assert_same_answers(answers(reloaded(fit), new), expected)


@pytest.mark.filterwarnings("ignore:The signal is weak")
@pytest.mark.parametrize(("fit", "expected", "new"), FITS)
def test_a_released_fit_can_be_analysed(fit, expected, new):
    summary = fit.summary(bootstrap=4, dimension=False, compare=False)
    assert f"d = {len(expected['directions'])} " in str(summary)
    if fit.d:
        assert np.isfinite(summary.stability).all(axis=None)
        errors = summary.directions.query("Dir1 != 0")["Dir1_se"]
        # d loadings span the same subspace in every sample.
        assert (errors > 0).all() or len(fit.selected) == len(errors) == fit.d


@pytest.mark.parametrize(("result", "expected"), RESULTS)
def test_a_released_result_has_the_same_tables(result, expected):
    assert expected
    for each in result, reloaded(result):
        assert_same_answers(tables(each), expected)
        assert str(each)


@pytest.mark.parametrize("stored", STORED.values(), ids=STORED)
def test_a_released_transformer_works(stored):
    for transformer, x, scores in pickle.loads(stored["transformers"]):
        assert_allclose(transformer.transform(x), scores, atol=1e-12)
        assert "Directions" in repr(transformer.result_) and repr(transformer)


def _is_still_offered(released, current):
    """Columns may be added, and so may parameters that come last or by keyword, with defaults."""
    if not released or isinstance(released[0], str):
        return [name for name in current if name in released] == released
    positional = [each for each in released if each[1] == "POSITIONAL_OR_KEYWORD"]
    kinds = {name: (kind, default) for name, kind, default in current}
    return (
        [each[0] for each in current[: len(positional)]] == [each[0] for each in positional]
        and all(
            name in kinds
            and kinds[name][0] == kind
            and BETTER_DEFAULTS.get((name, default), default) in (None, kinds[name][1])
            for name, kind, default in released
        )
        and all(
            default is not None or kind.startswith("VAR")
            for name, (kind, default) in kinds.items()
            if name not in {each[0] for each in released}
        )
    )


@pytest.fixture(scope="module")
def current():
    return interface()


@pytest.mark.parametrize("path", sorted(REFERENCE.glob("interface_*")), ids=lambda path: path.stem)
def test_a_released_interface_is_still_offered(path, current):
    broken = [
        (owner, name)
        for owner, members in json.loads(path.read_text()).items()
        for name, released in members.items()
        if name not in current[owner] or not _is_still_offered(released, current[owner][name])
    ]
    assert not broken
