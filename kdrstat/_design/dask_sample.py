"""A sample of a Dask table that keeps its rare levels and its extreme values."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._design.binding import Binding
from kdrstat._design.dask_table import reduced

SAMPLE_ROWS = 20_000
# A table of no more cells is taken whole, and so gets the same fit as in pandas.
WHOLE_CELLS = 12_000_000
# The rows wanted of each level and of each tail, and the most levels that are counted.
_RARE_ROWS, _MOST_LEVELS = 50, 1000
_CHANCE = "chance="


class _Levels(NamedTuple):
    """The combinations of an expression's columns."""

    columns: tuple[Any, ...]

    def keys(self, part: pd.DataFrame) -> np.ndarray:
        return pd.util.hash_pandas_object(part[list(self.columns)], index=False).to_numpy()

    def counted(self, keys: np.ndarray) -> pd.Series | None:
        return self.trimmed(pd.Series(keys).value_counts())

    def trimmed(self, counts: pd.Series) -> pd.Series | None:
        return counts if len(counts) <= _MOST_LEVELS else None


class _Tail(NamedTuple):
    """The least values of a numeric column times a sign."""

    column: Any
    sign: int

    def keys(self, part: pd.DataFrame) -> np.ndarray:
        return self.sign * part[self.column].to_numpy(float, na_value=np.nan)

    def counted(self, keys: np.ndarray) -> pd.Series:
        if len(keys := keys[~np.isnan(keys)]) > _RARE_ROWS:
            keys = keys[keys <= np.partition(keys, _RARE_ROWS)[_RARE_ROWS]]
        return self.trimmed(pd.Series(keys).value_counts())

    def trimmed(self, counts: pd.Series) -> pd.Series:
        counts = counts.sort_index()
        return counts[counts.cumsum() - counts < _RARE_ROWS]


Counts = dict[_Levels | _Tail, pd.Series]
Survey = tuple[int, Counts]


def _kinds(table: Any, bound: Binding) -> Iterator[_Levels | _Tail]:
    keys = {str(key): key for key in table.columns}
    numeric = set(table.select_dtypes("number").columns)
    for each in bound.needed:
        columns = tuple(keys[name] for name in each.columns)
        yield from (_Tail(key, sign) for key in columns if key in numeric for sign in (1, -1))
        if each.tree[0] != "name" or columns[0] not in numeric or each is bound.grouping:
            yield _Levels(columns)


def _survey(kinds: list[_Levels | _Tail], part: pd.DataFrame) -> Survey:
    counts = {kind: kind.counted(kind.keys(part)) for kind in kinds}
    return len(part), {kind: each for kind, each in counts.items() if each is not None}


def _merged(a: Survey, b: Survey) -> Survey:
    counts = {k: k.trimmed(v.add(b[1][k], fill_value=0)) for k, v in a[1].items() if k in b[1]}
    return a[0] + b[0], {kind: each for kind, each in counts.items() if each is not None}


def _drawn(
    part: pd.DataFrame, counts: Counts, share: float, partition_info: Any = None
) -> pd.DataFrame:
    chances = np.full(len(part), share)
    for kind, sizes in counts.items():
        places = sizes.index.get_indexer(kind.keys(part))
        chances = np.maximum(chances, np.append(_RARE_ROWS / sizes.to_numpy(), 0)[places])
    is_drawn = np.random.default_rng(partition_info["number"]).random(len(part)) < chances
    return part[is_drawn].assign(**{_CHANCE: chances[is_drawn].clip(max=1)})


class Sample(NamedTuple):
    rows: pd.DataFrame
    chances: np.ndarray
    share: float  # the chance of an ordinary row
    n_table_rows: int


def draw_sample(table: Any, bound: Binding) -> Sample:
    """One read counts the rows of each kind, and a second draws them."""
    from dask.dataframe.utils import make_meta

    kinds = list(dict.fromkeys(_kinds(table, bound)))
    n_rows, counts = reduced(table, partial(_survey, kinds), _merged)
    is_small = n_rows * len(table.columns) <= WHOLE_CELLS or n_rows <= SAMPLE_ROWS
    share, meta = (
        1.0 if is_small else SAMPLE_ROWS / n_rows,
        make_meta(table).assign(**{_CHANCE: 1.0}),
    )
    rows = table.map_partitions(_drawn, {} if is_small else counts, share, meta=meta).compute()
    chances = rows.pop(_CHANCE).to_numpy()
    return Sample(rows, chances, share, n_rows)
