"""A Dask table, each of whose partitions is read by the same rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.binding import Binding
from kdrstat._design.blueprint import Blueprint, Recipe, read_again
from kdrstat._design.expressions import Expression
from kdrstat._design.frame import complete_rows
from kdrstat._design.sampling import frequencies
from kdrstat._design.table import Table
from kdrstat._design.variables import replay_variable
from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._numerics.threads import added, one_thread
from kdrstat._sample.independent import Independent
from kdrstat._sample.observations import Given, Observations
from kdrstat._sample.partitions import Census, moment_sums, moments_from
from kdrstat._sample.responses import observed_response

Work = Callable[[Observations], Sequence[Any]]
_BRANCHES, _BLOCK_CELLS = 8, 2**20


def with_columns_of(table: Any, expressions: Iterable[Expression]) -> Any:
    """So that a columnar file gives up no others."""
    names = {name for each in expressions for name in each.columns}
    return table[[key for key in table.columns if str(key) in names]]


def _combined(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    found = [each for each in results if each is not None]
    return reduce(combine, found) if found else None


def reduced(table: Any, work: Callable[[Any], Any], combine: Callable[[Any, Any], Any]) -> Any:
    """In a tree whose shape does not depend on the workers. A partition may give None.

    Nothing is scattered, so Dask can redo whatever a lost worker held.
    """
    from dask import delayed

    shared = delayed(work, traverse=False)
    results = [shared(part) for part in table.to_delayed()]
    while len(results) > 1:
        branches = (results[rows] for rows in row_blocks(len(results), _BRANCHES))
        results = [delayed(_combined)(combine, *each) for each in branches]
    return results[0].compute()


def lazily(table: Any, work: Callable[[pd.DataFrame], Any]) -> Any:
    from dask.dataframe.utils import make_meta

    return table.map_partitions(work, meta=work(make_meta(table)))


@dataclass(frozen=True)
class Reader:
    """What the sample taught about the formula, for a worker to apply to a partition."""

    binding: Binding
    blueprint: Blueprint
    responses: list[Recipe]
    missing: str

    def weights(self, part: pd.DataFrame) -> tuple[Floats, int]:
        """Of every row, and how many are incomplete."""
        table, everywhere = Table(part, {}), np.ones(len(part), dtype=bool)
        readings = {each.tree: read_again(each, table) for each in self.binding.needed}
        if self.missing == "raise":
            complete_rows(list(readings.values()), everywhere, "raise")
        complete = ~np.any([each.missing for each in readings.values()], axis=0)
        weighting = self.binding.weighting
        weights = frequencies(readings[weighting.tree] if weighting else None, complete)
        return weights, int((~complete).sum())

    def used(self, part: pd.DataFrame) -> pd.DataFrame:
        return part[self.weights(part)[0] > 0]

    def _observations(self, rows: pd.DataFrame, weights: Floats) -> Observations:
        _, complete, x, groups, z = self.blueprint.replay(rows, conditioned=True)
        table, values, codes = Table(rows, {}), x[:, :0], None
        for expression, levels in self.responses:
            found = replay_variable(read_again(expression, table), levels, complete).values
            values, codes = (values, found) if levels else (np.hstack([values, found]), codes)
        given = self.blueprint.given and Given(z, self.blueprint.given.terms)
        response, terms = observed_response(values, codes), self.blueprint.terms
        return Observations(x, response, Independent.of(weights), terms, groups, given)

    def summed(self, work: Work, part: pd.DataFrame) -> Any:
        """The rows that are used, those that are incomplete, and then the work's results."""
        (weights, n_dropped), size = (
            self.weights(part),
            1 + _BLOCK_CELLS // len(self.blueprint.names),
        )
        used = np.flatnonzero(weights)
        blocks = (used[rows] for rows in row_blocks(len(used), size))
        with one_thread():
            results = (work(self._observations(part.iloc[each], weights[each])) for each in blocks)
            return len(used), n_dropped, reduce(added, results) if len(used) else None


def _added_parts(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1], _combined(added, a[2], b[2])


def _predictor_moments(origin: Floats, rows: Observations) -> list[Floats]:
    return [moment_sums(rows.x - origin, rows.weights)]


@dataclass(frozen=True)
class DaskTable:
    table: Any
    reader: Reader

    def _read(self, work: Work) -> Any:
        return reduced(self.table, partial(self.reader.summed, work), _added_parts)

    def summed(self, work: Work) -> Sequence[Any]:
        return self._read(work)[2]

    def census(self, origin: Floats) -> tuple[Census, int]:
        """And the rows that are dropped. `origin` is near the predictors' mean."""
        n_used, n_dropped, [sums] = self._read(partial(_predictor_moments, origin))
        size, shift, covariance = moments_from(sums)
        return Census(n_used, size, origin + shift, covariance), n_dropped

    @property
    def used(self) -> Any:
        return lazily(self.table, self.reader.used)
