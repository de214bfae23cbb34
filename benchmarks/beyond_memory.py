"""A Dask table in parquet, on two workers of 1 GB each; and Dask's fits beside those in pandas.

python benchmarks/beyond_memory.py [large] [agreement]
"""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster
from models import STANDARD
from running import main, show
from speed import peak_megabytes

from kdrstat import kdr, subspace_distance

N_FILES, FILE_ROWS = 60, 500_000
PRODUCT = STANDARD["product"]


def _read(log, fatal, file):
    """The worker that makes the `fatal` read dies."""
    with log.open("a") as lines:
        print(file.name, file=lines)
    if len(log.read_text().split()) == fatal:
        os._exit(1)
    return pd.read_parquet(file)


def _timed(files, log, fatal):
    start, truth = time.perf_counter(), PRODUCT(0)
    fit = kdr("y ~ .", dd.from_map(partial(_read, log, fatal), files, meta=truth.data[:0]), 2)
    return {
        "seconds": f"{time.perf_counter() - start:.0f}",
        "reads": f"{len(log.read_text().split()) / N_FILES:.1f}",
        "error": f"{subspace_distance(fit, truth.basis):.4f}",
        "client, peak MB": peak_megabytes(),
    }


def large():
    options = {"threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{seed}.parquet") for seed in range(N_FILES)]
        for seed, file in enumerate(files):
            PRODUCT(seed, n=FILE_ROWS).data.to_parquet(file, use_dictionary=False)
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
            cases = {"two workers": 0, "one is lost": int(3.5 * N_FILES)}
            rows = {k: _timed(files, Path(folder, k), fatal) for k, fatal in cases.items()}
    show(rows, f"{N_FILES * FILE_ROWS:,} rows")


def _gap(name, n, seed):
    """The root mean square difference of the loadings, in standard errors."""
    sample = STANDARD[name](seed, n=n)
    d, table = sample.basis.shape[1], dd.from_pandas(sample.data, npartitions=8)
    ours, theirs = kdr("y ~ .", table, d), kdr("y ~ .", sample.data, d)
    noise = np.sqrt(2) * np.linalg.norm(theirs.tidy()["std_error"])
    return subspace_distance(ours, theirs) / noise


def agreement():
    with dask.config.set(scheduler="threads"):
        rows = {
            name: {f"n = {n:,}": _gap(name, n, 0) for n in (200_000, 1_000_000, 2_000_000)}
            for name in ("product", "B a=0.5")
        }
    show(rows, "Model", 2)


if __name__ == "__main__":
    main(large, agreement)
