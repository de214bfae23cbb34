"""One progress bar at a time, for the outermost piece of work, once that proves long."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_DELAY, _REDRAW = 1.0, 0.1  # seconds
# A bar for each piece of work under way, outermost first; None for those that show none.
_bars: ContextVar[tuple[Any, ...]] = ContextVar("bars", default=())


def _is_watched() -> bool:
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
    """The bar appears and its clock runs, though a single step takes long."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_DELAY + _REDRAW):
            bar.update(0)

    clock = threading.Thread(target=tick, daemon=True)
    clock.start()
    try:
        yield
    finally:
        done.set()
        clock.join()


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[None]:
    """Work within which `advance` counts the steps."""
    if _bars.get() or not _is_watched():
        with reporting_to(None):
            yield
        return
    from tqdm import tqdm

    bar = tqdm(desc=description, total=total, leave=False, delay=_DELAY, miniters=0)
    with bar, _ticking(bar), reporting_to(bar):
        yield


def advance(of: int | None = None) -> None:
    """One more step is done. `of` is the most that there can be, if that is known only now."""
    if (bars := _bars.get()) and (bar := bars[-1]) is not None:
        bar.total = of or bar.total
        bar.update()
