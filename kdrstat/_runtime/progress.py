"""One progress bar for a call that proves long. It shows the outermost piece of work under way."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_DELAY, _REDRAW = 1.0, 0.1  # seconds
# A bar for each piece of work under way, outermost first; None for those that show none.
_bars: ContextVar[tuple[Any, ...]] = ContextVar("bars", default=())
_current_call_bar: ContextVar[Any] = ContextVar("of_call", default=None)


def _is_interactive() -> bool:
    # A program without a console has no stderr.
    return sys.stderr is not None and ("ipykernel" in sys.modules or sys.stderr.isatty())


@contextmanager
def reporting_to(bar: Any) -> Iterator[None]:
    token = _bars.set((*_bars.get(), bar))
    try:
        yield
    finally:
        _bars.reset(token)


@contextmanager
def _ticking(bar: Any) -> Iterator[None]:
    """Redraw the bar from a thread, so that it appears and its clock runs during a long step."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_DELAY + _REDRAW):
            bar.update(0)

    clock = threading.Thread(target=tick, daemon=True)
    with suppress(RuntimeError):  # Python 3.12 may start no thread after the main one has ended
        clock.start()
    try:
        yield
    finally:
        done.set()
        if clock.is_alive():
            clock.join()


@contextmanager
def call_bar() -> Iterator[Any]:
    """One bar for a whole call, so that many short pieces of work together still bring it up."""
    if _current_call_bar.get() is not None or _bars.get() or not _is_interactive():
        yield _current_call_bar.get()
        return
    from tqdm import tqdm

    bar = tqdm(desc="Working", leave=False, delay=_DELAY, miniters=0)
    token = _current_call_bar.set(bar)
    try:
        with bar, _ticking(bar):
            yield bar
    finally:
        _current_call_bar.reset(token)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[None]:
    """Work within which `advance` counts the steps."""
    with call_bar() as shared, reporting_to(bar := None if _bars.get() else shared):
        if bar is not None:
            bar.desc, bar.total, bar.n, bar.last_print_n = description, total, 0, 0
        yield


def advance(of: int | None = None) -> None:
    """One more step is done. `of` is the most that there can be, if that is known only now."""
    if (bars := _bars.get()) and (bar := bars[-1]) is not None:
        bar.total = of or bar.total
        bar.update()
