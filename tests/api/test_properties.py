import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kdrstat import (
    KdrstatError,
    KdrstatWarning,
    dependence,
    independence_test,
    kdr,
    sdr,
    simulate,
    subspace_distance,
)
from kdrstat._methods.registry import METHODS

seeds = st.integers(0, 10_000)
methods = st.sampled_from([name for name in METHODS if name not in ("cox", "glm")])
magnitudes = st.lists(st.floats(-6, 6), min_size=5, max_size=5).map(
    lambda logs: 10 ** np.array(logs)
)


def distance(first, second):
    return subspace_distance(first.standardized_directions, second.standardized_directions)


@settings(max_examples=8)
@given(seeds, st.sampled_from([80, 2500]))
def test_row_order_does_not_matter(seed, n):
    table = simulate.model_a(n, rng=seed).data.round(1)
    assert (
        distance(kdr("y ~ .", table, 2), kdr("y ~ .", table.sample(frac=1, random_state=seed), 2))
        < 1e-9
    )


@pytest.mark.filterwarnings("ignore:.*MAVE did not converge")
@settings(max_examples=40)
@example(0, "csmave", "abdc")
@given(seeds, methods, st.permutations("abcd"))
def test_class_labels_do_not_matter(seed, method, labels):
    table = simulate.model_a(80, rng=seed).data
    fits = [
        sdr(
            "y ~ .",
            table.assign(y=pd.qcut(table["y"], 4, list(names)).astype(str)),
            2,
            method=method,
        )
        for names in ("abcd", labels)
    ]
    assert distance(*fits) < 1e-3


@settings(max_examples=60)
@given(seeds, st.just("kdr") | methods, magnitudes, st.floats(-1e6, 1e6), st.integers(1, 3))
def test_units_and_origin_do_not_matter(seed, method, units, origin, d):
    table = simulate.model_a(80, rng=seed).data
    assert (
        distance(*(sdr("y ~ .", t, d, method=method) for t in (table, (table + origin) * units)))
        < 1e-3
    )


def test_the_summary_does_not_depend_on_row_order_or_labels(notes, notes_fit):
    changed = notes.assign(Status=notes["Status"].astype(str).str[::-1]).sample(
        frac=1, random_state=0
    )
    first, second = (
        fit.summary(bootstrap=20) for fit in (notes_fit, kdr("Status ~ .", changed, 2))
    )
    for name in ("stability", "dimension", "comparison"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), rtol=1e-3)


@pytest.mark.parametrize(
    "term",
    [
        "scale(x1)",
        "center(x1)",
        "poly(x1, 3)",
        "poly(scale(x1), degree = 2, raw = TRUE)",
        "bs(x1, df = 4)",
        "bs(x1, knots = c(-0.2, 0.2))",
        "cr(x1, df = 4, constraints = 'center')",
        "I((x1 - mean(x1))^2 / sd(x1))",
        "I(x1 > quantile(x1, 0.3))",
        "I(x1 - np.median(x1))",
        "factor(round(x1 / 2))",
        "relevel(factor(sign(x1)), ref = 1)",
        "scale(x1):factor(x3 > 0)",
    ],
)
@pytest.mark.filterwarnings("ignore:.*of the variance of .bs")
@settings(max_examples=4)
@given(seeds, st.lists(st.integers(0, 59), min_size=1, max_size=5))
def test_transform_of_training_rows_gives_their_scores(term, seed, rows):
    table = simulate.model_a(60, rng=seed).data
    fit = sdr(f"y ~ x2 + {term}", table, 1, method="save")
    assert_allclose(fit.transform(table.iloc[rows]), fit.scores.iloc[rows], atol=1e-10)


COLUMNS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.exponential(size=n) * 10.0 ** rng.integers(-30, 30),
    lambda rng, n: rng.standard_cauchy(n) ** 3,
    lambda rng, n: rng.integers(3, size=n).astype("int8"),
    lambda rng, n: rng.random(n) < 0.1,
    lambda rng, n: np.arange(n),
    lambda rng, n: np.where(rng.random(n) < 0.9, 0, rng.random(n)),
    lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
    lambda rng, n: rng.choice(["p", "q", "<r>", None], n),
    lambda rng, n: pd.Categorical(rng.choice(["u", "v"], n), ["w", "v", "u"]),
    lambda rng, n: pd.array(rng.choice([1, 2, 5, None], n), dtype="Int64"),
]
BAD_COLUMNS = [
    lambda rng, n: np.full(n, 0.1),
    lambda rng, n: rng.choice([1.0, 2.0, np.inf], n),
    lambda rng, n: rng.choice(np.array(["1,5", "?", 2.0], dtype=object), n),
    lambda rng, n: pd.date_range("2020", periods=n),
    lambda rng, n: rng.normal(size=n) * 1j,
    lambda rng, n: rng.normal(size=n) * 1e90,
    lambda rng, n: [[i] for i in range(n)],
]
SHAPES = ["{}"] * 8 + [
    "log({})",
    "I({}^2)",
    "factor({})",
    "scale({})",
    "poly({}, 2)",
    "I({} > 0)",
    "bs({}, 4)",
]


@st.composite
def awkward_problems(draw):
    rng, n = np.random.default_rng(draw(seeds)), draw(st.sampled_from([40, 40, 40, 12, 9, 3, 0]))
    table = pd.DataFrame(
        {name: draw(st.sampled_from(COLUMNS * 5 + BAD_COLUMNS))(rng, n) for name in "yabc"}
    )
    y, a, b, c = (draw(st.sampled_from(SHAPES)).format(name) for name in "yabc")
    first, second = (draw(st.sampled_from(["+", "+", "+", "*", ":", "-", "/"])) for _ in range(2))
    forms = [f"{y} ~ .", f"{y} ~ {a} {first} {b} {second} {c}", f"{y} + {a} ~ {b} {first} {c}"]
    return (
        draw(st.sampled_from(forms)),
        table,
        f"{y} ~ {a} {draw(st.sampled_from('+|'))} {b} {second} {c}",
    )


def unless_refused(call):
    with warnings.catch_warnings(action="ignore", category=KdrstatWarning):
        try:
            return call()
        except KdrstatError:
            return None


def share_answered(attempt, count, *strategies):
    """Of generated cases. `attempt` says whether it got a result, and not a refusal."""
    answers = []

    # Shrinking a failure would take minutes of fits.
    @settings(max_examples=count, phases=[Phase.generate], report_multiple_bugs=False)
    @given(st.tuples(*strategies))
    def run(case):
        answers.append(attempt(*case))

    run()
    return np.mean(answers)


def test_awkward_input_gives_a_fit_or_our_error():
    def attempt(problem, method, d, is_compared):
        formula, table, _ = problem
        fit = unless_refused(lambda: sdr(formula, table, d, method=method))
        if fit is not None:
            assert np.isfinite(fit.directions).all(axis=None)
            assert len(fit.predict()) == fit.n_obs
            options = {"bootstrap": 3, "dimension": False, "compare": is_compared}
            assert "Rows" in str(unless_refused(lambda: fit.summary(**options)))
        return fit is not None

    dimensions = st.sampled_from([1, 1, 1, 2, 2, "auto"])
    rarely = st.sampled_from([False] * 7 + [True])
    assert (
        share_answered(
            attempt, 80, awkward_problems(), st.just("kdr") | methods, dimensions, rarely
        )
        > 0.1
    )


def test_awkward_input_gives_a_pvalue_or_our_error():
    def attempt(problem):
        _, table, formula = problem
        result = unless_refused(lambda: independence_test(formula, table, n_resamples=19))
        assert result is None or 0 <= result.pvalue <= 1
        assert np.isfinite(unless_refused(lambda: dependence(formula, table)) or 0)
        return result is not None

    assert share_answered(attempt, 200, awkward_problems()) > 0.1


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([*"+-*/:^~|().,`'=012!&[]", "x1", "x2", "y", "log", "I", "...", "%in%"]),
        max_size=9,
    )
)
def test_any_text_gives_a_fit_or_our_error(tokens):
    table = simulate.model_a(30).data
    fit = unless_refused(lambda: sdr(f"y ~ {' '.join(tokens)}", table, 1, method="sir"))
    assert fit is None or np.isfinite(fit.directions).all(axis=None)


VARIABLES = {
    "x1": lambda t: t["x1"],
    "`x2`": lambda t: t["x2"],
    "tanh(x3)": lambda t: np.tanh(t["x3"]),
    "I(-x4^2 + 1)": lambda t: 1 - t["x4"] ** 2,
}


def joined(left, operator, right):
    """A formula's text with its terms, each a set of variables, by the rules of R's manual."""
    (first, a), (second, b) = left, right
    products = {s | t for s in a for t in b}
    nested = {frozenset().union(*a) | t for t in b}
    terms = {"+": a | b, ":": products, "*": a | b | products, "/": a | nested}[operator]
    return f"({first} {operator} {second})", terms


formulas = st.recursive(
    st.sampled_from([(name, {frozenset([name])}) for name in VARIABLES]),
    lambda parts: st.builds(joined, parts, st.sampled_from("+:*/"), parts),
    max_leaves=5,
)


@pytest.mark.filterwarnings("ignore:.*of the variance of")
@settings(max_examples=60)
@given(formulas)
def test_a_well_formed_formula_is_fitted_with_its_own_columns(formula):
    (text, terms), table = formula, simulate.model_a(100).data
    columns = {
        f"c{j}": np.prod([VARIABLES[name](table) for name in term], axis=0)
        for j, term in enumerate(terms)
    }
    fit = sdr(f"y ~ {text}", table, 1, method="sir")
    expected = sdr("y ~ .", columns | {"y": table["y"]}, 1, method="sir")
    assert len(fit.directions) == len(terms)
    assert_allclose(fit.scores.abs(), expected.scores.abs(), atol=1e-8)
