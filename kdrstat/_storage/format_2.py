"""Format 2 in terms of format 3."""

from typing import Any

State = dict[str, Any]


def to_format_3(old: State) -> State:
    return old | {"format": 3}
