"""Pickles name the two functions here, so they must never move or be renamed."""

from typing import Any

from kdrstat._storage.migrations import migrated
from kdrstat._storage.stored_fit import FORMAT, State, read_fit
from kdrstat._storage.stored_results import read_fields, write_fields

# The public classes by name. They enter themselves here as the package is imported.
RESULT_TYPES: dict[str, type] = {}


class Stored:
    """A dataclass that is pickled as the stored form of its fields."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        RESULT_TYPES[cls.__name__] = cls

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"format": FORMAT, "result": type(self).__name__, "fields": write_fields(self)}
        return restore_result, (state,)


def restore_result(state: State) -> Any:
    state = migrated(state)
    return RESULT_TYPES[state["result"]](**read_fields(state["fields"]))


def restore_fit(state: State) -> Any:
    return RESULT_TYPES["Fit"](*read_fit(migrated(state)))
