"""A survey's units and strata, read from the whole table, of which the used rows are a domain."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._checks import warn
from kdrstat._formula.vectors import plain_level
from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.variables import several_variables
from kdrstat._frame.weights import checked_weights, one_column, without_rounding
from kdrstat._phrases import level_name
from kdrstat._sampling.study import SamplingLabels
from kdrstat.exceptions import KdrstatError

_FEW_CLUSTERS = 12
_ROUNDED_WEIGHT = 1e-6  # a relative excess over N/n that shows no second stage, as in float32
# Calibration, or sampling in proportion to size, leaves the mean weight above this share of N/n.
_LEAST_WEIGHT_SHARE = 0.8
_SLIGHT_FRACTION = 0.05  # up to this n/N, a second stage adds next to nothing
_POPULATION = "population must be the number of clusters, or of rows, that each stratum has in all"


class _Labels(NamedTuple):
    codes: np.ndarray  # for every row of the table; -1 where it has none
    levels: Any


def _labels(name: str, reading: ExpressionValues | None, used: np.ndarray) -> _Labels:
    if reading is None:
        return _Labels(np.zeros(len(used), dtype=np.intp), None)
    one_column(name, reading, used)
    codes, known = np.full(len(used), -1), ~reading.missing
    codes[known], levels = pd.factorize(without_rounding(reading.values(known), reading))
    return _Labels(codes, levels)


def _strata(reading: ExpressionValues | None, used: np.ndarray) -> _Labels:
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
    reading: ExpressionValues, strata: _Labels, sizes: np.ndarray, used: np.ndarray, unit: str
) -> np.ndarray:
    """The population size N of each used row's stratum, after checks."""
    given = without_rounding(checked_weights(reading, used, _POPULATION)[used], reading)
    own = strata.codes[used]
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


def _second_stage(
    reading: ExpressionValues,
    found: SamplingLabels,
    clusters: np.ndarray,
    copies: np.ndarray,
    used: np.ndarray,
) -> SamplingLabels:
    """Add the second-stage sampling fractions m/M, which the sampling weights imply.

    With m of a cluster's M rows drawn, their weights are (N/n) (M/m), so m/M is N/n over the
    cluster's mean weight. `found` has the weights N/n. `clusters` and the drawn `copies` cover all
    the table's rows.
    """
    assert found.weights is not None
    weights = reading.numbers().reindex(range(len(used))).to_numpy()
    is_known = (weights > 0) & np.isfinite(weights)
    codes = pd.factorize(clusters)[0]

    def by_cluster(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, copies * values)[codes[used]]

    means = by_cluster(np.where(is_known, weights, 0)) / by_cluster(is_known)
    _warn_of_rescaled_weights(means, found.weights)
    fractions = found.weights / means
    fractions[fractions > 1 - _ROUNDED_WEIGHT] = 1
    if (fractions == 1).all():
        return found
    return found._replace(second_fractions=fractions, second_outside=by_cluster(~used))


def _warn_of_rescaled_weights(weights: np.ndarray, first_stage: np.ndarray) -> None:
    """Inverse chances are at least 1, and on average at least the first stage's N/n."""
    are_low = weights.sum() < _LEAST_WEIGHT_SHARE * first_stage.sum()
    if (
        are_low or weights.min() < _LEAST_WEIGHT_SHARE
    ) and first_stage.min() < 1 / _SLIGHT_FRACTION:
        warn(
            "sampling_weights are below population over the number of clusters drawn, so they "
            "have been rescaled, and cannot show whether rows were sampled within the clusters. "
            "If they were, the standard errors are too small. Give each row 1 over its chance, or "
            "leave out population."
        )


def _warn_of_a_weighted_census(reading: ExpressionValues, used: np.ndarray) -> None:
    if np.mean(reading.values(used)) > 1 / _LEAST_WEIGHT_SHARE:
        warn(
            "population says that every row of the population was taken, which leaves no sampling "
            "error, yet sampling_weights are above 1. If the rows are a sample, give the number "
            "that they were drawn from, or leave out population."
        )


def _check_clusters(
    clusters: np.ndarray, strata: np.ndarray, are_units: np.ndarray, first_label: Any
) -> None:
    """Refuse one cluster and warn of few. `are_units` marks rows drawn in a certainty cluster."""
    count, n_strata = clusters.max() + 1, strata.max() + 1
    if count < 2:
        raise KdrstatError(
            f"There is only one cluster, {plain_level(first_label)!r}, so nothing shows how "
            "clusters vary. Leave cluster out, or give a finer one."
        )
    n_units = are_units.sum() + len(np.unique(clusters[~are_units]))
    if n_units - n_strata + 1 < _FEW_CLUSTERS and count < len(clusters):
        within = f" in {n_strata} strata" if n_strata > 1 else ""
        remedy = (
            "" if within else " To condition on a few large groups, pass them as group= instead."
        )
        warn(
            f"There are only {count} clusters{within}, so standard errors are rough and tests "
            f"have little power.{remedy}"
        )


def read_survey(
    readings: dict[str, ExpressionValues], used: np.ndarray, copies: np.ndarray
) -> SamplingLabels:
    """The strata, clusters and population sizes of the used rows.

    An unused row that has a stratum and a cluster was also drawn, `copies` times. It counts in its
    stratum's sample size, as in domain estimation.
    """
    strata = _strata(readings.get("strata"), used)
    labels = _labels("cluster", readings.get("cluster"), used)
    is_clustered = labels.levels is not None
    drawn = (strata.codes >= 0) & (labels.codes >= 0) & (copies > 0)
    units, repeats = np.arange(len(used)), copies
    if is_clustered:
        # The same label in two strata means two clusters.
        units, repeats = strata.codes * len(labels.levels) + labels.codes, np.ones(len(used))

    def counted(rows: np.ndarray) -> np.ndarray:
        first = np.flatnonzero(rows)[np.unique(units[rows], return_index=True)[1]]
        return np.bincount(strata.codes[first], repeats[first], strata.codes.max() + 1)

    sizes, own, unit = counted(drawn), strata.codes[used], "cluster" if is_clustered else "row"
    found = SamplingLabels(outside=(sizes - counted(used))[own])
    if "population" in readings:
        population = _populations(readings["population"], strata, sizes, used, unit)
        found = found._replace(population=population, weights=population / sizes[own])
    if "strata" in readings or "population" in readings:
        is_lonely = (sizes[own] < 2) & (found.population != 1)
        _refuse_lonely(strata, np.unique(own[is_lonely]), unit)
        found = found._replace(strata=pd.factorize(own)[0])
    if is_clustered:
        if "population" in readings and "sampling_weights" in readings:
            found = _second_stage(readings["sampling_weights"], found, units, copies * drawn, used)
        clusters, are_units = pd.factorize(units[used])[0], np.zeros(len(own), dtype=bool)
        if found.second_fractions is not None:
            are_units = (sizes[own] == 1) & (found.second_fractions < 1)
        first_label = labels.levels[labels.codes[used][0]]
        _check_clusters(clusters, pd.factorize(own)[0], are_units, first_label)
        found = found._replace(clusters=clusters)
    elif "sampling_weights" in readings and (found.population == sizes[own]).all():
        _warn_of_a_weighted_census(readings["sampling_weights"], used)
    return found
