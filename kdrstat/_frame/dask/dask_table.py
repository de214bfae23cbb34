"""A Dask table, each of whose partitions is read by the same rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._data.observations import Given, Observations
from kdrstat._data.partitions import Census, moment_sums, moments_from
from kdrstat._data.responses import observed_response
from kdrstat._formula.syntax import Node
from kdrstat._frame.blueprint import Blueprint, Recipe, read_again
from kdrstat._frame.bound_formula import BoundFormula
from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.expressions import Expression
from kdrstat._frame.table import Table
from kdrstat._frame.variables import replay_variable
from kdrstat._frame.weights import frequencies
from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._runtime.threads import added, one_thread
from kdrstat._sampling.independent import Independent
from kdrstat.exceptions import KdrstatError

Work = Callable[[Observations], Sequence[Any]]
MOST_LEVELS = 20_000  # more than a model could hold
_BRANCHES, _BLOCK_CELLS = 8, 2**20
_ROUNDING = 1e-6  # as a share of the distance between two values
# No user would choose this seed, so the draws are unrelated to a table that was itself simulated.
_ENTROPY = 0x6B64727374617420_9E3779B97F4A7C15


def with_columns_of(table: Any, expressions: Iterable[Expression]) -> Any:
    """The table with only the expressions' columns, so that no others are read from a file."""
    names = {name for each in expressions for name in each.columns}
    return table[[key for key in table.columns if str(key) in names]]


def random_keys(stream: int, number: int, n_rows: int) -> Floats:
    """Reproducible uniform draws (n_rows,) for the rows of partition `number`."""
    seed = np.random.SeedSequence(_ENTROPY, spawn_key=(stream, number))
    return np.random.default_rng(seed).random(n_rows)


def _combined(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    found = [each for each in results if each is not None]
    return reduce(combine, found) if found else None


def reduced(table: Any, work: Callable[[Any, int], Any], combine: Callable[[Any, Any], Any]) -> Any:
    """Apply work(partition, number) to each partition, and combine the results in a fixed order.

    Nothing is scattered, so Dask can redo whatever a lost worker held.
    """
    from dask import delayed

    shared = delayed(work, traverse=False)
    results = [shared(part, number) for number, part in enumerate(table.to_delayed())]
    while len(results) > 1:
        branches = (results[rows] for rows in row_blocks(len(results), _BRANCHES))
        results = [delayed(_combined)(combine, *each) for each in branches]
    return results[0].compute()


def _with_dtypes(work: Callable[[pd.DataFrame], Any], dtypes: Any, part: pd.DataFrame) -> Any:
    return work(part).astype(dtypes)


def lazily(table: Any, work: Callable[[pd.DataFrame], Any], may_lack: bool) -> Any:
    """Map `work` over the partitions lazily. With `may_lack`, the dtypes can all hold NA."""
    from dask.dataframe.utils import make_meta

    meta = work(make_meta(table))
    dtypes = (meta.reset_index(drop=True).reindex([0]) if may_lack else meta).dtypes
    return table.map_partitions(partial(_with_dtypes, work, dtypes), meta=meta.astype(dtypes))


class Partition(NamedTuple):
    readings: dict[Node, ExpressionValues]
    complete: np.ndarray
    weights: Floats  # 0 for a row that is not used

    @classmethod
    def read(cls, binding: BoundFormula, part: pd.DataFrame) -> "Partition":
        table, weighting = Table(part, {}), binding.weighting
        readings = {each.tree: read_again(each, table) for each in binding.needed}
        complete = ~np.any([each.missing for each in readings.values()], axis=0)
        weights = frequencies(readings[weighting.tree] if weighting else None, complete)
        return cls(readings, complete, weights)


def _nearest_class(y: Floats, two_values: list[float]) -> np.ndarray:
    """The class (n,) of each y (n, 1): the nearer of the two values, allowing for rounding."""
    gaps = np.abs(y - np.array(two_values, dtype=float))
    if (is_other := gaps.min(axis=1) > _ROUNDING * gaps.max(axis=1)).any():
        raise KdrstatError(
            f"The response has only two values in a sample of the rows, and {y[is_other][0, 0]:g} "
            "elsewhere. Correct that value, or write factor() around the response."
        )
    return gaps.argmin(axis=1)


@dataclass(frozen=True)
class Reader:
    """The formula's coding as learnt from the sample, for a worker to apply to a partition."""

    binding: BoundFormula
    blueprint: Blueprint
    responses: list[Recipe]
    two_values: list[float] | None  # of a numeric response that is read as classes

    def used(self, part: pd.DataFrame) -> pd.DataFrame:
        return part[Partition.read(self.binding, part).weights > 0]

    def _observations(self, rows: pd.DataFrame, weights: Floats) -> Observations:
        _, complete, x, groups, z, _ = self.blueprint.replay(rows, conditioned=True)
        table, values, codes = Table(rows, {}), x[:, :0], None
        for expression, levels in self.responses:
            found = replay_variable(read_again(expression, table), levels, complete).values
            values, codes = (values, found) if levels else (np.hstack([values, found]), codes)
        if self.two_values:
            values, codes = values[:, :0], _nearest_class(values, self.two_values)
        given = self.blueprint.given and Given(z, self.blueprint.given.terms)
        response, terms = observed_response(values, codes), self.blueprint.terms
        return Observations(x, response, Independent.of(weights), terms, groups, given)

    def summed(self, work: Work, part: pd.DataFrame, _number: int) -> Any:
        """The sum of `work` over blocks of the partition's used rows; None if no row is used."""
        weights = Partition.read(self.binding, part).weights
        used, size = np.flatnonzero(weights), 1 + _BLOCK_CELLS // len(self.blueprint.names)
        blocks = (used[rows] for rows in row_blocks(len(used), size))
        with one_thread():
            results = (work(self._observations(part.iloc[each], weights[each])) for each in blocks)
            return reduce(added, results) if len(used) else None


def _predictor_moments(origin: Floats, rows: Observations) -> list[Floats]:
    return [moment_sums(rows.x - origin, rows.weights)]


@dataclass(frozen=True)
class DaskTable:
    table: Any
    reader: Reader

    def summed(self, work: Work) -> Sequence[Any]:
        return reduced(self.table, partial(self.reader.summed, work), added)

    def census(self, n_used: int, origin: Floats) -> Census:
        """The predictors' mean and covariance over all rows, from sums about a nearby `origin`."""
        size, shift, covariance = moments_from(*self.summed(partial(_predictor_moments, origin)))
        return Census(n_used, size, origin + shift, covariance)

    @property
    def used(self) -> Any:
        return lazily(self.table, self.reader.used, may_lack=False)
