"""A survey's units and strata, read from the whole table, of which the used rows are a domain."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._checks import warn
from kdrstat._design.reading import Reading
from kdrstat._design.sampling import checked_weights, one_column
from kdrstat._design.variables import level_name, several_variables
from kdrstat._design.vectors import plain_level
from kdrstat._sample.study import Sampling
from kdrstat.exceptions import KdrstatError

_FEW_CLUSTERS = 12
_POPULATION = "population must be the number of clusters, or of rows, that each stratum has in all"


class _Labels(NamedTuple):
    codes: np.ndarray  # for every row of the table; -1 where it has none
    levels: Any


def _labels(name: str, reading: Reading | None, used: np.ndarray) -> _Labels:
    if reading is None:
        return _Labels(np.zeros(len(used), dtype=np.intp), None)
    one_column(name, reading, used)
    codes, known = np.full(len(used), -1), ~reading.missing
    codes[known], levels = pd.factorize(reading.values(known))
    return _Labels(codes, levels)


def _strata(reading: Reading | None, used: np.ndarray) -> _Labels:
    if reading and len(reading.expression.columns) > 1:
        tree = reading.expression.tree
        while tree[0] == "group":
            tree = tree[1]
        # To R, 'a + b' names two factors. As arithmetic it would merge their cells.
        if tree[0] in ("sum", "binary"):
            raise several_variables("strata", reading.label)
    return _labels("strata", reading, used)


def _name(strata: _Labels, stratum: int) -> str:
    return (
        "the sample"
        if strata.levels is None
        else f"stratum {level_name(plain_level(strata.levels[stratum]))}"
    )


def _populations(
    reading: Reading, strata: _Labels, sizes: np.ndarray, used: np.ndarray, unit: str
) -> np.ndarray:
    """Of each used row's stratum."""
    given, own = checked_weights(reading, used, _POPULATION)[used], strata.codes[used]
    first = pd.Series(given).groupby(own).transform("first").to_numpy()
    if len(varying := np.flatnonzero(given != first)):
        row = varying[0]
        remedy = ", or name the strata with strata=" if strata.levels is None else ""
        raise KdrstatError(
            f"population varies within {_name(strata, own[row])}: it is {first[row]:.10g}, and "
            f"{given[row]:.10g} in row {reading.row_name(used, row)}. Give each of its rows the "
            f"number of {unit}s that it was drawn from{remedy}."
        )
    if len(small := np.flatnonzero(given < sizes[own])):
        row = small[0]
        raise KdrstatError(
            f"population is {given[row]:.10g} in {_name(strata, own[row])}, which has "
            f"{sizes[own[row]]:,.0f} {unit}s in the table. Give the number of {unit}s that those "
            "were drawn from, and not a sampling fraction."
        )
    return given


def _refuse_lonely(strata: _Labels, lonely: np.ndarray, unit: str) -> None:
    if len(lonely):
        more = f", and so have {len(lonely) - 1:,} more" if len(lonely) > 1 else ""
        raise KdrstatError(
            f"There is only one {unit} in {_name(strata, lonely[0])}{more}, so nothing shows how "
            f"its {unit}s vary. Merge it with a similar stratum, or give it a population of 1 if "
            f"that {unit} was certain to be drawn. For a part of a survey, pass the whole table "
            "and subset=."
        )


def _check_clusters(clusters: np.ndarray, strata: np.ndarray, first_label: Any) -> None:
    count, n_strata = clusters.max() + 1, strata.max() + 1
    if count < 2:
        raise KdrstatError(
            f"There is only one cluster, {plain_level(first_label)!r}, so nothing shows how "
            "clusters vary. Leave cluster out, or give a finer one."
        )
    if count - n_strata + 1 < _FEW_CLUSTERS and count < len(clusters):
        within = f" in {n_strata} strata" if n_strata > 1 else ""
        remedy = (
            "" if within else " To condition on a few large groups, pass them as group= instead."
        )
        warn(
            f"There are only {count} clusters{within}, so standard errors are rough and tests "
            f"have little power.{remedy}"
        )


def read_survey(readings: dict[str, Reading], used: np.ndarray, copies: np.ndarray) -> Sampling:
    """Of the used rows. Any other row that has its labels was drawn too, so many `copies` times."""
    strata = _strata(readings.get("strata"), used)
    labels = _labels("cluster", readings.get("cluster"), used)
    is_clustered = labels.levels is not None
    drawn = (strata.codes >= 0) & (labels.codes >= 0) & (copies > 0)
    units = np.arange(len(used))
    if is_clustered:
        # The same label in two strata means two clusters.
        units, copies = strata.codes * len(labels.levels) + labels.codes, np.ones(len(used))

    def counted(rows: np.ndarray) -> np.ndarray:
        first = np.flatnonzero(rows)[np.unique(units[rows], return_index=True)[1]]
        return np.bincount(strata.codes[first], copies[first], strata.codes.max() + 1)

    sizes, own, unit = counted(drawn), strata.codes[used], "cluster" if is_clustered else "row"
    found = Sampling(outside=(sizes - counted(used))[own])
    if "population" in readings:
        population = _populations(readings["population"], strata, sizes, used, unit)
        found = found._replace(population=population, weights=population / sizes[own])
    if "strata" in readings or "population" in readings:
        is_lonely = (sizes[own] < 2) & (found.population != 1)
        _refuse_lonely(strata, np.unique(own[is_lonely]), unit)
        found = found._replace(strata=pd.factorize(own)[0])
    if is_clustered:
        clusters = pd.factorize(units[used])[0]
        _check_clusters(clusters, pd.factorize(own)[0], labels.levels[labels.codes[used][0]])
        found = found._replace(clusters=clusters)
    return found
