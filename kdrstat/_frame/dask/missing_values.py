"""The missing values of a Dask table, counted over all its partitions."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._frame import data_warnings
from kdrstat._frame.bound_formula import BoundFormula
from kdrstat._frame.dask.dask_table import Partition, reduced
from kdrstat._frame.model_frame import incomplete


def _missing_by_column(partition: Partition) -> dict[str, np.ndarray]:
    return data_warnings.gaps(list(partition.readings.values()), ~partition.complete)


def _complete_counts(
    bound: BoundFormula, names: list[str], part: pd.DataFrame, _number: int
) -> np.ndarray:
    """How many rows would be complete without the first name, the first two, and so on."""
    lacking, last = (
        _missing_by_column(Partition.read(bound, part)),
        np.zeros(len(part), dtype=np.intp),
    )
    for place, name in enumerate(names):
        last[lacking.get(name, [])] = place
    return np.bincount(last, minlength=len(names)).cumsum()


class Gaps(NamedTuple):
    n_rows: int
    n_complete: int
    counts: dict[str, int]  # of the rows that are lost to each column
    first_rows: dict[str, str]

    @classmethod
    def of(cls, partition: Partition, index: pd.Index) -> "Gaps":
        lacking = _missing_by_column(partition)
        counts = {name: int(rows.sum()) for name, rows in lacking.items()}
        first_rows = {name: str(index[rows.argmax()]) for name, rows in lacking.items()}
        return cls(len(index), int(partition.complete.sum()), counts, first_rows)

    def followed_by(self, later: "Gaps") -> "Gaps":
        counts = {name: self.counts.get(name, 0) + count for name, count in later.counts.items()}
        return Gaps(
            self.n_rows + later.n_rows,
            self.n_complete + later.n_complete,
            self.counts | counts,
            later.first_rows | self.first_rows,
        )

    def report(self, table: Any, bound: BoundFormula, missing: str) -> None:
        """The error or the warning that the table would get in memory."""
        ranked = sorted(self.counts.items(), key=lambda gap: -gap[1])
        if ranked and (missing == "raise" or not self.n_complete):
            name, count = ranked[0]
            raise incomplete(name, count, self.n_rows, self.first_rows[name], self.n_complete)
        if 2 * self.n_complete < self.n_rows:
            staying = reduced(
                table, partial(_complete_counts, bound, [name for name, _ in ranked]), np.add
            )
            last = int(np.argmax(2 * staying >= self.n_rows))
            blamed = ranked[: last + 1]
            data_warnings.warn_of_empty_columns(blamed, self.n_rows, self.n_complete, staying[last])
