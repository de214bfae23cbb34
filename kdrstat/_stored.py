"""Pickles name the two functions here, so they must never move or be renamed."""

from typing import Any, ClassVar

from kdrstat._records import read_fields, write_fields
from kdrstat._storage.migrations import migrated
from kdrstat._storage.schema import FORMAT, State, read_fit


class Stored:
    """A dataclass that is pickled as the stored form of its fields."""

    _by_name: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls) -> None:
        Stored._by_name[cls.__name__] = cls

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"format": FORMAT, "result": type(self).__name__, "fields": write_fields(self)}
        return restore_result, (state,)


def restore_result(state: State) -> Any:
    state = migrated(state)
    return Stored._by_name[state["result"]](**read_fields(state["fields"]))


def restore_fit(state: State) -> Any:
    from kdrstat._results.fit import Fit

    return Fit(*read_fit(migrated(state)))
