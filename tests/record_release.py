"""Record what a release offers, for the tests that hold later releases to it.

With the release installed: python tests/record_release.py
"""

import inspect
import json
import pickle
import warnings
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
from support import REFERENCE

import kdrstat
from kdrstat import estimators, kdr, operators, sdr, simulate
from kdrstat._methods.registry import METHODS

X = "x1 + x2 + x3 + x4"
RESPONSES = {
    "numeric": "y",
    "two numbers": "y + y2",
    "classes": "label",
    "two classes": "event",
    "ordered": "grade",
    "mixed": "y + event",
    "censored": "Surv(time, died)",
    "delayed entry": "Surv(entry, time, died)",
    "competing risks": "Surv(time, cause)",
}
MODELS = {
    "poisson": ("count", " + offset(log(v))", {"family": "poisson"}),
    "fitted chances": ("gain", "", {"treatment": "arm"}),
    "known chances": ("event", "", {"treatment": "arm", "propensity": 0.5}),
    "three arms": ("gain", "", {"treatment": "f"}),
}
DESIGNS = {
    "counts": {"weights": "w"},
    "sampling weights": {"sampling_weights": "v"},
    "clusters": {"cluster": "id"},
    "serial rows": {"order_by": "day"},
    "groups": {"group": "f"},
    "a weighted panel": {"cluster": "id", "order_by": "day", "sampling_weights": "v"},
    "strata": {"strata": "half", "sampling_weights": "v"},
    "a finite population": {"strata": "half", "cluster": "id", "population": "size"},
    "a domain": {"cluster": "id", "sampling_weights": "v", "subset": "day > 9"},
}


def example_table(seed, n):
    table, rng = simulate.model_a(n, rng=seed).data, np.random.default_rng(seed + 1)
    grade = pd.cut(table["y"], [-np.inf, 0.5, 2, np.inf], labels=list("lmh"))
    life = rng.exponential(np.exp(-1.5 * table["x1"]))
    end = rng.exponential(4, n)
    time = np.ceil(20 * np.minimum(life, end)) / 20  # with ties
    return table.assign(
        y2=table["x1"] + 0.3 * rng.normal(size=n),
        grade=grade,
        label=grade.astype(str),
        event=table["x1"] + 0.5 * rng.normal(size=n) > 0,
        time=time,
        died=life <= end,
        entry=time * rng.uniform(0, 0.5, n),
        noise=rng.normal(size=n),
        z=rng.normal(size=n),
        f=np.resize(list("abc"), n),
        w=rng.integers(1, 4, n),
        v=rng.uniform(1, 3, n),
        id=np.arange(n) // 2,
        day=np.arange(n),
        cause=pd.Categorical.from_codes((life <= end) * rng.integers(1, 3, n), ["no", "a", "b"]),
        count=rng.poisson(np.exp(1 + table["x1"] / 2)),
        arm=(arm := rng.permutation(n) % 2),
        gain=table["x2"] + 2 * arm * table["x1"] + 0.3 * rng.normal(size=n),
        half=np.arange(n) * 2 // n,
        size=40,
    )


def _without_dependence(response, table, offset="", **model):
    """The first shuffle of the predictors in which none is found."""
    for seed in range(20):
        shuffled = table[X.split(" + ")].sample(frac=1, random_state=seed).set_axis(table.index)
        if not (fit := kdr(f"{response} ~ {X}{offset}", table.assign(**shuffled), **model)).d:
            return fit
    raise AssertionError(f"No shuffle of {response} gives d = 0.")


def _through_the_passes(response, method):
    """The limits are lowered, so that the fit holds only a small sample of a small table."""
    table = dd.from_pandas(example_table(1, 2000), npartitions=3)
    with (
        patch.multiple("kdrstat._frame.dask.row_sample", WHOLE_CELLS=0, SAMPLE_ROWS=100),
        patch("kdrstat._frame.dask.dask_problem.SAMPLE_ROWS", 100),
    ):
        fit = sdr(f"{response} ~ {X}", table, 1, method=method)
    assert fit._problem.census
    return pickle.loads(pickle.dumps(fit))


def fits_of_every_kind(table):
    published = {"bandwidth": 2, "response_bandwidth": 3, "regularization": 1e-3}
    stateful = "poly(x1, 2) + scale(x2) + bs(x3, 4) + cut(x4, 3) + relevel(factor(f), ref = 'b')"
    remembered = "center(x1) + I(x2 - mean(x2)) + cr(x3, 3, constraints = 'center') + f:np.tanh(x4)"
    incomplete = table.assign(x3=table["x3"].where(table.index % 9 > 0), same=table["x1"])
    dated = table.set_axis(pd.date_range("2020", periods=len(table), tz="Europe/Zurich"))
    spread = table.assign(spread=np.exp(table["x1"]) * table["noise"])
    censored = RESPONSES["censored"]
    main_kinds = {name: RESPONSES[name] for name in ("numeric", "classes", "censored")}
    fits = {
        "spread": kdr(f"spread ~ {X}", spread, 1),
        "own kernel": kdr(f"y ~ {X}", table, 2, response_kernel=operators.Gaussian(2.0)),
        "published": kdr(f"y ~ {X}", table, 2, **published, standardize=False),
        "low rank": kdr(f"y ~ {X}", table, 1, solver="lowrank"),
        "classes in groups": kdr(f"event ~ {X}", table, 1, group="f"),
        "censored in groups": kdr(f"{censored} ~ {X}", table, 1, group="f"),
        "partial sir": sdr(f"y ~ {X}", table, 1, method="sir", group="f", n_slices=3),
        "censored sir": sdr(f"{censored} ~ {X}", table, 1, method="sir"),
        "cox given covariates": sdr(f"{censored} ~ {X} | z", table, 1, method="cox"),
        "stateful terms": kdr(f"y ~ {stateful}", table, 1, sparse=False),
        "remembered values": sdr(f"y ~ {remembered}", table, 1, method="sir"),
        "dropped rows and columns": kdr(f"y ~ {X} + same", incomplete, 1, subset="day > 2"),
        "dated": sdr(f"label ~ {X}", dated, 2, method="sir"),
        "curves": kdr("y ~ s(x1) + s(x2) + x3 + f", table, 2),
        "curves of sir": sdr("y ~ s(x1) + x2", table, 1, method="sir"),
        "chosen d": kdr(f"y ~ {X}", table),
        "dask": _through_the_passes("y", "kdr"),
        "dask classes": _through_the_passes("label", "kdr"),
        "dask sir": _through_the_passes("y", "sir"),
    }
    for name, response in RESPONSES.items():
        d = 1 if name in ("two classes", "censored", "delayed entry") else 2
        fits[name] = kdr(f"{response} ~ {X}", table, d)
        fits[f"{name}, d = 0"] = _without_dependence(response, table)
    for name, response in main_kinds.items():
        d = 2 if name == "numeric" else 1
        fits[f"{name}, sparse"] = kdr(f"{response} ~ {X} + z", table, d, sparse=True)
        fits[f"{name}, covariates"] = kdr(f"{response} ~ {X} | z + f", table, 1)
    for name, (response, offset, model) in MODELS.items():
        fits[name] = kdr(f"{response} ~ {X}{offset}", table, 1, **model)
        fits[f"{name}, d = 0"] = _without_dependence(response, table, offset, **model)
        fits[f"{name}, glm"] = fits[name].compare(methods=["glm"], n_resamples=0).fits["glm"]
    for name, design in DESIGNS.items():
        fits[name] = kdr(f"y ~ {X}", table, 1, **design)
    for method in (name for name in METHODS if name not in ("kdr", "glm")):
        response, d = {"cox": (censored, 1), "linear": ("y", 1)}.get(method, ("y", 2))
        options = {"n_slices": 4} if method == "ire" else {}
        fits[method] = sdr(f"{response} ~ {X}", table, d, method=method, **options)
    return fits


def plain(result):
    """A table as lists, which no other library's version can spoil."""
    frame = pd.DataFrame(result)
    return {str(name): column.tolist() for name, column in frame.items()}


def answers(fit, new):
    """None for what the fit refuses."""
    questions = {
        "directions": lambda: fit.directions,
        "scores": lambda: fit.scores,
        "transform": partial(fit.transform, new),
        "predict": partial(fit.predict, new),
        "predict_proba": partial(fit.predict_proba, new),
        "predict_quantiles": partial(fit.predict_quantiles, new, [0.1, 0.5, 0.75]),
        "predict_interval": partial(fit.predict_interval, new),
        "predict_survival": partial(fit.predict_survival, new, [0.1, 0.5, 2]),
        "predict_incidence": lambda: fit.predict_incidence(new, [0.1, 0.5, 2], "a"),
    }
    found = dict.fromkeys(questions)
    for name, question in questions.items():
        with (
            suppress(kdrstat.KdrstatError),
            warnings.catch_warnings(action="ignore", category=kdrstat.KdrstatWarning),
        ):
            found[name] = plain(question())
    return found


def results_of_every_kind(table):
    """All that can be pickled, other than a fit."""
    fit, sir = kdr(f"y ~ {X}", table, 2), sdr(f"y ~ {X}", table, 2, method="sir")
    fits = {
        "numeric": fit,
        "classes": kdr(f"label ~ {X}", table, 1),
        "censored": kdr(f"{RESPONSES['censored']} ~ {X}", table, 1, cluster="id"),
        "poisson": kdr(f"count ~ {X} + offset(log(v))", table, 1, family="poisson"),
        "treatment": kdr(f"gain ~ {X}", table, 1, treatment="arm"),
        "curves": kdr("y ~ s(x1) + x2 + x3 | z", table, 1),
    }
    imputed = [table.assign(x3=table["x3"].shift(k, fill_value=0)) for k in (1, 2)]
    results = {
        "sparse bootstrap": kdr(f"y ~ {X} + z", table, 1, sparse=True).bootstrap(3),
        "sufficiency test": fit.sufficiency_test(),
        "heterogeneity test": fits["treatment"].heterogeneity_test(),
        "independence test": kdrstat.independence_test("y ~ x1", table),
        "conditional test": kdrstat.independence_test("y ~ x1 | x2", table),
        "selection": kdrstat.select_terms(f"y ~ {X}", table, 1),
        "pooled": kdrstat.pool(kdr(f"y ~ {X}", each, 1) for each in imputed),
        "pooled classes": kdrstat.pool(kdr(f"event ~ {X}", each, 1) for each in imputed),
        "cross-covariance": operators.cross_covariance(table[["x1", "x2"]], table["y"]),
        "conditional covariance": operators.conditional_covariance(table["y"], table["x1"]),
        "sample": simulate.model_a(10),
        "bootstrap of sir": sir.bootstrap(3),
        "every method": kdrstat.compare(
            f"y ~ {X}", table, 1, methods=[m for m in METHODS if m != "glm"], n_resamples=0
        ),
    }
    results["pooled summary"] = results["pooled"].summary()
    for criterion in ("bootstrap", "ladle", "permutation", "test"):
        results[criterion] = sir.select_dimension(criterion=criterion, n_resamples=20)
    for name, each in fits.items():
        results[f"{name}: summary"] = each.summary()
        results[f"{name}: bootstrap"] = each.bootstrap(3)
        results[f"{name}: dimension"] = each.select_dimension(max_d=2)
        results[f"{name}: comparison"] = each.compare(n_resamples=2)
        results[f"{name}: cross-validation"] = each.cross_validate()
    return results


def tables(result):
    """Each public attribute that is a table, an array or a plain value."""
    found = {}
    for name in (name for name in dir(result) if not name.startswith("_")):
        with suppress(kdrstat.KdrstatError):
            member = getattr(result, name)
            if isinstance(member, pd.DataFrame | pd.Series | np.ndarray):
                frame = pd.DataFrame(member).reset_index(names="row")
                found[name] = plain(frame.astype(object).where(frame.notna(), np.nan))
            elif isinstance(member, int | float | str | list):
                found[name] = plain(np.atleast_1d(member))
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
        if not getattr(member, "__module__", "").startswith("sklearn"):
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
    x, sliced = table[X.split(" + ")], partial(sdr, f"y ~ {X}", table, 1)
    classical = {name: sliced(method=name) for name in ("sir", "save", "phd", "phdy")}
    classical["ire"] = sliced(method="ire", n_slices=3)
    pooled = kdrstat.pool([fit, kdr(f"y ~ {X}", table.assign(x4=table["z"]), 2)])
    counts = kdr(f"count ~ {X}", table, 1, family="poisson")
    treated = kdr(f"gain ~ {X}", table, 1, treatment="arm", propensity=0.5)
    results = {
        "fit": fit,
        "summary": fit.summary(bootstrap=5),
        "bootstrap": fit.bootstrap(5),
        "dimension": fit.select_dimension(),
        "comparison": fit.compare(n_resamples=2),
        "test": fit.sufficiency_test(),
        "independence_test": kdrstat.independence_test("y ~ x1", table),
        "cross_validation": sdr(f"label ~ {X}", table, 1, method="sir").cross_validate(),
        "term_selection": kdrstat.select_terms(f"y ~ {X}", table, 1),
        "KDR": estimators.KDR(1).fit(x, table["y"]),
        "SDR": estimators.SDR(1).fit(x, table["y"]),
        "sample": simulate.model_a(10),
        "pooled": pooled,
        "cross_covariance": operators.cross_covariance(table["x1"], table["y"]),
        "conditional_covariance": operators.conditional_covariance(table["y"], table["x1"]),
    }
    returned = {
        "effects": fit.effects(),
        "effects on counts": counts.effects(),
        "contrast_means": fit.contrast_means({"x1": 1}, {"x1": 0}),
        "predict_mean": fit.predict_mean(),
        "importance": fit.importance("x1"),
        "average_effect": treated.average_effect(),
        "predict_effect": treated.predict_effect(),
        **{f"pooled {name}": getattr(pooled, name)() for name in ("tidy", "effects", "drop1")},
        "tidy": fit.tidy(),
        "conf_int": fit.conf_int(),
        "drop1": fit.drop1(),
        "drop1 of a sparse fit": kdr(f"y ~ {X}", table, 1, sparse=True).drop1(),
        "predict_interval": sir.predict_interval(),
        **{f"drop1 of {name}": classical[name].drop1() for name in ("sir", "save", "ire")},
        **{
            f"test of {name}": each.select_dimension(criterion="test").table
            for name, each in classical.items()
        },
        "study": simulate.study("A", ["sir"], 1),
        **{
            criterion: sir.select_dimension(criterion=criterion, n_resamples=20).table
            for criterion in ("bootstrap", "ladle", "permutation", "test")
        },
    }
    found["tables"] = {name: list(each.columns) for name, each in returned.items()}
    return found | {name: _members(result) for name, result in results.items()}


def _has_signature(member):
    """Users do not construct exceptions, or the results that are made of private parts."""
    if not callable(member) or (inspect.isclass(member) and issubclass(member, Exception)):
        return False
    return not any(name.startswith("_") for name in inspect.signature(member).parameters)


def main():
    table, new = example_table(0, 60), example_table(0, 60)[::5]
    stretch = np.append(np.full(len(new) - 2, 0.9), [2.5, 6])  # the last two lie beyond the data
    new = new.assign(x1=stretch * new["x1"], x2=stretch * new["x2"], x3=0.9 * new["x3"])
    new["same"] = new["x1"]
    fits = fits_of_every_kind(table)
    x = table[X.split(" + ")].to_numpy()
    transformers = [estimators.KDR().fit(x, table["y"]), estimators.SDR().fit(x, table["label"])]
    stored = {
        "new": plain(new),
        "fits": {
            name: (fit, {key: each for key, each in answers(fit, new).items() if each is not None})
            for name, fit in fits.items()
        },
        "results": {
            name: (result, tables(result)) for name, result in results_of_every_kind(table).items()
        },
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
