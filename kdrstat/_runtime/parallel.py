"""Repeated work through joblib, with the same results for any number of workers."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial, wraps
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

from kdrstat._runtime.progress import advance, call_bar, progress, reporting_to
from kdrstat._runtime.threads import block_threads, in_threads, one_thread
from kdrstat.exceptions import KdrstatError

Arguments = ParamSpec("Arguments")
Task = TypeVar("Task")
Result = TypeVar("Result")
_nested = ContextVar("nested", default=False)

_LONG_TASK = 0.08  # seconds


def long_work(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function so that it runs with threads for blocks of rows, and a progress bar.

    contextlib's own decorator would put its frame where a formula looks for the caller's.
    """

    @wraps(function)
    def held(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with block_threads(), call_bar():
            return function(*args, **kwargs)

    return held


def _run(task: Task, work: Callable[[Task], Result], threads: Any = one_thread) -> Result:
    token = _nested.set(True)
    try:
        with threads(), reporting_to(None):
            return work(task)
    finally:
        _nested.reset(token)


def _on_cluster(client: Any, work: Callable[[Task], Result]) -> Any:
    """The work with its data as a Dask task, which each worker fetches once.

    joblib would scatter it, and scattered data die with their worker. A task is run again.
    """
    import cloudpickle
    import dask

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        return client.submit(cloudpickle.loads, cloudpickle.dumps(work), pure=False)


def _from_workers(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: Any
) -> Iterable[Result]:
    """The tasks' results from joblib's workers; empty if they should run in this thread."""
    from joblib.parallel import Parallel, delayed, get_active_backend

    backend, configured_jobs = get_active_backend()
    asked = n_jobs or configured_jobs
    # The Dask backend takes no notice of n_jobs, and joblib does not use a cluster of one thread.
    if _nested.get() or asked == 1 or backend.effective_n_jobs(asked) == 1:
        return ()
    shared = _on_cluster(backend.client, work) if hasattr(backend, "client") else work
    # Dask drops a worker's copy of the data unless it sees tasks that still need it.
    # And joblib waits for ever on a task that it hands out after the main thread has ended.
    is_main = threading.current_thread() is threading.main_thread()
    ahead = "2 * n_jobs" if shared is work and is_main else "all"
    return_as = "generator" if backend.supports_return_generator else "list"
    pool = Parallel(n_jobs, return_as=return_as, pre_dispatch=ahead)
    # Wrapping the task in a partial keeps joblib from scattering a large one.
    return pool(delayed(partial(_run, task))(shared) for task in tasks)


def _here(works: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """The first work is timed. If it was long, it was mostly matrix products, which can run side
    by side in threads. Shorter ones would only queue for the interpreter."""
    for work in works[:1]:
        start = time.perf_counter()
        yield work()
        is_long = time.perf_counter() - start > _LONG_TASK
        yield from in_threads(works[1:]) if is_long else (each() for each in works[1:])


def _results(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: Any
) -> Iterator[Result]:
    """The results in order. If the workers shut down with the main thread, the rest run here."""
    n_done = 0
    try:
        for result in (
            _from_workers(work, tasks, n_jobs) if threading.main_thread().is_alive() else ()
        ):
            n_done += 1
            yield result
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    yield from _here([partial(_run, task, work, block_threads) for task in tasks[n_done:]])


def checked_jobs(n_jobs: Any) -> Any:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise KdrstatError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")
    return n_jobs


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: Any, description: str
) -> list[Result]:
    """[work(task) for task in tasks], in parallel if n_jobs allows.

    Each task carries its own seed. Tasks that a task starts stay in its worker.
    """
    results = []
    with block_threads(), progress(description, len(tasks)):
        for result in _results(work, tasks, checked_jobs(n_jobs)):
            results.append(result)
            advance()
    return results
