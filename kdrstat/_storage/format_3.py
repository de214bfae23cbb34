"""Format 3 in terms of format 4."""

from typing import Any

State = dict[str, Any]


def to_format_4(old: State) -> State:
    return old | {"format": 4}
