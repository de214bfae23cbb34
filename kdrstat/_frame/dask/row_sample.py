"""A sample of the rows of a Dask table that a model uses, with its rare levels and extremes."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._formula.precision import as_floats
from kdrstat._formula.syntax import Node
from kdrstat._formula.vectors import plain_level
from kdrstat._frame.bound_formula import BoundFormula
from kdrstat._frame.dask.dask_table import MOST_LEVELS, Partition, random_keys, reduced
from kdrstat._frame.dask.missing_values import Gaps
from kdrstat._frame.variables import FEW_LEVELS
from kdrstat._row_caps import SAMPLE_ROWS
from kdrstat._sampling.independent import RARE_SHARE

# A table of at most this many cells is read into memory, and so gets the same fit as in pandas.
WHOLE_CELLS = 12_000_000
_RARE_ROWS = 50  # the rows to sample from each level and from each tail
_MOST_DROPPED_LABELS = 200  # per partition, enough to tell labels from numbers held as text
_CHANCE, _STREAM = "chance=", 1


class _Levels(NamedTuple):
    """The values of a variable, or the cells of an interaction's factors."""

    variables: tuple[Node, ...]
    most: int

    def counted(self, keys: np.ndarray) -> pd.Series | None:
        return self.trimmed(pd.Series(keys).value_counts(sort=False))

    def trimmed(self, counts: pd.Series) -> pd.Series | None:
        return counts if len(counts) <= self.most else None


class _Tail(NamedTuple):
    """One tail of a numeric variable's column: the lower for sign 1, and the upper for -1."""

    variable: Node
    column: int
    sign: int

    def counted(self, keys: np.ndarray) -> pd.Series:
        if len(keys) > _RARE_ROWS:
            keys = keys[keys <= np.partition(keys, _RARE_ROWS)[_RARE_ROWS]]
        return self.trimmed(pd.Series(keys).value_counts())

    def trimmed(self, counts: pd.Series) -> pd.Series:
        counts = counts.sort_index()
        return counts[counts.cumsum() - counts < _RARE_ROWS]


Rarity = _Levels | _Tail
Counts = dict[Rarity, pd.Series | None]  # None if there are too many levels


def _label_keys(values: Any) -> np.ndarray:
    """A hash of each label, which is the same in every partition whatever its dtype or code."""
    codes, levels = pd.factorize(values)
    names = np.array([repr(plain_level(level)) for level in levels], dtype=object)
    return pd.util.hash_array(names)[codes]


def _rarities(bound: BoundFormula, partition: Partition) -> Iterator[tuple[Rarity, np.ndarray]]:
    """Each way in which a row can be rare, with a key for each row that is used."""
    used, labels = partition.weights > 0, {}
    if not used.any():
        return
    for each in [*bound.responses, *bound.predictors, *bound.given, bound.weighting]:
        if each is None:
            continue
        values = partition.readings[each.tree].defined_values(used)
        numbers = as_floats(values)
        if numbers.dtype == float:
            for j, column in enumerate(numbers.reshape(len(numbers), -1).T):
                yield from ((_Tail(each.tree, j, sign), sign * column) for sign in (1, -1))
            # Without a rare third value, a response would be read as two classes.
            if values.ndim == 1 and any(each is response for response in bound.responses):
                yield _Levels((each.tree,), FEW_LEVELS), values
        elif values.ndim == 1:
            labels[each.tree] = _label_keys(values)
    if group := bound.grouping:
        labels[group.tree] = _label_keys(partition.readings[group.tree].defined_values(used))
    terms = [*bound.terms.terms, *(bound.given_terms or bound.terms).terms]
    cells = [tuple(node for node in term if node in labels) for term in terms]
    for factors in dict.fromkeys([*((node,) for node in labels), *filter(None, cells)]):
        keys = pd.DataFrame(dict(enumerate(labels[node] for node in factors)))
        yield _Levels(factors, MOST_LEVELS), pd.util.hash_pandas_object(keys, index=False).values


class RowCounts(NamedTuple):
    gaps: Gaps
    n_used: int
    counts: Counts


def _count_partition(bound: BoundFormula, part: pd.DataFrame, _number: int) -> RowCounts:
    partition = Partition.read(bound, part)
    counts = {kind: kind.counted(keys) for kind, keys in _rarities(bound, partition)}
    return RowCounts(Gaps.of(partition, part.index), int((partition.weights > 0).sum()), counts)


def _merge_counts(a: RowCounts, b: RowCounts) -> RowCounts:
    counts = a.counts | b.counts
    for kind in a.counts.keys() & b.counts.keys():
        x, y = a.counts[kind], b.counts[kind]
        counts[kind] = None if x is None or y is None else kind.trimmed(x.add(y, fill_value=0))
    return RowCounts(a.gaps.followed_by(b.gaps), a.n_used + b.n_used, counts)


def count_rows(table: Any, bound: BoundFormula) -> RowCounts:
    """Count the complete rows, the used rows and those of each level and tail, in one read."""
    return reduced(table, partial(_count_partition, bound), _merge_counts)


def fits_in_memory(table: Any, n_rows: int) -> bool:
    return n_rows * len(table.columns) <= WHOLE_CELLS or n_rows <= SAMPLE_ROWS


def _wanted_rows(bound: BoundFormula, kind: Rarity, n_levels: int) -> float:
    if isinstance(kind, _Levels) and kind.variables in [(each.tree,) for each in bound.responses]:
        return max(_RARE_ROWS, SAMPLE_ROWS * min(RARE_SHARE, 1 / n_levels))
    return _RARE_ROWS


def _inclusion_probabilities(
    bound: BoundFormula, counts: Counts, share: float, partition: Partition
) -> np.ndarray:
    used = partition.weights > 0
    chances = share * used
    for kind, keys in _rarities(bound, partition):
        if (sizes := counts.get(kind)) is not None:
            wanted = np.append(_wanted_rows(bound, kind, len(sizes)) / sizes.to_numpy(), 0)
            chances[used] = np.maximum(chances[used], wanted[sizes.index.get_indexer(keys)])
    # Whether text means numbers is judged on the whole column, so dropped rows are sampled too.
    for reading in partition.readings.values():
        rows = np.flatnonzero(dropped := ~used & ~reading.missing)
        if len(rows) and (values := as_floats(reading.values(dropped))).dtype.kind == "O":
            chances[rows[~pd.DataFrame(values).duplicated().to_numpy()][:_MOST_DROPPED_LABELS]] = 1
    return chances.clip(max=1)


def _sample_partition(
    bound: BoundFormula,
    counts: Counts,
    share: float,
    part: pd.DataFrame,
    partition_info: Any = None,
) -> pd.DataFrame:
    chances = _inclusion_probabilities(bound, counts, share, Partition.read(bound, part))
    is_drawn = random_keys(_STREAM, partition_info["number"], len(part)) < chances
    return part[is_drawn].assign(**{_CHANCE: chances[is_drawn]})


class RowSample(NamedTuple):
    rows: pd.DataFrame
    chances: np.ndarray
    share: float  # the chance of an ordinary row


def draw_sample(table: Any, bound: BoundFormula, survey: RowCounts) -> RowSample:
    from dask.dataframe.utils import make_meta

    share = 1.0 if fits_in_memory(table, survey.n_used) else SAMPLE_ROWS / survey.n_used
    draw, meta = partial(_sample_partition, bound, survey.counts, share), make_meta(table)
    rows = table.map_partitions(draw, meta=meta.assign(**{_CHANCE: 1.0})).compute()
    return RowSample(rows, rows.pop(_CHANCE).to_numpy(), share)
