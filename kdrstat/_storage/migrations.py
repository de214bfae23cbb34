"""The chain of migrations from each older stored format to the current one."""

from collections.abc import Callable

from kdrstat._storage import format_1, format_2, format_3
from kdrstat._storage.stored_fit import FORMAT, State
from kdrstat.exceptions import KdrstatError

_MIGRATIONS: dict[int, Callable[[State], State]] = {
    1: format_1.to_format_2,
    2: format_2.to_format_3,
    3: format_3.to_format_4,
}


def migrated(state: State) -> State:
    while (version := state.get("format")) != FORMAT:
        if version not in _MIGRATIONS:
            raise KdrstatError(
                f"This result was stored in format {version!r} by a newer kdrstat, and this one "
                f"reads up to format {FORMAT}. Upgrade kdrstat."
            )
        state = _MIGRATIONS[version](state)
    return state
