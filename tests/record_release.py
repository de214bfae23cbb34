"""Record what a release offers, for the tests that hold later releases to it.

With the release installed: python tests/record_release.py
"""

import inspect
import json
import pickle
import warnings

import numpy as np
import pandas as pd
from support import REFERENCE

import kdrstat
from kdrstat import estimators, kdr, operators, sdr, simulate

X = "x1 + x2 + x3 + x4"
CLASSICAL = ["sir", "save", "phd", "phdy", "directional", "contour", "mave", "csmave", "gkdr"]


def example_table(seed, n):
    table, rng = simulate.model_a(n, rng=seed).data, np.random.default_rng(seed)
    return table.assign(
        y2=table["x1"] + 0.3 * rng.normal(size=n),
        label=pd.cut(table["y"], [-np.inf, 0.5, 2, np.inf], labels=list("lmh")).astype(str),
        event=table["x1"] + 0.5 * rng.normal(size=n) > 0,
        noise=rng.normal(size=n),
        f=np.resize(list("abc"), n),
        w=rng.integers(1, 4, n),
    )


def fits_of_every_kind(table):
    published = {"bandwidth": 2, "response_bandwidth": 3, "regularization": 1e-3}
    stateful = "poly(x1, 2) + scale(x2) + bs(x3, 4) + cut(x4, 3) + relevel(factor(f), ref = 'b')"
    remembered = "center(x1) + I(x2 - mean(x2)) + cr(x3, 3, constraints = 'center') + f:np.tanh(x4)"
    incomplete = table.assign(x3=table["x3"].where(table.index % 9 > 0), same=table["x1"])
    dated = table.set_axis(pd.date_range("2020", periods=len(table), tz="Europe/Zurich"))
    return {
        "numeric": kdr(f"y ~ {X}", table, 2),
        "spread": kdr(
            f"spread ~ {X}", table.assign(spread=np.exp(table["x1"]) * table["noise"]), 1
        ),
        "two numbers": kdr(f"y + y2 ~ {X}", table, 2),
        "classes": kdr(f"label ~ {X}", table, 2),
        "two classes": kdr(f"event ~ {X}", table, 1),
        "mixed": kdr(f"y + event ~ {X}", table, 2),
        "own kernel": kdr(f"y ~ {X}", table, 2, response_kernel=operators.Gaussian(2.0)),
        "published": kdr(f"y ~ {X}", table, 2, **published, standardize=False),
        "weights": kdr(f"y ~ {X}", table, 2, weights="w"),
        "groups": kdr(f"y ~ {X}", table, 2, group="f"),
        "classes in groups": kdr(f"event ~ {X}", table, 1, group="f"),
        "partial sir": sdr(f"y ~ {X}", table, 1, method="sir", group="f", n_slices=3),
        "stateful terms": kdr(f"y ~ {stateful}", table, 1),
        "remembered values": sdr(f"y ~ {remembered}", table, 1, method="sir"),
        "dropped rows and columns": kdr(f"y ~ {X} + same", incomplete, 1),
        "dated": sdr(f"label ~ {X}", dated, 2, method="sir"),
        "chosen d": kdr(f"y ~ {X}", table),
        "d = 0": kdr(f"noise ~ {X}", table),
        **{method: sdr(f"y ~ {X}", table, 2, method=method) for method in CLASSICAL},
    }


def plain(result):
    """A table as lists, which no other library's version can spoil."""
    frame = pd.DataFrame(result)
    return {str(name): column.tolist() for name, column in frame.items()}


def answers(fit, new):
    found = {"directions": plain(fit.directions), "scores": plain(fit.scores)}
    for name in ("transform", "predict", "predict_proba"):
        try:
            found[name] = plain(getattr(fit, name)(new))
        except kdrstat.KdrstatError:
            found[name] = None
    return found


def _parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def _members(result):
    """Each public attribute, with its parameters or its columns."""
    found = {}
    for name in (name for name in dir(result) if not name.startswith("_")):
        member = getattr(result, name)
        columns = list(map(str, member.columns)) if isinstance(member, pd.DataFrame) else []
        found[name] = _parameters(member) if inspect.ismethod(member) else columns
    return found


def interface():
    found = {}
    for module in (kdrstat, kdrstat.datasets, estimators, operators, simulate):
        members = {name: getattr(module, name) for name in module.__all__}
        found[module.__name__] = {
            name: _parameters(member) if _has_signature(member) else []
            for name, member in members.items()
        }
    table = example_table(0, 60)
    fit, sir = kdr(f"y ~ {X}", table, 2), sdr(f"y ~ {X}", table, 2, method="sir")
    results = {
        "fit": fit,
        "summary": fit.summary(bootstrap=5),
        "bootstrap": fit.bootstrap(5),
        "dimension": fit.select_dimension(),
        "comparison": fit.compare(n_resamples=2),
        "test": fit.sufficiency_test(),
        "cross_covariance": operators.cross_covariance(table["x1"], table["y"]),
        "conditional_covariance": operators.conditional_covariance(table["y"], table["x1"]),
    }
    tables = {
        "tidy": fit.tidy(),
        "conf_int": fit.conf_int(),
        "drop1": fit.drop1(),
        "drop1 of sir": sir.drop1(),
        "study": simulate.study("A", ["sir"], 1),
        **{
            criterion: sir.select_dimension(criterion=criterion, n_resamples=20).table
            for criterion in ("bootstrap", "ladle", "permutation", "test")
        },
    }
    found["tables"] = {name: list(each.columns) for name, each in tables.items()}
    return found | {name: _members(result) for name, result in results.items()}


def _has_signature(member):
    return callable(member) and not (inspect.isclass(member) and issubclass(member, Exception))


def main():
    table, new = example_table(0, 60), example_table(0, 60)[::5]
    new = new.assign(**{name: 0.9 * new[name] for name in X.split(" + ")})
    fits = fits_of_every_kind(table)
    x = table[X.split(" + ")].to_numpy()
    transformers = [estimators.KDR().fit(x, table["y"]), estimators.SDR().fit(x, table["label"])]
    stored = {
        "new": plain(new),
        "fits": {name: (fit, answers(fit, new)) for name, fit in fits.items()},
        "transformers": pickle.dumps(
            [(each, x[:5], each.transform(x[:5])) for each in transformers]
        ),
    }
    version = fits["numeric"].__reduce__()[1][0]["format"]
    with (REFERENCE / f"fits_format_{version}.pickle").open("xb") as file:
        pickle.dump(stored, file)
    with (REFERENCE / f"interface_format_{version}.json").open("x") as file:
        json.dump(interface(), file)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=kdrstat.KdrstatWarning):
        main()
