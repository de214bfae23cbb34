"""Repeated work through joblib, with the same results for any number of workers."""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from numbers import Integral
from typing import Any, Generic, TypeVar

from kdrstat._numerics.threads import one_blas_thread
from kdrstat.exceptions import KdrstatError

Task = TypeVar("Task")
Result = TypeVar("Result")
_nested = ContextVar("nested", default=False)


class _Shared(Generic[Task, Result]):
    """The work with its data, of which each worker needs one copy."""

    def __init__(self, work: Callable[[Task], Result]) -> None:
        self.work = work

    def __sizeof__(self) -> int:
        # joblib's Dask backend scatters an argument, once, only if it looks large.
        return 2**20


def _run(shared: _Shared[Task, Result], task: Task) -> Result:
    token = _nested.set(True)
    try:
        with one_blas_thread():
            return shared.work(task)
    finally:
        _nested.reset(token)


def _is_watched() -> bool:
    return not _nested.get() and ("ipykernel" in sys.modules or sys.stderr.isatty())


def checked_jobs(n_jobs: Any) -> Any:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise KdrstatError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")
    return n_jobs


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: Any, description: str
) -> list[Result]:
    """Each task carries its own seed. A progress bar appears once the work proves long."""
    from joblib import Parallel, delayed

    checked_jobs(n_jobs)
    shared = _Shared(work)
    with one_blas_thread():
        pool = Parallel(1 if _nested.get() else n_jobs, return_as="generator")
        results = pool(delayed(_run)(shared, task) for task in tasks)
        if not _is_watched():
            return list(results)
        from tqdm import tqdm

        return list(tqdm(results, description, len(tasks), leave=False, delay=1))
