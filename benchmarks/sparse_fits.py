"""Sparse KDR beside its peers, the levels that hold after selection, and its cost.

python benchmarks/sparse_fits.py [accuracy] [discoveries] [coverage] [speed]
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import with_geometric_mean
from calibration import true_loadings
from models import SPARSE, STANDARD, pure_noise
from running import main, replicate, show
from speed import in_new_process, peak_megabytes, seconds, textbook_time

from kdrstat import KdrstatError, kdr, sdr, select_terms, subspace_distance

PEERS = pd.read_csv(Path(__file__).with_name("sparse_peers.csv"), index_col="model")
# Keeps a ratio of two negligible errors from deciding a mean.
NEGLIGIBLE = 0.02
SAMPLES = 100


def _error(directions, basis):
    directions = np.asarray(directions)
    return subspace_distance(directions, basis) if directions.size else basis.shape[1] ** 0.5


def _lasso_sir(sample):
    """With fewer directions if the terms that it keeps span fewer."""
    for d in range(sample.basis.shape[1], 0, -1):
        try:
            return sdr("y ~ .", sample.data, d, method="lasso_sir").directions
        except KdrstatError:
            continue
    return sample.basis[:, :0]


def _errors(model, seed):
    sample = model(seed)
    d, active = sample.basis.shape[1], sample.basis.any(axis=1)
    found = kdr("y ~ .", sample.data, d, sparse=True).directions.to_numpy()
    oracle = kdr("y ~ .", sample.data.loc[:, np.append(active, True)], d, sparse=False)
    return {
        "lasso_sir": _error(_lasso_sir(sample), sample.basis),
        "oracle": _error(oracle.directions, sample.basis[active]),
        "kdrstat": _error(found, sample.basis),
        "found": found[active].any(axis=1).mean(),
        "false": found[~active].any(axis=1).sum(),
    }


def accuracy():
    rows = {}
    for name, model in SPARSE.items():
        others = PEERS.loc[name].drop("samples")
        own = replicate(partial(_errors, model), PEERS.at[name, "samples"]).mean()
        rows[name] = {
            **others,
            **own.drop("lasso_sir"),
            "to best peer": (own["kdrstat"] + NEGLIGIBLE) / (others.min() + NEGLIGIBLE),
            "to oracle": (own["kdrstat"] + NEGLIGIBLE) / (own["oracle"] + NEGLIGIBLE),
            "lasso_sir / R": own["lasso_sir"] / others["LassoSIR"],
        }
    show(with_geometric_mean(rows, "to best peer", "to oracle", "lasso_sir / R"), "Model", 2)


def _discoveries(model, seed):
    sample = model(seed)
    active = sample.basis.any(axis=1)
    chosen = sample.data.columns[:-1].isin(select_terms("y ~ .", sample.data).selected)
    share = {"false share": chosen[~active].sum() / max(chosen.sum(), 1)}
    return share | ({"found": chosen[active].mean()} if active.any() else {})


def discoveries():
    models = {name: SPARSE[name] for name in ("line", "curve", "product", "twenty active")}
    models["noise, p = 500"] = partial(pure_noise, p=500)
    rows = {k: replicate(partial(_discoveries, m), SAMPLES).mean() for k, m in models.items()}
    show({name: row.to_dict() for name, row in rows.items()}, "Model")


def _covered(model, seed):
    sample = model(seed)
    fit = kdr("y ~ .", sample.data, sample.basis.shape[1], sparse=True)
    intervals, truth = fit.conf_int(), true_loadings(fit, sample)
    kept = intervals["lower"].notna().to_numpy()
    hits = (intervals["lower"] <= truth) & (truth <= intervals["upper"])
    return {"95% intervals of the kept terms cover": hits[kept].mean()}


def coverage():
    names = "curve", "product", "ten faint"
    rows = {name: replicate(partial(_covered, SPARSE[name]), SAMPLES).mean() for name in names}
    show({name: row.to_dict() for name, row in rows.items()}, "Model")


def _wide_fit(p):
    table = SPARSE["line"](0, p=p).data
    took = seconds(partial(kdr, "y ~ .", table, 1, sparse=True), 3)
    return {"seconds": took, "peak MB": peak_megabytes()}


def speed():
    unit = textbook_time(STANDARD["B a=0.5"](0).data, "y", 1)
    rows = {f"{p:,}": in_new_process(_wide_fit, p) for p in (1000, 20_000)}
    show({p: row | {"textbook fits": row["seconds"] / unit} for p, row in rows.items()}, "p")


if __name__ == "__main__":
    main(accuracy, discoveries, coverage, speed)
