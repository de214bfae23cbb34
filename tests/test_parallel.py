import os
import sys
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
import tqdm
from distributed import Client, LocalCluster

from kdrstat import simulate
from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.registry import Estimator


def resampled_results(fit, n_jobs):
    return [
        fit.bootstrap(12, n_jobs=n_jobs).table,
        fit.select_dimension(n_jobs=n_jobs).table,
        fit.compare(methods=["sir"], n_resamples=4, n_jobs=n_jobs).table.drop(columns="seconds"),
        simulate.study("A", ["kdr", "sir"], 2, n_jobs=n_jobs).drop(columns="seconds"),
    ]


def assert_same_as_one_worker(results, fit):
    for found, expected in zip(results, resampled_results(fit, 1), strict=True):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_two_workers_give_what_one_does(fit):
    assert_same_as_one_worker(resampled_results(fit, 2), fit)


def test_another_seed_gives_other_resamples(fit):
    same, other = (
        fit.bootstrap(5, rng=0).distances,
        fit.bootstrap(5, rng=np.random.default_rng(1)).distances,
    )
    assert (fit.bootstrap(5).distances == same).all() and (same != other).all()


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as local, Client(local) as client:
        yield client


def test_a_dask_cluster_gives_what_one_worker_does(cluster, fit):
    with joblib.parallel_config(backend="dask"):
        results = resampled_results(fit, None)
    assert_same_as_one_worker(results, fit)


def test_dask_sends_the_data_once_to_each_worker(cluster, tmp_path):
    log = tmp_path / "arrivals"

    def arrive():
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return Data()

    class Data:
        def __reduce__(self):
            return arrive, ()

    with joblib.parallel_config(backend="dask"):
        workers = run_tasks(partial(lambda data, task: os.getpid(), Data()), range(200), None, "")
    arrivals = log.read_text().split()
    assert os.getpid() not in workers
    assert [arrivals.count(str(pid)) for pid in set(workers)] == [1] * len(set(workers))


def test_an_interrupt_stops_the_work_and_leaves_the_fit_usable(fit, monkeypatch):
    before, calls = fit.bootstrap(5).distances, []

    def interrupted(*arguments):
        calls.append(arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Estimator, "_refit", interrupted)
        fit.summary()
    assert len(calls) == 1
    assert (fit.bootstrap(5).distances == before).all()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_in_a_terminal(fit, monkeypatch, capsys, terminal):
    bar = tqdm.tqdm
    monkeypatch.setattr(tqdm, "tqdm", lambda *args, **options: bar(*args, **options | {"delay": 0}))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    fit.bootstrap(3)
    assert ("Bootstrap" in capsys.readouterr().err) == terminal
