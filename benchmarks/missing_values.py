"""Coverage and levels after pooling imputations, with 30% of x1 missing at random given y.

python benchmarks/missing_values.py [coverage]
"""

from functools import partial

import numpy as np
import pandas as pd
from running import main, replicate, show
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from kdrstat import kdr, pool

# x4 is inactive, and is correlated with x1.
BASIS = np.array([2, -2, 1, 0]) / 3
COVARIANCE = np.eye(4) + 0.5 * np.eye(4)[::-1] * [1, 0, 0, 1]
BENDS = {"Linear": 0.0, "Gently curved": 0.15, "Strongly curved": 0.5}
N_ROWS, N_IMPUTATIONS = 300, 5


def incomplete(seed, bend):
    """y = z + bend z^2 + noise, so the average slopes are the basis. A high y hides x1 more."""
    rng = np.random.default_rng([seed, 61])
    x = rng.multivariate_normal(np.zeros(4), COVARIANCE, N_ROWS)
    y = x @ BASIS + bend * (x @ BASIS) ** 2 + 0.7 * rng.normal(size=N_ROWS)
    is_missing = rng.random(N_ROWS) < 0.6 * (np.argsort(np.argsort(y)) + 0.5) / N_ROWS
    table = pd.DataFrame(x, columns=["x1", "x2", "x3", "x4"]).assign(y=y)
    return table.assign(x1=table["x1"].mask(is_missing))


def completed(table, seed):
    imputer = IterativeImputer(sample_posterior=True, skip_complete=True, random_state=seed)
    imputer.fit(table.sample(frac=1, replace=True, random_state=seed))
    return pd.DataFrame(imputer.transform(table), table.index, table.columns)


def _covers(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def _sample(bend, seed):
    table, seeds = incomplete(seed, bend), N_IMPUTATIONS * seed + np.arange(N_IMPUTATIONS)
    pooled = pool(kdr("y ~ .", completed(table, each), 1) for each in seeds)
    loadings = _covers(pooled.tidy(), BASIS * np.sign(BASIS @ pooled.directions["Dir1"]))
    effects = _covers(pooled.effects(), BASIS)
    return {
        "loadings": loadings.mean(),
        "loading of x1": loadings[0],
        "effects": effects.mean(),
        "effect of x1": effects[0],
        "effect of x1, complete rows": _covers(kdr("y ~ .", table, 1).effects("x1"), BASIS[0])[0],
        "drop1 rejects x4": pooled.drop1()["pvalue"]["x4"] <= 0.05,
    }


def coverage():
    rows = {name: replicate(partial(_sample, bend), 200).mean() for name, bend in BENDS.items()}
    show({name: row.to_dict() for name, row in rows.items()}, "Link")


if __name__ == "__main__":
    main(coverage)
