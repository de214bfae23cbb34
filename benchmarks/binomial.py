"""KDR on grouped binary data: the levels of its intervals and tests, beside a logistic regression.

python benchmarks/binomial.py
"""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from running import main, replicate, show
from scipy.special import expit

from kdrstat import kdr, subspace_distance

BASIS = np.array([2, -2, 1, 0, 0]) / 3
LOG_ODDS = {"linear": lambda z: z - 0.5, "U-shaped": lambda z: 1.5 * np.hypot(z, 0.5) - 2}


def _sample(log_odds, n, correlation, seed):
    rng = np.random.default_rng([seed, 65])
    x, trials = rng.normal(size=(n, len(BASIS))), rng.integers(2, 60, n)
    z = x @ BASIS
    p = expit(log_odds(z))
    if correlation:
        p = rng.beta(p * (1 / correlation - 1), (1 - p) * (1 / correlation - 1))
    successes = rng.binomial(trials, p)
    table = pd.DataFrame(x).add_prefix("x").assign(s=successes, m=trials)
    fit = kdr("cbind(s, m - s) ~ .", table, 1, family="binomial")
    outcomes = np.column_stack([successes, trials - successes])
    line = sm.GLM(outcomes, sm.add_constant(x), sm.families.Binomial()).fit()
    slopes = (expit(log_odds(z + 1e-6)) - expit(log_odds(z - 1e-6))) / 2e-6

    def covers(table, truth):
        return ((table["lower"] <= truth) & (truth <= table["upper"])).mean()

    return {
        "error": subspace_distance(fit, BASIS),
        "logistic regression": subspace_distance(line.params[1:], BASIS),
        "loadings cover": covers(fit.tidy(), BASIS * np.sign(BASIS @ fit.directions["Dir1"])),
        "effects cover": covers(fit.effects(), BASIS * np.average(slopes, weights=trials)),
        "means cover": covers(fit.predict_mean(), expit(log_odds(z))),
        "drop1, inactive": (fit.drop1()["pvalue"][3:] <= 0.05).mean(),
    }


def levels():
    cases = [("linear", 30), ("linear", 150), ("U-shaped", 150)]
    rows = {
        f"{name}, {n}, {rho}": replicate(partial(_sample, LOG_ODDS[name], n, rho), 200).mean()
        for name, n in cases
        for rho in (0, 0.1)
    }
    show({name: each.to_dict() for name, each in rows.items()}, "Log odds, rows, correlation")


if __name__ == "__main__":
    main(levels)
