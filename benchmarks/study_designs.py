"""Levels and accuracy under clusters, a time order, strata, sampling weights and covariates.

python benchmarks/study_designs.py [tests] [radius] [dimension]
"""

from functools import partial

import numpy as np
import pandas as pd
from running import main, replicate, show

from kdrstat import independence_test, kdr, select_dimension, subspace_distance

# x4 and x5 are inactive.
BASIS = np.array([2, -2, 1, 0, 0]) / 3
PREDICTORS = "x1 + x2 + x3 + x4 + x5"


def _table(x, noise, slope=1, **others):
    z = x @ BASIS
    columns = {f"x{j + 1}": column for j, column in enumerate(x.T)}
    return pd.DataFrame(columns | {"y": slope * (z + z**2 / 2) + noise} | others)


def panel(seed, n_clusters, largest):
    """The clusters shift the predictors and the noise, and x5 is constant within each."""
    rng = np.random.default_rng([seed, 51])
    unit = np.repeat(np.arange(n_clusters), rng.integers(2, largest + 1, n_clusters))
    shared, own = rng.normal(size=(n_clusters, 5))[unit], rng.normal(size=(len(unit), 5))
    noise = 0.6 * rng.normal(size=n_clusters)[unit] + 0.5 * rng.normal(size=len(unit))
    return _table(0.7 * (shared + own * [1, 1, 1, 1, 0]), noise, unit=unit)


def series(seed, n=500, rho=0.7):
    paths = np.random.default_rng([seed, 52]).normal(size=(n, 6))
    for t in range(1, n):
        paths[t] = rho * paths[t - 1] + np.sqrt(1 - rho**2) * paths[t]
    return _table(paths[:, :5], 0.8 * paths[:, 5], day=np.arange(n))


def survey(seed, population=1000):
    """A row is sampled more often if its noise and x4 agree, which biases an unweighted fit."""
    rng = np.random.default_rng([seed, 53])
    x, noise = rng.normal(size=(population, 5)), rng.normal(size=population)
    chance = 0.15 + 0.7 / (1 + np.exp(-2 * noise * x[:, 3]))
    return _table(x, 0.8 * noise, w=1 / chance)[rng.random(population) < chance]


def stratified(seed, per_stratum=2, largest=80):
    """15 strata: five shifts of x1 to x4, crossed with three shifts of the noise.

    Within a cluster, rows are sampled as in `survey`, and the strata have different chances.
    """
    rng = np.random.default_rng([seed, 55])
    count = 15 * per_stratum
    unit = np.repeat(np.arange(count), rng.integers(largest // 2, largest + 1, count))
    stratum = unit // per_stratum
    shared, own = rng.normal(size=(count, 6))[unit], rng.normal(size=(len(unit), 6))
    shifts = np.sin(np.outer(stratum % 5 + 1, [1, 2, 3, 4, 0]))
    x = 0.5 * shifts + 0.4 * shared[:, :5] + 0.8 * own[:, :5]
    noise = 0.4 * (stratum // 5 - 1) + 0.3 * shared[:, 5] + 0.7 * own[:, 5]
    chance = (0.15 + 0.7 / (1 + np.exp(-2 * noise * x[:, 3]))) * (1 - stratum % 2 / 2)
    table = _table(x, noise, stratum=stratum, psu=unit % per_stratum, w=1 / chance)
    return table[rng.random(len(unit)) < chance]


def adjusted(seed, n=300):
    """Age moves x4, shifts y, and changes the effect of the direction."""
    rng = np.random.default_rng([seed, 54])
    age, x = rng.normal(size=n), rng.normal(size=(n, 5))
    x[:, 3] = 0.8 * age + 0.6 * x[:, 3]
    return _table(x, 2 * np.sin(age) + 0.8 * rng.normal(size=n), 1 + np.tanh(age) / 2, age=age)


SURVEY = {"strata": "stratum", "cluster": "psu", "sampling_weights": "w"}
# The table, the end of the formula, and the arguments that declare the design.
DESIGNS = {
    "80 clusters of 2 to 10": (partial(panel, n_clusters=80, largest=10), "", {"cluster": "unit"}),
    "20 clusters of 2 to 40": (partial(panel, n_clusters=20, largest=40), "", {"cluster": "unit"}),
    "series of 500": (series, "", {"order_by": "day"}),
    "survey of about 500": (survey, "", {"sampling_weights": "w"}),
    "15 strata of 2 clusters": (stratified, "", SURVEY),
    "300 rows, given age": (adjusted, " | age", {}),
}


def tabulate(work, count):
    rows = {name: replicate(partial(work, *each), count).mean() for name, each in DESIGNS.items()}
    show({name: row.to_dict() for name, row in rows.items()}, "Design")


def _tests(make, given, options, seed):
    table = make(seed)
    fit = kdr(f"y ~ {PREDICTORS}{given}", table, 1, **options)
    dropped = fit.drop1()["pvalue"] <= 0.05
    x5, x1 = (independence_test(f"y ~ {x}{given}", table, **options) for x in ("x5", "x1"))
    loadings, truth = fit.tidy(), BASIS * np.sign(BASIS @ fit.directions.iloc[:, 0])
    return {
        "error": subspace_distance(fit, BASIS),
        "intervals cover": ((loadings["lower"] <= truth) & (truth <= loadings["upper"])).mean(),
        "drop1, inactive": dropped[["x4", "x5"]].mean(),
        "drop1, x1": dropped["x1"],
        "independence, x5": x5.pvalue <= 0.05,
        "independence, x1": x1.pvalue <= 0.05,
        "sufficiency at d": fit.sufficiency_test().pvalue <= 0.05,
    }


def tests():
    tabulate(_tests, 200)


def _radius(make, given, options, seed):
    fit = kdr(f"y ~ {PREDICTORS}{given}", make(seed), 1, **options)
    return {"95% radius covers": subspace_distance(fit, BASIS) <= fit.bootstrap(19).radius(0.95)}


def radius():
    tabulate(_radius, 100)


def _dimension(make, given, options, seed):
    found = select_dimension(f"y ~ {PREDICTORS}{given}", make(seed), **options)
    return {"d is right": found.d == 1}


def dimension():
    tabulate(_dimension, 50)


if __name__ == "__main__":
    main(tests, radius, dimension)
