"""The wording of each refusal. A case is a call on a good table, and part of the message."""

import re

import numpy as np
import pandas as pd
import pytest
from support import normal_table, with_response

from kdrstat import (
    KdrstatError,
    KdrstatWarning,
    compare,
    datasets,
    dependence,
    independence_test,
    kdr,
    operators,
    sdr,
    select_dimension,
    simulate,
    subspace_distance,
)

FORMULAS = {
    "y ~ x11": "no column 'x11'. Did you mean 'x1'?",
    "y ~ . - X3": "no column 'X3'. Did you mean 'x3'?",
    "y ~ log(weight)": "no column 'weight'. Its columns are 'x1', 'x2'",
    "y ~ y + x1": "'y' is the response, and the formula uses it again. Remove",
    "scale(y) ~ x1:abs(y)": "uses it again in 'abs(y)'",
    "x1 + x2": "needs a response, one '~' and predictors",
    "~ x1": "needs a response",
    "y ~ x1 ~ x2": "one '~'",
    "y ~ x1 +": "it ends too early",
    "y ~ x1 x2": "unexpected 'x2'",
    "y ~ x1 $ x2": "unexpected '$'",
    f"y ~ {'(' * 200}x1{')' * 200}": "nested too deeply",
    "y ~ x4 + ... + x1": "'...' must stand between two names",
    "y ~ x1^2": "is no power. Write I(x1^2)",
    "y ~ 2 * x1": "'2 * x1' is not a term",
    "y ~ 1 / x1": "'1/x1' is not a term. Put arithmetic inside I()",
    "y ~ -1 / x1": "'-1/x1' is not a term",
    "y ~ (1) / x1": "'(1)/x1' is not a term",
    "y ~ (x1 - x1) / x2": "Cannot expand '(x1 - x1)/x2' into terms",
    "y ~ 1": "leaves no predictors",
    "y + x1 + ... + x4 ~ .": "'.' stands for no column",
    "y ~ log(.)": "'.' cannot be used in 'log(.)'",
    "y ~ I(3)": "'I(3)' uses no column",
    "y ~ spline(x1)": "calls spline(), which is neither defined",
    "y ~ log(x1)": "'log(x1)' is undefined in row",
    "y ~ factor(log(x1))": "'factor(log(x1))' is undefined in row",
    "y ~ mean(x1)": "must give one value for each row",
    "y ~ poly(x1, 99)": "the degree must be a whole number below",
    "y ~ I(x1:x2)": "':' is a short sequence such as 1:5; '*' multiplies",
    "y ~ I(x1 ~ x2)": "'~' has no meaning inside a function",
    "y ~ cut(x1, c(0, 1))": "'cut(x1, c(0, 1))' is undefined in row",
    "y ~ factor(x1 > 0, levels = c(TRUE))": "levels lacks the value",
    "y ~ relevel(factor(x1 > 0), ref = 'k')": "'k' is not a level",
    "y ~ cbind(x1, ifelse(x1 > 0, 'a', 'b'))": "must hold numbers",
    "y ~ (x1 + ... + x300)^2": "terms, and the limit is 20,000",
    "y ~ (x1 + ... + x10)^10:(x1 + ... + x10)^10": "crosses 1,023 with 1,023 terms",
    f"y ~ {':'.join(['x1'] * 3000)}": "chains more than 200 operators",
    "y ~ (1 | x1)": "(1 | x1) is a random effect",
    "y ~ x2 + x1 > 0": "is not a term",
    "y ~ cut(x1, 100000000)": "breaks must give 1 to 10,000 intervals, not 100,000,000",
    "y ~ cut(x1, c(-9, 0, 0, 9))": "the breaks must be different numbers",
    "y ~ cut(x1, 3, TRUE)": "labels must hold 3 names, and holds 1",
    "y ~ bs(x1, df = 100000)": "df must be a whole number from 3 to 1,000, not 100000",
    "y ~ ns(x1, df = 100000)": "df must be a whole number from 1 to 1,000, not 100000",
    "y ~ cr(x1, df = 100000)": "df must be a whole number from 3 to 1,000, not 100000",
    "y ~ bs(x1, degree = 100000)": "degree must be a whole number from 0 to 20",
    "y ~ bs(x1, knots = 50)": "the knot 50 is outside",
    "y ~ ns(pmax(x1, 1), 4)": "a knot falls on the boundary",
    "y ~ poly(x1, 100000, raw = TRUE)": "asks for 100,000 columns, and the limit is 1,000",
    "y ~ cut(x1, seq(0, 1, 1e-12))": "or are too many",
    "y ~ I(x1 - mean(x1, trim = 0.1))": "the argument 'trim' is not offered; mean() takes x, na.rm",
    "y ~ I(x1 - mean(x1, 0.1))": "too many unnamed arguments",
    "y ~ sqrt(x1, x2)": "too many unnamed arguments; sqrt() takes x",
    "y ~ log(x1, base = 2, base = 3)": "the argument 'base' is given twice",
    "y ~ cut(x1)": "the argument 'breaks' is lacking",
    "y ~ I(x1 == c(1, 2))": "compares 60 values with 2; to look for any of several, use %in%",
    None: "The formula must be text",
}
COLUMNS = [
    ("x1", [f"{i},5" for i in range(60)], "'x1' holds numbers as text, with values such as '0,5'"),
    ("x1", ["?", *range(59)], "such as '?'. Convert it with pandas.to_numeric"),
    ("y", ["n/a", *map(str, np.arange(59) % 9 / 2)], "'y' holds numbers as text"),
    ("x1", pd.date_range("2020", periods=60), "'x1' holds dates or times"),
    ("x1", [[1]] * 60, "'x1' holds list objects"),
    ("x1", [np.inf, *range(59)], "'x1' is infinite in row 0"),
    ("x1", [1e200, *range(59)], "'x1' is too large in row 0"),
    (
        "x1",
        [f"id{i}" for i in range(60)],
        "'x1' has 60 different values in 60 rows, like an identifier",
    ),
    ("x1", np.nan, "'x1' is missing in 60 of 60 rows, first in row 0. No complete row"),
    ("y", [f"id{i}" for i in range(60)], "merge its labels, or choose another response"),
    ("y", 0.1, "'y' is constant"),
]
READERS = [
    lambda formula, data: kdr(formula, data, 1),
    lambda formula, data: sdr(formula, data, 1, method="sir"),
    lambda formula, data: compare(formula, data, 1),
    select_dimension,
    independence_test,
    dependence,
]


def sir(table, d=1, **options):
    return sdr("y ~ .", table, d, method="sir", **options)


def large(n, p=2):
    return with_response(normal_table(0, n, p), "x1 + e")


def labelled(table):
    return table.assign(f=["a", "b"] * 30)


def chained(table):
    """No column repeats the earlier ones, and yet together they are singular."""
    x1, x2, x3, x4, y = table.to_numpy().T
    return pd.DataFrame({"y": y, "a": x1, "other": x4, "b": x1 + 1e-3 * x2, "c": x2 + 1e-4 * x3})


def dummies(column):
    return pd.get_dummies(column, drop_first=True).to_numpy(float)


CALLS = {
    "d must be 'auto' or a whole number from 1 to 4": lambda t: kdr("y ~ .", t, 5),
    "60 rows, not 0": lambda t: kdr("y ~ .", t, 0),
    "not 1.5": lambda t: kdr("y ~ .", t, 1.5),
    "Too few rows: 5 can be used, and at least 8": lambda t: kdr("y ~ .", t[:5], 1),
    "Too few rows: 4 can be used": lambda t: independence_test("y ~ .", t[:4]),
    "weights count copies of a row": lambda t: sir(t[:3], weights=[2, 2, 2]),
    "There are no rows to use": lambda t: sir(t, subset="x1 > 99"),
    "has only one class, 'a'": lambda t: sir(t.assign(y="a")),
    "Every predictor is constant": lambda t: kdr("y ~ c", t.assign(c=1), 1),
    "several columns named 'x1'": lambda t: sir(t.rename(columns={"x2": "x1"})),
    "this ndarray is not one": lambda t: sir(t.to_numpy()),
    "or use missing='drop'": lambda t: sir(t.shift(), missing="raise"),
    "missing must be one of 'drop', 'raise'": lambda t: sir(t, missing="omit"),
    "'f' is not numeric": lambda t: kdr("y ~ log(f)", labelled(t), 1),
    "'x1' is infinite in row 3": lambda t: kdr(
        "y ~ scale(x1)", t.assign(x1=t["x1"] / (t.index != 3)), 1
    ),
    "weights must be finite counts": lambda t: sir(t, weights="x1"),
    "weights= must have one value for each of the 60 rows": lambda t: sir(t, weights=[1, 2]),
    "row labels in another order": lambda t: sir(t, weights=t["y"].abs()[::-1]),
    "subset must be True or False": lambda t: sir(t, subset=np.arange(60)),
    "pass data.iloc[rows]": lambda t: sir(t, subset=range(30)),
    "To choose rows by number": lambda t: sir(t, subset="1:30"),
    "a condition such as 'age > 30'": lambda t: sir(t, subset="x1"),
    "no option 'numdir'. Here it is called d": lambda t: sir(t, numdir=2),
    "a dict of equally long lists": lambda t: sir(t).predict({"x1": 1, "x2": 2}),
    "The data has no column 'pi'": lambda t: kdr("y ~ x1 + I(2 * pi)", t, 1),
    "The new data gives other columns": lambda t: kdr("y ~ dummies(f)", labelled(t), 1).transform(
        t.assign(f=list("abc") * 20)
    ),
    "resamples were degenerate, so stability": lambda t: sir(large(40, 38)).bootstrap(5),
    "constant without one of the folds": lambda t: sir(t.assign(y=t.index == 0), "auto"),
    "Check that it measures similarity": lambda t: operators.incomplete_cholesky(
        2 * np.eye(60) - 1, "precomputed"
    ),
    "A model matrix of 150,000 rows and": lambda t: kdr("y ~ .^3", large(150_000, 32), 1),
    "gKDR on 20,000 rows would need": lambda t: sdr("y ~ .", large(20_000), 1, method="gkdr"),
    "MAVE with 600 predictors would need": lambda t: sdr(
        "y ~ .", large(1000, 600), 1, method="mave"
    ),
    "'f' is the group": lambda t: kdr("y ~ x1 + f", labelled(t), 1, group="f"),
    "bandwidth must be a positive number, not -1": lambda t: kdr("y ~ .", t, 1, bandwidth=-1),
    "regularization must be 'auto' or a positive": lambda t: kdr(
        "y ~ .", t, 1, regularization="cv"
    ),
    "standardize must be True or False": lambda t: kdr("y ~ .", t, 1, standardize="no"),
    "rng must be a non-negative whole number": lambda t: sir(t, rng="seed"),
    "or response_bandwidth, not both": lambda t: kdr(
        "y ~ .", t, 1, response_kernel="linear", response_bandwidth=1
    ),
    "The response kernel sees no difference": lambda t: kdr("y ~ .", t, 1, response_bandwidth=1e12),
    "solver='exact' on 20,000 rows would need about 20.9 GB": lambda t: kdr(
        "y ~ .", large(20_000), solver="exact"
    ),
    "loadings to fit, and the limit is 5,000": lambda t: kdr("y ~ .", large(120, 100), 60),
    "vary in only 2 directions": lambda t: kdr("y ~ .", t[:3], 3, weights=[9, 9, 9]),
    "method must be one of 'kdr', 'sir'": lambda t: sdr("y ~ .", t, 1, method="SIR"),
    "pHd has no option 'n_slices'": lambda t: sdr("y ~ .", t, 1, method="phd", n_slices=5),
    "n_slices must be a whole number of at least 2": lambda t: sir(t, n_slices=1),
    "n_slices lists 2 counts for 1 numeric": lambda t: sir(t, n_slices=[3, 3]),
    "SIR with 2 classes has 1 direction. Use d <= 1": lambda t: sir(t.assign(y=t["y"] > 1), 2),
    "SAVE cannot condition on a group": lambda t: sdr(
        "y ~ .", labelled(t), 1, method="save", group="f"
    ),
    "'x1', 'x2' are nearly collinear within the groups": lambda t: sir(
        labelled(t).assign(x1=t["x2"] + [0, 1] * 30), group="f"
    ),
    "but 'a', 'b', 'c' are nearly collinear on these rows. Leave one": lambda t: sir(chained(t)),
    "but 'a', 'b', 'c' are nearly collinear": lambda t: sir(chained(t), "auto"),
    "'method'. Write sdr(formula, data, d, method='sir'). The methods are kdr, sir": lambda t: sdr(
        "y ~ .", t, 1
    ),
    "too many positional arguments. Write sdr(": lambda t: sdr("y ~ .", t, 1, "sir"),
    "'newdata'. Write fit.predict(table) or": lambda t: sir(t).predict(newdata=t),
    "predict_proba gives probabilities": lambda t: sir(t).predict(t, type="prob"),
    "'X'. Write fit.transform(table)": lambda t: sir(t).transform(X=t),
    "'data'. Write fit.predict_proba(table)": lambda t: sir(t).predict_proba(data=t),
    "Every predictor is constant within each level of 'f'": lambda t: kdr(
        "y ~ k", labelled(t).assign(k=[0, 1] * 30), 1, group="f"
    ),
    "group='cut(x1, 4)'. Or adjust for it as a number: 'y ~ x | x1'": lambda t: sir(t, group="x1"),
    "at least 0, and row 2 has -3": lambda t: sir(t, weights=[1, 1, -3] * 20),
    "one number for each row, and row 1 has '-'": lambda t: sir(t, weights=["1", "-"] * 30),
    "'x1' must hold numbers, and holds '-' in row 2": lambda t: sir(t).transform(
        t[:3].assign(x1=["1.5", "2", "-"])
    ),
    "'x1' is not numeric: it holds '-' in row 59": lambda t: kdr(
        "y ~ exp(x1)", t.assign(x1=[*map(str, range(59)), "-"]), 1
    ),
    "such as '-'. Convert it with pandas.to_numeric, after a look at that value in row 0": (
        lambda t: sir(t.assign(x1=["-", *map(str, range(59))], x2=[None, *t["x2"][1:]]))
    ),
    "where x1 is 99. That is out of the range of the breaks, -9 to 9": lambda t: kdr(
        "y ~ cut(x1, c(-9, 0, 9)) + x2", t, 1
    ).transform(t.assign(x1=99)),
    "'f' is not numeric: it holds '?' in row 2": lambda t: kdr(
        "y ~ as.numeric(factor(f))", t.assign(f=["4", "6", "?"] * 20), 1
    ),
    "this factor has no order": lambda t: kdr("y ~ I(factor(f) > 'a')", labelled(t), 1),
    "orders text against a number": lambda t: kdr("y ~ I(f > 5)", labelled(t), 1),
    "'y ~ . - `case no`'": lambda t: sir(t.assign(**{"case no": [f"c{i}" for i in range(60)]})),
    "SIR cannot use a response kernel": lambda t: select_dimension(
        "y ~ .", t, method="sir", response_kernel="linear"
    ),
    "pHd has no residuals": lambda t: sdr("y ~ .", t.assign(y=t["x1"] * 2), 1, method="phd"),
    "is limited to 5,000, not 6,000": lambda t: sdr("y ~ .", large(6000), 1, method="contour"),
    "tube_radius belongs to variant='general'": lambda t: sdr(
        "y ~ .", t, 1, method="contour", tube_radius=1
    ),
    "at least 10 distinct rows, and there are 9": lambda t: kdr("y ~ x1 + x2", t[:9]),
    "a trial fit failed": lambda t: sir(with_response(normal_table(0, 22, 18), "x1 + e"), "auto"),
    "The ladle needs a candidate matrix": lambda t: select_dimension("y ~ .", t, criterion="ladle"),
    "KDR has no large-sample dimension test": lambda t: select_dimension(
        "y ~ .", t, criterion="test"
    ),
    "methods must be a list of names": lambda t: compare("y ~ .", t, 1, methods="sir"),
    "or 0 to leave stability out": lambda t: compare("y ~ .", t, 1, n_resamples=1),
    "there is nothing to plot": lambda t: compare(
        "y ~ .", labelled(t), 1, methods=["phd"], group="f"
    ).plot(),
    "n_jobs must be a number of workers": lambda t: sir(t).summary(n_jobs=0),
    "level must be a number between 0 and 1": lambda t: sir(t).conf_int(95),
    "Only SIR's coordinate tests take": lambda t: kdr("y ~ .", t, 1).drop1(d=1),
    "too few to test 2 directions": lambda t: kdr("y ~ .", t[:8], 2).sufficiency_test(),
    "no directions to resample": lambda t: kdr("x4 ~ x2", t).bootstrap(),
    "The 'path' plot belongs to KDR": lambda t: sir(t).plot("path"),
    "bandwidths must be a list": lambda t: kdr("y ~ .", t, 1).plot("widths", bandwidths=2),
    "This plot has 1 x 1 panels": lambda t: sir(t).plot(ax=[None, None]),
    "has no classes to give probabilities": lambda t: sir(t).predict_proba(t),
    "has no mean or label to predict": lambda t: kdr(
        "y ~ .", t, 1, response_kernel="linear"
    ).predict(t),
    "The data has no column 'x2'": lambda t: sir(t).transform(t.drop(columns="x2")),
    "'f' has the level 'z', which the fit has not seen": lambda t: sir(labelled(t)).transform(
        t.assign(f="z")
    ),
    "'x1' must hold numbers, and holds 'a'": lambda t: sir(t).transform(t.assign(x1="a")),
    "depends on all the rows at once": lambda t: kdr("y ~ rank(x1) + x2", t, 1).transform(t),
    "np.cumsum(x1) depends on all": lambda t: kdr("y ~ np.cumsum(x1) + x2", t, 1).transform(t),
    "'x1' is left of the bar": lambda t: independence_test("y ~ x1 | x1 + x2", t),
    "has no gamma null": lambda t: independence_test("y ~ x1 | x2", t, null="gamma"),
    "given_kernel needs a conditioning set": lambda t: independence_test(
        "y ~ x1", t, given_kernel="linear"
    ),
    "'hsic' cannot condition": lambda t: dependence("y ~ x1 | x2", t, measure="hsic"),
    "must be 60 x 60, like the table": lambda t: dependence("y ~ x1", t, kernel=np.eye(3)),
    "The kernel on 'x1' is constant": lambda t: dependence("y ~ x1", t, kernel=np.ones((60, 60))),
    "must be finite and symmetric": lambda t: dependence("y ~ x1", t, kernel=np.tri(60)),
    "If these are distances": lambda t: dependence("y ~ x1", t, kernel=1 - np.eye(60)),
    "not positive semi-definite": lambda t: dependence("y ~ x1", t, kernel=2 * np.eye(60) - 1),
    "one finite number for two values": lambda t: dependence(
        "y ~ x1", t, kernel=lambda a, b: [a, b]
    ),
    "must give a similarity": lambda t: dependence("y ~ x1", t, kernel=lambda a, b: abs(a - b)),
    "A kernel must be a name such as": lambda t: operators.gram(t, 3),
    "must be square": lambda t: operators.gram(t, "precomputed"),
    "Delta takes labels": lambda t: operators.gram(["a", "b"]),
    "needs finite numbers": lambda t: operators.gram([0, np.nan]),
    "at least 2 rows": lambda t: operators.gram([1.0]),
    "A Gram matrix on 50,000 rows would need": lambda t: operators.gram(np.arange(50_000)),
    "Both arrays need the same rows": lambda t: operators.cross_covariance(t, t[:9]),
    "A function must have one value": lambda t: operators.cross_covariance(t, t).covariance(
        [1], [1]
    ),
    "Product needs a list of kernels": lambda t: operators.Product(["gaussian"]),
    "one list of columns for each kernel": lambda t: operators.Product([operators.Linear()], []),
    "must cover 0 to 4": lambda t: operators.gram(
        t, operators.Product([operators.Linear()], [[0]])
    ),
    "a finite array with a row per predictor": lambda t: subspace_distance("a", [1]),
    "must be linearly independent": lambda t: subspace_distance(np.ones((3, 2)), np.eye(3)),
    "need the same predictors, and have 2 and 3": lambda t: subspace_distance([1, 0], [1, 0, 0]),
    "d = 0 has no angles": lambda t: subspace_distance(np.eye(2, 0), [1, 0], metric="angle"),
    "must be one of 'ais', 'banknote', 'gbsg'": lambda t: datasets.load("iris"),
    "must return a simulate.Sample": lambda t: simulate.study({"own": lambda rng: t}),
}


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: str(formula)[:30])
def test_every_function_refuses_a_bad_formula_alike(table, formula):
    for read in READERS:
        with pytest.raises(KdrstatError, match=re.escape(FORMULAS[formula])):
            read(formula, table)


@pytest.mark.parametrize(
    ("column", "values", "message"), COLUMNS, ids=[case[2] for case in COLUMNS]
)
def test_every_function_refuses_a_bad_column_alike(table, column, values, message):
    for read in READERS:
        with pytest.raises(KdrstatError, match=re.escape(message)):
            read("y ~ .", table.assign(**{column: values}))


@pytest.mark.parametrize("message", CALLS)
def test_a_bad_call_names_its_cause(table, message):
    with pytest.raises(KdrstatError, match=re.escape(message)):
        CALLS[message](table)


def test_a_response_width_for_classes_is_not_silently_ignored(notes):
    with pytest.warns(KdrstatWarning, match="response_bandwidth is not used"):
        kdr("Status ~ .", notes, 1, response_bandwidth=1)


def test_a_call_that_does_not_fit_is_still_a_type_error(table):
    with pytest.raises(TypeError, match="Write sdr"):
        sdr("y ~ .", table)
