import os
import re
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import tqdm
from dask.distributed import Client
from threadpoolctl import threadpool_info, threadpool_limits

import kdrstat
from kdrstat import KdrstatWarning, kdr, sdr, simulate
from kdrstat._methods.kdr.estimator import KdrModel
from kdrstat._numerics import ridge
from kdrstat._runtime.parallel import run_tasks


@pytest.fixture(scope="module")
def fit():
    return kdr("y ~ x1 + x2", simulate.model_a(50).data, 1)


def resampled_results(fit, n_jobs):
    return [
        fit.bootstrap(12, n_jobs=n_jobs).table,
        fit.select_dimension(max_d=1, n_jobs=n_jobs).table,
        fit.compare(methods=["sir"], n_resamples=4, n_jobs=n_jobs).table.drop(columns="seconds"),
        simulate.study({"A": partial(simulate.model_a, 30)}, ["kdr", "sir"], 2, n_jobs=n_jobs).drop(
            columns="seconds"
        ),
    ]


@pytest.fixture(scope="module")
def from_one_worker(fit):
    return resampled_results(fit, 1)


def assert_same(results, expected):
    for pair in zip(results, expected, strict=True):
        pd.testing.assert_frame_equal(*pair, check_exact=True)


@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading"])
def test_two_workers_give_what_one_does(fit, from_one_worker, backend):
    with joblib.parallel_config(backend=backend):
        assert_same(resampled_results(fit, 2), from_one_worker)


def test_another_seed_gives_other_resamples(fit):
    same, other = (
        fit.bootstrap(5, rng=0).distances,
        fit.bootstrap(5, rng=np.random.default_rng(1)).distances,
    )
    assert (fit.bootstrap(5).distances == same).all() and (same != other).all()


def test_a_dask_cluster_gives_what_one_worker_does(cluster, fit, from_one_worker):
    with joblib.parallel_config(backend="dask"):
        assert_same(resampled_results(fit, None), from_one_worker)


def test_a_cluster_of_one_thread_gives_the_same(fit, from_one_worker):
    options = {"processes": False, "host": "127.0.0.1", "dashboard_address": None}
    with (
        Client(n_workers=1, threads_per_worker=1, protocol="tcp://", **options),
        joblib.parallel_config(backend="dask"),
    ):
        assert_same([fit.bootstrap(12).table], from_one_worker[:1])


def test_one_job_and_nested_tasks_stay_where_they_are(cluster):
    def place(task=None):
        return os.getpid(), threading.get_ident()

    def stays(task):
        return set(run_tasks(place, range(4), None, "")) == {place()}

    with joblib.parallel_config(backend="dask"):
        assert set(run_tasks(place, range(4), 1, "")) == {place()}
        assert run_tasks(stays, range(2), None, "") == [True, True]
    with joblib.parallel_config(backend="dask", n_jobs=1):
        assert stays(0)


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


def test_the_job_outlives_the_worker_that_held_its_data(cluster, tmp_path):
    death = tmp_path / "death"

    def work(task):
        if not death.exists():
            death.touch()
            os._exit(1)
        return task.sum()

    with joblib.parallel_config(backend="dask"):
        assert run_tasks(work, [np.ones(1000)], None, "") == [1000]
    assert death.exists()


def overlapping(call, then):
    """Two threads each make `call(pause)`, and the first to begin is the first to end.

    `then` is called while both still live.
    """
    begun, ended = [threading.Event(), threading.Event()], threading.Event()

    def pause(thread):
        begun[thread].set()
        assert (ended if thread else begun[1]).wait(20)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(call, partial(pause, 0))
        assert begun[0].wait(20)
        second = pool.submit(call, partial(pause, 1))
        first.add_done_callback(lambda _: ended.set())
        return first.result(), second.result(), then()


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set from a thread that ends, so that no living thread owns the limit."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit.restore_original_limits).result()


def test_fits_in_threads_hold_blas_to_one_thread_and_restore_it(table, two_blas_threads):
    def call(pause):
        seen = set()

        def wait(column):
            pause()
            seen.update(blas_threads())
            return column

        sdr("y ~ wait(x1) + x2", table, 1, method="sir")
        return seen

    assert overlapping(call, blas_threads) == ({1}, {1}, {2})
    with threadpool_limits(2, "blas"):
        assert (call(lambda: None), blas_threads()) == ({1}, {2})


def test_one_large_fit_uses_the_threads_and_does_not_depend_on_their_number(monkeypatch):
    table, threads, gram = simulate.model_a(40_000).data, set(), ridge.gaussian_gram

    def watched(*points):
        threads.add(threading.get_ident())
        return gram(*points)

    def fitted(count):
        threads.clear()
        with threadpool_limits(count, "blas"):
            return kdr("y ~ .", table, 2).directions, len(threads - {threading.get_ident()})

    monkeypatch.setattr(ridge, "gaussian_gram", watched)
    (alone, none), (shared, helpers) = fitted(1), fitted(3)
    assert (none, helpers) == (0, 3)
    pd.testing.assert_frame_equal(alone, shared, check_exact=True)


OUTLIVING = """
import threading, time
from threadpoolctl import threadpool_limits
from kdrstat import kdr, simulate
from kdrstat._runtime.parallel import run_tasks
from kdrstat._runtime.threads import block_map, block_threads

def slowly(task):
    time.sleep(0.1)
    return task

def work():
    with block_threads():
        threading.Timer(0.5, may_end.set).start()
        print(run_tasks(slowly, range(20), 2, "") == list(range(20)))
        threading.main_thread().join()
        print(block_map(abs, range(-3, 0)))
    fit = kdr("y ~ x1 + x2", simulate.model_a(50).data, 1)
    print(fit.bootstrap(3, n_jobs=2).distances.sum())
    print(fit.summary())

threadpool_limits(2, "blas")
may_end = threading.Event()
threading.Thread(target=work).start()
may_end.wait()
"""


def test_a_thread_that_outlives_the_main_one_ends_its_work_and_can_fit(fit):
    command, root = [sys.executable, "-c", OUTLIVING], Path(kdrstat.__file__).parents[1]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120, check=True)
    assert "Traceback" not in run.stderr
    tasks, blocks, distances, summary = run.stdout.split("\n", 3)
    assert (tasks, blocks, summary.strip()) == ("True", "[3, 2, 1]", str(fit.summary()).strip())
    assert float(distances) == pytest.approx(fit.bootstrap(3).distances.sum())


def test_studies_in_threads_are_quiet_and_leave_the_filters_alone(table, monkeypatch):
    def paused_sdr(*arguments, pause, **options):
        pause()
        return sdr(*arguments, **options)

    def call(pause):
        models = {"own": lambda rng: simulate.Sample(table.assign(flat=1.0), np.eye(5, 1))}
        return simulate.study(models, {"SIR": {"method": "sir", "pause": pause}}, 1)["note"].item()

    monkeypatch.setattr(simulate, "sdr", paused_sdr)
    before = list(warnings.filters)
    assert overlapping(call, lambda: list(warnings.filters)) == ("", "", before)
    with pytest.warns(KdrstatWarning, match="Left out as constant"):
        sdr("y ~ .", table.assign(flat=1.0), 1, method="sir")


def test_an_interrupt_stops_the_work_and_leaves_the_fit_usable(fit, monkeypatch):
    before, calls = fit.bootstrap(5).distances, []

    def interrupted(*arguments):
        calls.append(arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(KdrModel, "_refit_nearby", interrupted)
        fit.summary()
    assert len(calls) == 1
    assert (fit.bootstrap(5).distances == before).all()


@pytest.fixture
def terminal(monkeypatch, capsys):
    """Makes stderr a terminal, or not, in which a bar shows every step."""
    bar, eager = tqdm.tqdm, {"delay": 0, "mininterval": 0, "miniters": 1}
    monkeypatch.setattr(tqdm, "tqdm", lambda **options: bar(**options | eager))
    return lambda answer: monkeypatch.setattr(sys.stderr, "isatty", lambda: answer)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_in_a_terminal_and_for_the_outermost_work(
    table, terminal, capsys, is_terminal
):
    fit = sdr("y ~ .", table, 1, method="mave")
    terminal(is_terminal)
    fit.bootstrap(3)
    shown = capsys.readouterr().err
    assert ("Bootstrap: 100%" in shown) == is_terminal and "MAVE" not in shown
    assert ("3/3" in shown) == is_terminal


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ({"method": "csmave"}, r"csMAVE: .* 9/33"),
        ({"method": "contour", "variant": "general"}, r"Contour: .* 59/59"),
        ({"method": "gkdr"}, r"gKDR: 9it"),
    ],
)
def test_a_single_fit_shows_its_progress(table, terminal, capsys, options, step):
    terminal(True)
    sdr("y ~ .", table, 1, **options)
    assert re.search(step, capsys.readouterr().err)


def test_the_pieces_of_a_call_share_one_bar(table, terminal, capsys):
    terminal(True)
    sdr("y ~ .", table, method="sir")
    shown = capsys.readouterr().err
    # A new bar would first be drawn at 0%.
    assert shown.count("Working") == 1 and "SIR, d = 2: 100%" in shown and " 0/5" not in shown


def test_a_program_without_a_console_can_fit(table, monkeypatch):
    expected = sdr("y ~ .", table, method="sir")
    monkeypatch.setattr(sys, "stderr", None)
    fit = sdr("y ~ .", table, method="sir")
    assert (fit.bootstrap(3).distances == expected.bootstrap(3).distances).all()
