"""What each heuristic of the default fit buys: the error without it, over the error with it.

python benchmarks/ablation.py [dense] [sparse]
"""

from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np
from models import FURTHER, SPARSE, STANDARD, WEAK_LINE
from public_tables import DEVELOPMENT
from running import main, replicate, show
from tables import N_FOLDS, NEGLIGIBLE, by_kdr, fold_sums

from kdrstat import kdr, subspace_distance

SAMPLES, SPARSE_SAMPLES = 10, 5
TABLES = ["baseball salaries", "meat spectra", "process yield", "Alzheimer markers", "glass"]

TUNING, STARTS = "_smoothing.tuning.", "_methods.kdr.starts."
RANKS, SPARSE_SEARCH = "_sample.rank_features.", "_methods.kdr.sparse."
# For each heuristic, a name inside kdrstat and a value of it that switches the heuristic off.
DENSE_HEURISTICS = {
    "tuned shrinkage": ("_smoothing.shrinkage._tuned_precision", lambda *_: 0.0),
    "leave-one-out scores": ("_smoothing.linearization._LARGEST_SHIFT", 1e-12),
    "a second start": (STARTS + "N_POLISHED", 1),
    "the narrow start": (STARTS + "Search.narrow_start", lambda *_: None),
    "evened features in the starts": (STARTS + "_EVENING", 1e6),
    "damped components in the starts": (STARTS + "_ROWS_PER_COMPONENT", 0),
    "kernels on the ranks": (RANKS + "_RANK_WEIGHT", 0.0),
    "logarithmic tails of y": (RANKS + "TAIL_START", 1e6),
    "the learned response kernel": (TUNING + "predictable_mixing", lambda _, f: np.eye(f.shape[1])),
    "the linear response kernel": (TUNING + "LINEAR_ALLOWANCE", 0.0),
    "widened axes": (TUNING + "LEAST_GAIN", -np.inf),
    "the noise floor of classes": ("_sample.responses.Classes.noise_floor", 0.0),
    "the prior on the widths": ("_smoothing.objectives.WIDTH_LOG_SD", 100.0),
    "the prior on eps": ("_smoothing.objectives.PENALTY_LOG_SD", 100.0),
    "bounds on new scores": ("_smoothing.predictor.SCORE_MARGIN", np.inf),
}
SPARSE_HEURISTICS = {
    "several proposals": (SPARSE_SEARCH + "PROPOSALS", 1),
    "a second try": (SPARSE_SEARCH + "PATIENCE", 1),
    "the elastic net": (SPARSE_SEARCH + "_beats", lambda *_: False),
    "the net's ridge part": (SPARSE_SEARCH + "RIDGE_SHARE", 0.0),
}


def _without(switch, work, task):
    # The patch is made inside the task, since that may run in another process.
    with patch("kdrstat." + switch[0], switch[1]) if switch else nullcontext():
        return work(task)


def _model_errors(models, is_sparse, seed):
    errors = {}
    for name, model in models.items():
        sample = model(seed)
        fit = kdr(sample.formula, sample.data, sample.basis.shape[1], sparse=is_sparse)
        errors[name] = subspace_distance(fit.directions.to_numpy(), sample.basis) if fit.d else 1
    return errors


def _table_losses(tables, fold):
    forecast = partial(by_kdr, d=2, sparse=False)
    return {name: fold_sums(table, forecast, fold)["loss"] for name, table in tables.items()}


def _compare(heuristics, **measures):
    """Each measure is a function of a task's number, and the number of tasks."""

    def errors(switch, work, count):
        return replicate(partial(_without, switch, work), count).mean() + NEGLIGIBLE / count

    full, rows = {kind: errors(None, *each) for kind, each in measures.items()}, {}
    for name, switch in heuristics.items():
        rows[name] = {}
        for kind, each in measures.items():
            ratios = errors(switch, *each) / full[kind]
            rows[name] |= {
                kind: np.exp(np.log(ratios).mean()),
                f"worst of the {kind}": f"{ratios.max():.2f} ({ratios.idxmax()})",
            }
    show(rows, "Without", 2)


def dense():
    models = STANDARD | FURTHER | {"weak line": WEAK_LINE}
    tables = {name: DEVELOPMENT[name].load() for name in TABLES}
    _compare(
        DENSE_HEURISTICS,
        models=(partial(_model_errors, models, False), SAMPLES),
        tables=(partial(_table_losses, tables), N_FOLDS),
    )


def sparse():
    _compare(SPARSE_HEURISTICS, models=(partial(_model_errors, SPARSE, True), SPARSE_SAMPLES))


if __name__ == "__main__":
    main(dense, sparse)
