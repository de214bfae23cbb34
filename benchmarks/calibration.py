"""Whether intervals, tests and the choice of d hold their levels, over many samples.

python benchmarks/calibration.py [radius] [quick_radius] [intervals] [dimension] [criteria]
    [classical]
"""

from functools import partial

import numpy as np
from models import FURTHER, STANDARD, WEAK_LINE, pure_noise
from running import main, replicate, show

from kdrstat import kdr, sdr, select_dimension, subspace_distance

SAMPLES, RESAMPLES = 200, 39
MODELS = (
    STANDARD
    | FURTHER
    | {
        "A tau=0.4, n = 200": partial(STANDARD["A tau=0.4"], n=200),
        "product, n = 500": partial(STANDARD["product"], n=500),
        "mean and spread, n = 500": partial(STANDARD["mean and spread"], n=500),
        "linear, n = 30": partial(FURTHER["linear"], n=30, p=4),
        "A tau=0.4, n = 40": partial(STANDARD["A tau=0.4"], n=40),
        "weak line": WEAK_LINE,
        "pure noise": pure_noise,
    }
)
A = "A tau=0.4, n = 200"


def tabulate(work, names, count=SAMPLES):
    show(
        {name: replicate(partial(work, MODELS[name]), count).mean().to_dict() for name in names},
        "Model",
    )


def _fitted(model, seed, method="kdr"):
    sample = model(seed)
    return sample, sdr(sample.formula, sample.data, sample.basis.shape[1], method=method, rng=seed)


def true_loadings(fit, sample):
    """Of the true subspace's basis whose scores are nearest the fit's, at the same variances."""
    x = sample.data[fit.directions.index]
    scores = (x - x.mean()).to_numpy() @ sample.basis
    mixing = np.linalg.lstsq(scores, fit.scores)[0]
    mixing *= fit.scores.to_numpy().std(axis=0) / (scores @ mixing).std(axis=0)
    return (sample.basis @ mixing).T.ravel()


def _coverage(intervals, fit, sample):
    truth = true_loadings(fit, sample)
    return np.mean((intervals["lower"] <= truth) & (truth <= intervals["upper"]))


def _radius(model, seed):
    sample, fit = _fitted(model, seed)
    stability = fit.bootstrap(RESAMPLES)
    return {
        "95% radius covers": subspace_distance(fit, sample.basis) <= stability.radius(),
        "95% bootstrap intervals cover": _coverage(stability.conf_int(), fit, sample),
    }


def radius():
    tabulate(_radius, [A, "B a=0.5", "ring"], 70)


def _quick_radius(model, seed):
    sample, fit = _fitted(model, seed)
    radius = fit.summary(dimension=False, compare=False).stability["radius_95"].iloc[-1]
    return {"95% radius covers": subspace_distance(fit, sample.basis) <= radius}


def quick_radius():
    small = [A, "B a=0.5", "linear, n = 30", "weak line", "logistic"]
    tabulate(_quick_radius, [*small, "product, n = 500", "mean and spread, n = 500"], 100)


def _rejections(fit, sample):
    tests, active = fit.drop1(), sample.basis.any(axis=1)
    rejected = tests["pvalue"] <= 0.05
    if active.all():
        return {}
    return {"drop1, inactive": rejected[~active].mean(), "drop1, active": rejected[active].mean()}


def _intervals(model, seed):
    sample, fit = _fitted(model, seed)
    row = {
        "95% intervals cover": _coverage(fit.conf_int(), fit, sample),
        **_rejections(fit, sample),
    }
    row["sufficiency at d"] = fit.sufficiency_test().pvalue <= 0.05
    if fit.d > 1:
        smaller = kdr(sample.formula, sample.data, fit.d - 1)
        row["sufficiency at d - 1"] = smaller.sufficiency_test().pvalue <= 0.05
    return row


def intervals():
    hard = [
        "A correlated",
        "mean and spread",
        "log-normal, heavy x",
        "logistic",
        "weak square, skewed x",
        "weak line",
        "linear, n = 30",
        "A tau=0.4, n = 40",
    ]
    tabulate(_intervals, [A, "B a=0.5", "product, n = 500", "ring", *hard])


def _choices(options, model, seed):
    sample = model(seed)
    return {
        name: select_dimension(sample.formula, sample.data, rng=seed, **each).d
        == sample.basis.shape[1]
        for name, each in options.items()
    }


def dimension():
    names = [A, "B a=0.5", "notched cube", "ring", "pure noise", "product", "mean and spread"]
    tabulate(partial(_choices, {"d is right": {}}), names, 100)


def criteria():
    options = {
        "permutation": {"criterion": "permutation", "n_resamples": 99},
        "bootstrap (directional)": {
            "criterion": "bootstrap",
            "method": "directional",
            "n_resamples": 50,
        },
        "ladle (directional)": {"criterion": "ladle", "method": "directional", "n_resamples": 50},
    }
    tabulate(partial(_choices, options), [A, "ring", "pure noise"], 100)


def _classical(method, model, seed):
    sample, fit = _fitted(model, seed, method)
    row = {
        "95% intervals cover": _coverage(fit.conf_int(), fit, sample),
        **_rejections(fit, sample),
    }
    return row | {"sufficiency at d": fit.sufficiency_test().pvalue <= 0.05}


def _partial_sir(seed):
    sample, rng = MODELS["linear"](seed, n=300), np.random.default_rng([seed, 1])
    group = rng.integers(3, size=300)
    table = sample.data.assign(y=sample.data["y"] * (1 + group), x1=sample.data["x1"] + group)
    tests = select_dimension(
        "y ~ .", table, method="sir", group=group, n_slices=4, criterion="test"
    )
    return {"rejects the true d": tests.table.loc[1, "pvalue"] <= 0.05}


def classical():
    cases = {"sir": "notched cube", "ire": "A tau=0.4, n = 200", "save": "B a=0.0", "phd": "ring"}
    rows = {
        f"{method}, {name}": replicate(partial(_classical, method, MODELS[name]), 100)
        .mean()
        .to_dict()
        for method, name in cases.items()
    }
    show(
        rows | {"partial sir, linear": replicate(_partial_sir, 2000).mean().to_dict()},
        "Method, model",
    )


if __name__ == "__main__":
    main(radius, quick_radius, intervals, dimension, criteria, classical)
