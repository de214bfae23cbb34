"""Mean distance to the true projector.

python benchmarks/accuracy.py [peers] [further] [rate] [mave]
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from models import FURTHER, STANDARD
from running import main, replicate, show

from kdrstat import sdr, subspace_distance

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
    main(peers, further, rate, mave)
