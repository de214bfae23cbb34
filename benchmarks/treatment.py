"""Treatment effects: their error beside a causal forest's, their levels, and their cost.

python benchmarks/treatment.py [accuracy] [levels] [speed]
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from accuracy import with_geometric_mean
from models import STANDARD
from running import main, replicate, show
from scipy.special import expit
from speed import seconds, textbook_time

from kdrstat import kdr


def _softplus(u):
    return np.logaddexp(0, u)


def _a(x):
    wave = np.sin(np.pi * x[0] * x[1])
    return wave + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2, wave.clip(0.1, 0.9), (x[0] + x[1]) / 2


def _b(x):
    base = np.maximum(x[0] + x[1], x[2]).clip(0) + (x[3] + x[4]).clip(0)
    return base, 0.5, x[0] + _softplus(x[1])


def _c(x):
    return 2 * _softplus(x[0] + x[1] + x[2]), expit(-x[1] - x[2]), 1 + 0 * x[0]


def _d(x):
    first, second = (x[0] + x[1] + x[2]).clip(0), (x[3] + x[4]).clip(0)
    return (first + second) / 2, 1 / (1 + np.exp(-x[0]) + np.exp(-x[1])), first - second


def _steps(x):
    return 0, 0.5, (1 + expit(20 * (x[:2] - 1 / 3))).prod(axis=0)


def _middle(x):
    return x[4] + x[5], 0.5, 2 * np.exp(-(x[:4].sum(axis=0) ** 2) / 4)


def _binary(x):
    return x[3] - 1, expit(x[3] / 2), x[0] - x[1] + 0.5


def _none(x):
    return x[0] + abs(x[1]), expit(0.7 * x[0] + abs(x[1]) - 0.8), 0 * x[0]


class Study(NamedTuple):
    parts: object  # from the columns to the baseline, the chance of treatment and the effect
    n: int
    p: int
    forest: float  # the error of grf 2.6.1 on seeds 0 to 9 of exactly these draws
    is_uniform: bool = False
    is_binary: bool = False  # so that the baseline and the effect are logits

    def draw(self, seed):
        rng = np.random.default_rng([seed, 83])
        x = (rng.random if self.is_uniform else rng.standard_normal)((self.p, self.n))
        base, chance, effect = self.parts(x)
        w = (rng.random(self.n) < chance).astype(int)
        y = (
            base
            + (w - 0.5) * effect
            + (rng.logistic if self.is_binary else rng.normal)(size=self.n)
        )
        if self.is_binary:
            y, effect = y > 0, expit(base + effect / 2) - expit(base - effect / 2)
        return pd.DataFrame(x.T).add_prefix("x").assign(w=w, y=y), effect


STUDIES = {
    "A": Study(_a, 1000, 6, 0.1831, is_uniform=True),
    "B": Study(_b, 1000, 6, 0.4425),
    "C": Study(_c, 1000, 6, 0.1953),
    "D": Study(_d, 1000, 6, 0.9014),
    "two steps": Study(_steps, 1000, 6, 0.2736, is_uniform=True),
    "middle benefits": Study(_middle, 800, 10, 0.6545),
    "binary outcome": Study(_binary, 2000, 8, 0.1288, is_binary=True),
    "no effect": Study(_none, 600, 8, 0.1759),
}


def _outcomes(study, first_seed, seed):
    table, effects = study.draw(first_seed + seed)
    fit = kdr("y ~ .", table, treatment="w")
    average, each = fit.average_effect().iloc[0], fit.predict_effect()
    return {
        "kdrstat": np.sqrt(np.mean((each["estimate"] - effects) ** 2)),
        "average covers": average["lower"] <= effects.mean() <= average["upper"],
        "test rejects": fit.heterogeneity_test().pvalue < 0.05,
        "predict_effect covers": ((each["lower"] <= effects) & (effects <= each["upper"])).mean(),
    }


def accuracy():
    rows = {}
    for name, study in STUDIES.items():
        error = replicate(partial(_outcomes, study, 0), 10)["kdrstat"].mean()
        rows[name] = {
            "kdrstat": error,
            "causal forest": study.forest,
            "ratio": error / study.forest,
        }
    show(with_geometric_mean(rows, "ratio"), "Study")


def levels():
    counts = dict.fromkeys(["A", "C", "binary outcome", "no effect"], 100)
    rows = {}
    for name, count in (counts | dict.fromkeys(["B", "D", "middle benefits"], 25)).items():
        found = replicate(partial(_outcomes, STUDIES[name], 1000), count).mean()
        rows[name] = {"samples": str(count)} | found.drop("kdrstat").to_dict()
    show(rows, "Study")


def speed():
    sample = STANDARD["B a=0.5"](0)
    unit, rows = textbook_time(sample.data, "y", 1), {}
    for name in "A", "B", "C", "D":
        work = partial(kdr, "y ~ .", STUDIES[name].draw(0)[0], treatment="w")
        rows[name] = {"textbook fits": seconds(work) / unit}
    show(rows, "Study")


if __name__ == "__main__":
    main(accuracy, levels, speed)
