"""Mean distance to the true projector, and held-out prediction on real tables.

python benchmarks/accuracy.py [peers] [further] [rate] [real] [mave]
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from models import FURTHER, STANDARD
from running import main, replicate, show
from sklearn import datasets as public
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from kdrstat import datasets, sdr, subspace_distance
from kdrstat.estimators import SDR

PEERS = pd.read_csv(Path(__file__).with_name("peers.csv"), index_col="model")


def mean_errors(model, methods, count):
    def errors(seed):
        sample = model(seed)
        fits = {
            m: sdr(sample.formula, sample.data, sample.basis.shape[1], method=m) for m in methods
        }
        return {method: subspace_distance(fit, sample.basis) for method, fit in fits.items()}

    return replicate(errors, count).mean().to_dict()


def with_geometric_mean(rows, *columns):
    means = {c: np.exp(np.mean([np.log(row[c]) for row in rows.values()])) for c in columns}
    return rows | {"geometric mean": means}


def peers():
    rows = {}
    for name, model in STANDARD.items():
        others = PEERS.loc[name].drop("samples")
        own = mean_errors(model, ["kdr"], PEERS.at[name, "samples"])["kdr"]
        rows[name] = {**others, "kdrstat": own, "to best peer": own / others.min()}
    show(with_geometric_mean(rows, "to best peer"), "Model")


def further():
    rows = {}
    for name, model in FURTHER.items():
        errors = mean_errors(model, ["mave", "csmave", "gkdr", "directional", "kdr"], 30)
        best = min(error for method, error in errors.items() if method != "kdr")
        rows[name] = errors | {"to best other": errors["kdr"] / best}
    show(with_geometric_mean(rows, "to best other"), "Model")


def rate():
    rows = {}
    for n, count in [(100, 100), (1000, 40), (10_000, 20), (100_000, 20)]:
        error = mean_errors(partial(STANDARD["A tau=0.4"], n=n), ["kdr"], count)["kdr"]
        rows[f"{n:,}"] = {"error": error, "times sqrt(n)": error * n**0.5}
    show(rows, "n", 4)


def real():
    notes = datasets.load("banknote")
    tables = {
        "wine": public.load_wine(return_X_y=True),
        "bank notes": (notes.drop(columns="Status"), notes["Status"].to_numpy(str)),
        "breast cancer": public.load_breast_cancer(return_X_y=True),
        "diabetes (R^2)": public.load_diabetes(return_X_y=True),
    }
    folds, rows = RepeatedKFold(n_splits=5, n_repeats=4, random_state=0), {}
    for name, (x, y) in tables.items():
        judge = KNeighborsRegressor(10) if y.dtype == float else KNeighborsClassifier(5)
        rows[name] = {}
        for method in ("sir", "save", "phd", "kdr"):
            d = min(2, len(set(y)) - 1) if method == "sir" else 2
            pipeline = make_pipeline(SDR(d, method=method), judge)
            rows[name][method] = cross_val_score(pipeline, x, y, cv=folds).mean()
    show(rows, "Table")


def mave():
    rows = {}
    for name, model in STANDARD.items():
        errors = mean_errors(model, ["mave", "csmave"], PEERS.at[name, "samples"])
        rows[name] = {
            "mave / R": errors["mave"] / PEERS.at[name, "meanMAVE"],
            "csmave / R": errors["csmave"] / PEERS.at[name, "csMAVE"],
        }
    show(with_geometric_mean(rows, "mave / R", "csmave / R"), "Model", 2)


if __name__ == "__main__":
    main(peers, further, rate, real, mave)
