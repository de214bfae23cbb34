"""KDR on overdispersed counts: its error beside a Poisson regression's, and its levels.

python benchmarks/counts.py [levels] [unequal_exposures]
"""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from running import main, replicate, show

from kdrstat import kdr, subspace_distance

BASIS = np.array([2, -2, 1, 0, 0, 0]) / 3
LOG_RATES = {
    "linear": lambda z: 0.5 + 0.5 * z,
    "linear, rare events": lambda z: 0.7 * z - 2,
    "U-shaped": lambda z: np.hypot(z, 0.5) - 0.5,
}


def _sample(log_rate, seed, n=500):
    rng = np.random.default_rng([seed, 63])
    x = rng.normal(size=(n, 6))
    exposure = np.exp(x[:, 5] / 3 + rng.normal(size=n) / 2)
    y = rng.poisson(exposure * np.exp(log_rate(x @ BASIS)) * rng.gamma(3, 1 / 3, n))
    table = pd.DataFrame(x).add_prefix("x").assign(t=exposure, y=y)
    fit = kdr("y ~ . + offset(log(t))", table, 1, family="poisson")
    line = sm.GLM(y, sm.add_constant(x), sm.families.Poisson(), exposure=exposure).fit()
    loadings, truth = fit.tidy(), BASIS * np.sign(BASIS @ fit.directions["Dir1"])
    return {
        "error": subspace_distance(fit, BASIS),
        "Poisson regression": subspace_distance(line.params[1:], BASIS),
        "95% intervals cover": ((loadings["lower"] <= truth) & (truth <= loadings["upper"])).mean(),
        "drop1, inactive": (fit.drop1()["pvalue"][3:] <= 0.05).mean(),
    }


def levels():
    found = {name: replicate(partial(_sample, each), 200) for name, each in LOG_RATES.items()}
    show({name: rows.mean().to_dict() for name, rows in found.items()}, "Log rate")


def _finds_a_direction(slope, shape, seed, n=40):
    rng = np.random.default_rng([seed, 64])
    x, exposure = rng.normal(size=(n, 3)), np.exp(rng.normal(2, 2, n))
    y = rng.poisson(exposure * np.exp(slope * x[:, 0]) * rng.gamma(shape, 1 / shape, n))
    table = pd.DataFrame(x).add_prefix("x").assign(t=exposure, y=y)
    return {"found": kdr("y ~ . + offset(log(t))", table, family="poisson").d > 0}


def unequal_exposures():
    rows = {
        name: {
            f"d > 0, slope {slope}": replicate(partial(_finds_a_direction, slope, shape), count)[
                "found"
            ].mean()
            for slope, count in ((0, 200), (0.5, 50))
        }
        for name, shape in {"Poisson": 1e9, "negative binomial": 3}.items()
    }
    show(rows, "Counts")


if __name__ == "__main__":
    main(levels, unequal_exposures)
