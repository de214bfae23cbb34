"""Names, lists and numbers as they stand in a sentence."""

from collections.abc import Sequence
from typing import Any

_MOST_LISTED = 8

UNSEEN_LEVELS = (
    "The folds cannot learn the levels of a factor that the fit conditions on. So the held-out "
    "figures are without it, and have the predictors centred within its levels."
)


def listed(items: Sequence[Any]) -> str:
    """The first few items, quoted and separated by commas, for a message."""
    shown = ", ".join(map(repr, items[:_MOST_LISTED]))
    return f"{shown}, ..." if len(items) > _MOST_LISTED else shown


def equals(pvalue: float) -> str:
    """The text that follows "p" in a sentence, such as "= 0.03" or "< 0.0001"."""
    return "< 0.0001" if pvalue < 1e-4 else f"= {pvalue:.2g}"


def in_words(names: list[str], last: str = "and") -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {last} {names[-1]}"


def abridged(names: list[str], separator: str = ", ") -> str:
    if len(names) <= 8:
        return separator.join(names)
    return f"{separator.join(names[:6])}, and {len(names) - 6:,} more"


def level_name(level: Any) -> str:
    return str(level).upper() if isinstance(level, bool) else str(level)


def counted(count: int, noun: str = "direction") -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def trailing_directions(first: int, d: int) -> str:
    return f"Dir{d}" if first == d else f"Dir{first} {'and' if first == d - 1 else 'to'} Dir{d}"


def direction_names(d: int) -> list[str]:
    return [f"Dir{j + 1}" for j in range(d)]
