"""Checks of the arguments that users pass, and warnings that point at their line."""

import inspect
import sys
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from numbers import Integral, Real
from types import FrameType
from typing import Any, TypeVar, cast

import numpy as np

from kdrstat.exceptions import KdrstatError, KdrstatWarning

MEMORY_LIMIT = 4 * 2**30
OPERATION_LIMIT = 1e14  # about an hour of matrix products on one core
# The table libraries are listed because their `pipe` puts frames between the caller and kdrstat.
_NOT_THE_CALLER = ("kdrstat", "pandas", "polars", "narwhals", "contextlib")

Function = TypeVar("Function", bound=Callable[..., Any])
_is_quiet = ContextVar("is_quiet", default=False)


class CallError(KdrstatError, TypeError):
    """Arguments that do not fit the function's signature."""


def usage(advice: str) -> Callable[[Function], Function]:
    """Answer a call that does not fit the signature with what to write."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            try:
                # A wrong name is the likelier cause of a missing argument, so it is told first.
                signature.bind_partial(*args, **kwargs)
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise CallError(f"{function.__name__}(): {error}. {advice}") from None
            return function(*args, **kwargs)

        return cast(Function, checked)

    return decorate


def one_of(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        choices = ", ".join(map(repr, allowed))
        raise KdrstatError(f"{name} must be one of {choices}, not {value!r}.")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise KdrstatError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def whole_number(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise KdrstatError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise KdrstatError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def positive_or_auto(name: str, value: Any) -> float | None:
    """The number that the user fixed, or None when it is left to the data."""
    if isinstance(value, str):
        if value != "auto":
            raise KdrstatError(f"{name} must be 'auto' or a positive number, not {value!r}.")
        return None
    return positive_number(name, value)


def proportion(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise KdrstatError(f"{name} must be a number between 0 and 1, not {value!r}.")
    return float(value)


def seed_from(rng: Any) -> int:
    """A plain seed, which can be stored and sent to workers, from a seed or a Generator."""
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except (TypeError, ValueError):
        raise KdrstatError(
            f"rng must be a non-negative whole number or a numpy Generator, not {rng!r}."
        ) from None


def refuse_beyond_memory(work: str, n_floats: float, remedy: str) -> None:
    needed = 8 * n_floats
    if needed > MEMORY_LIMIT:
        raise KdrstatError(
            f"{work} would need about {needed / 2**30:,.1f} GB of memory, and the limit is "
            f"{MEMORY_LIMIT // 2**30} GB. {remedy}"
        )


def refuse_beyond_limits(work: str, n_floats: float, n_operations: float, remedy: str) -> None:
    refuse_beyond_memory(work, n_floats, remedy)
    if n_operations > OPERATION_LIMIT:
        raise KdrstatError(
            f"{work} would take about {n_operations:.1e} arithmetic operations, and the limit is "
            f"{OPERATION_LIMIT:.0e}, which is about an hour. {remedy}"
        )


def calling_frame() -> tuple[FrameType, int]:
    """The nearest frame of the user's own code, and how many calls up it is."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _NOT_THE_CALLER:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


@contextmanager
def without_warnings() -> Iterator[None]:
    """Silence kdrstat's warnings in this thread only. Python's filters are process-wide."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warn(message: str) -> None:
    if not _is_quiet.get():
        warnings.warn(message, KdrstatWarning, stacklevel=calling_frame()[1])
