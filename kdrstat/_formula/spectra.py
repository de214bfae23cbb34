"""The term spectrum(...), which stands for many ordered columns."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from kdrstat._data.spectral_basis import LEAST_CHANNELS
from kdrstat._formula.syntax import Node, deparse, names_in
from kdrstat._phrases import listed
from kdrstat.exceptions import KdrstatError

_FORMS = "Write spectrum(.), or spectrum(first:last) with two of the table's columns."
_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)?)(\D*)")
_NUMBERED_SHARE = 0.8
_CALL = "+", "call", "spectrum"


def wavelengths(channels: Sequence[str]) -> np.ndarray | None:
    """The numbers in names such as nm900, if the names differ in nothing else."""
    matches = [found for name in channels if (found := _NUMBERED.fullmatch(name))]
    if len(matches) < len(channels) or len({each.group(1, 3) for each in matches}) > 1:
        return None
    return np.array([float(each[2]) for each in matches])


def _end(node: Node, call: Node, columns: Sequence[str]) -> int:
    if node[0] not in ("name", "number"):
        raise KdrstatError(f"Cannot read {deparse(call)}. {_FORMS}")
    if node[1] not in columns:
        raise KdrstatError(f"The data has no column {node[1]!r}, for {deparse(call)}. {_FORMS}")
    return columns.index(node[1])


def _spanned(call: Node, columns: Sequence[str]) -> Sequence[str]:
    match call[2]:
        case [("", ("symbol", "."))]:
            return columns
        case [("", ("binary", ":", first, last))]:
            start, end = sorted(_end(each, call, columns) for each in (first, last))
            return columns[start : end + 1]
    raise KdrstatError(f"Cannot read {deparse(call)}. {_FORMS}")


def _checked(channels: list[str], written: str) -> list[str]:
    """The channels in order. Sorting names as text puts x10 before x2, which is undone."""
    if len(channels) < LEAST_CHANNELS:
        raise KdrstatError(
            f"{written} has {len(channels)} channels, and needs at least {LEAST_CHANNELS}. "
            "Write so few as ordinary terms."
        )
    others = [name for name in channels if not re.search(r"\d", name)]
    if 0 < len(others) <= (1 - _NUMBERED_SHARE) * len(channels):
        name = deparse(("name", others[0]))
        raise KdrstatError(
            f"{written} takes in {listed(others)}, though its other channels are numbered. Write "
            f"'+ {name}' for an ordinary term, or '- {name}' to leave a column out."
        )
    numbers = wavelengths(channels)
    if numbers is None or (np.diff(numbers) < 0).all():
        return channels
    return [channels[j] for j in np.argsort(numbers, kind="stable")]


def with_spectra(side: Node, columns: Sequence[str], unused: Collection[str]) -> Node:
    """The side with each call of spectrum as a node ("spectrum", label, channels).

    A column that the formula uses or subtracts elsewhere is no channel.
    """
    parts = list(side[1]) if side[0] == "sum" else [("+", side)]
    calls = [k for k, (sign, part) in enumerate(parts) if (sign, *part[:2]) == _CALL]
    if not calls:
        return side
    named = {name for k, (_, part) in enumerate(parts) if k not in calls for name in names_in(part)}
    free, spans = set(unused) - named, {k: _spanned(parts[k][1], columns) for k in calls}
    for k in sorted(calls, key=lambda k: len(spans[k])):
        written = deparse(parts[k][1])
        channels = _checked([name for name in spans[k] if name in free], written)
        parts[k], free = ("+", ("spectrum", written, tuple(channels))), free - set(channels)
    return "sum", tuple(parts)
