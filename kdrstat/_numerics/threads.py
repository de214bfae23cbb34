"""BLAS held to one thread: our matrices are small, and sums must not depend on the workers."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import scipy.linalg  # noqa: F401 (its BLAS has to be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_controller = cache(ThreadpoolController)


def _limit() -> Any:
    return _controller().limit(limits=1, user_api="blas")


def _in_a_passing_thread(action: Callable[[], object]) -> None:
    # While the thread that set a process's limit lives, threadpoolctl lets no other change it.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(action).result()


class _SharedLimit:
    """Some BLAS have a limit for each thread, which each holder sets for itself.

    Others have one for the process, which the first holder sets and the last lifts.
    """

    def __init__(self) -> None:
        self.lock, self.holders, self.of_process = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                _in_a_passing_thread(lambda: self.of_process.enter_context(_limit()))
            self.holders += 1
        try:
            with _limit():
                yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    _in_a_passing_thread(self.of_process.close)


one_blas_thread = _SharedLimit().held


def single_threaded(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """contextlib's own decorator would put its frame where a formula looks for the caller's."""

    @wraps(function)
    def held(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with one_blas_thread():
            return function(*args, **kwargs)

    return held
