"""Pickles name `kdrstat._stored.restore_fit`, so it must never move or be renamed."""

from typing import Any


def restore_fit(state: dict[str, Any]) -> Any:
    from kdrstat._results.fit import Fit
    from kdrstat._storage.migrations import migrated
    from kdrstat._storage.schema import read_fit

    return Fit(*read_fit(migrated(state)))
