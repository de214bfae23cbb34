"""Threads over blocks of rows, with BLAS limited to one thread and sums in a fixed order."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial, reduce
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401 (its BLAS has to be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
Block = TypeVar("Block")
_MOST_SPANS = 32
_pool = ContextVar[ThreadPoolExecutor | None]("pool", default=None)
_is_held = ContextVar("is_held", default=False)  # whether BLAS is already limited in this call
_controller = cache(ThreadpoolController)


def _limit() -> Any:
    return _controller().limit(limits=1, user_api="blas")


def _submit(pool: ThreadPoolExecutor, work: Callable[[], Result]) -> Future[Result]:
    """Submit the work, or do it here if the pool refuses it because the main thread has ended."""
    with suppress(RuntimeError):
        return pool.submit(work)
    done: Future[Result] = Future()
    done.set_result(work())
    return done


def _in_a_temporary_thread(action: Callable[[], object]) -> None:
    # While the thread that set a process's limit lives, threadpoolctl lets no other change it.
    with ThreadPoolExecutor(1) as pool:
        _submit(pool, action).result()


class _SharedLimit:
    """A limit of one BLAS thread, which several threads may hold at once.

    Some BLAS have a limit for each thread, which each holder sets for itself. Others have one for
    the process, which the first holder sets and the last lifts.
    """

    def __init__(self) -> None:
        self.lock, self.holders, self.of_process = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                _in_a_temporary_thread(lambda: self.of_process.enter_context(_limit()))
            self.holders += 1
        try:
            with _limit():
                yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    _in_a_temporary_thread(self.of_process.close)


_blas = _SharedLimit()


@contextmanager
def _sharing(pool: ThreadPoolExecutor | None) -> Iterator[None]:
    token, held = _pool.set(pool), _is_held.set(True)
    try:
        with _blas.held():
            yield
    finally:
        _pool.reset(token)
        _is_held.reset(held)


def one_thread() -> AbstractContextManager[None]:
    """Use one BLAS thread and no pool, for a task that runs beside other workers."""
    return _sharing(None)


@contextmanager
def block_threads() -> Iterator[None]:
    """A pool of as many threads as BLAS would use, so that the usual limits on BLAS apply to it."""
    if _is_held.get():
        yield
        return
    blas = _controller().select(user_api="blas").lib_controllers
    count = min((each.num_threads or 1 for each in blas), default=1)
    if count == 1:
        with _sharing(None):
            yield
        return
    with ThreadPoolExecutor(count, initializer=_limit) as pool, _sharing(pool):
        yield


def in_threads(works: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """The results in order, from the pool if there is one. No work may use the pool itself."""
    if (pool := _pool.get()) is None:
        yield from (work() for work in works)
        return
    errors = np.geterr()

    def in_thread(work: Callable[[], Result]) -> Result:
        token = _pool.set(None)
        try:
            with np.errstate(**errors):
                return work()
        finally:
            _pool.reset(token)

    futures = [_submit(pool, partial(copy_context().run, in_thread, work)) for work in works]
    try:
        yield from (future.result() for future in futures)
    finally:
        for future in futures:  # so that an error or an interrupt need not wait for the rest
            future.cancel()


def _over_spans(work: Callable[[Sequence[Block]], Result], blocks: Sequence[Block]) -> list[Result]:
    """Apply `work` to runs of consecutive blocks. The runs do not depend on the thread count."""
    if len(blocks) < 2:
        return [work(blocks)]
    count = min(len(blocks), _MOST_SPANS)
    spans = [
        blocks[i * len(blocks) // count : (i + 1) * len(blocks) // count] for i in range(count)
    ]
    return list(in_threads([partial(work, span) for span in spans]))


def block_map(work: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    spans = _over_spans(lambda span: list(map(work, span)), list(blocks))
    return [result for span in spans for result in span]


def added(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [a + b for a, b in zip(first, second, strict=True)]


def block_sums(work: Callable[[Block], Sequence[Any]], blocks: Iterable[Block]) -> Sequence[Any]:
    """The sum over the blocks of each of the work's results."""
    return reduce(added, _over_spans(lambda span: reduce(added, map(work, span)), list(blocks)))
