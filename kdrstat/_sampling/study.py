"""From what the user declares about the sampling to a design, with its size set from the data."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced, row_products
from kdrstat._numerics.moments import centred
from kdrstat._numerics.row_keys import ranked_by_keys
from kdrstat._numerics.whitening import column_scales
from kdrstat._sampling.dependent import Clustered, Series, Weighted
from kdrstat._sampling.independent import Independent
from kdrstat._sampling.stratified import Stratified, TwoStage

_PROBED_COLUMNS, _PROBED_RESPONSES = 20, 2
# Fewer blocks than this would leave a variance too few degrees of freedom.
_LEAST_BLOCKS = 8


class SamplingLabels(NamedTuple):
    """The declared sampling. Each field has a value for each row, or is None."""

    clusters: Ints | None = None
    times: Ints | None = None  # ranks
    weights: Floats | None = None
    strata: Ints | None = None
    population: Floats | None = None  # the units that its stratum has in all
    outside: Floats | None = None  # those that were drawn in its stratum, and have no used row
    # If only some rows of the clusters were drawn: their share of the row's cluster, and how many
    # of them are not used.
    second_fractions: Floats | None = None
    second_outside: Floats | None = None

    def take(self, rows: Ints) -> "SamplingLabels":
        return SamplingLabels(*(None if each is None else each[rows] for each in self))  # type: ignore[arg-type]

    def essential(self, counts: Floats) -> "SamplingLabels":
        """The labels without times within clusters, which change nothing.

        Clusters of one row become rows with sampling weights, and keep the design-based variance.
        """
        if self.clusters is None:
            return self
        if np.bincount(self.clusters, counts).max() > 1 or self.second_fractions is not None:
            return self._replace(times=None)
        weights = np.ones(len(counts)) if self.weights is None else self.weights
        return self._replace(clusters=None, times=None, weights=weights)

    @property
    def declared(self) -> list[np.ndarray]:
        return [each for each in self[:4] if each is not None]


def _estimating_functions(x: Floats, y: Floats, weights: Floats) -> Floats:
    """The products x * residual of a regression on a few bounded columns: a proxy for any fit's."""
    x, y = x[:, evenly_spaced(x.shape[1], _PROBED_COLUMNS)], y[:, :_PROBED_RESPONSES]
    x, y = (np.tanh(centred(each, weights) / column_scales(each, weights) / 3) for each in (x, y))
    x, y, roots = centred(x, weights), centred(y, weights), np.sqrt(weights)[:, None]
    if len(x) > 2 * x.shape[1]:
        y = y - x @ np.linalg.lstsq(x * roots, y * roots)[0]
    products = centred(row_products(x, y), weights)
    return products[:, products.any(axis=0)]


def _with_design_effect(design: Clustered, functions: Floats) -> Clustered:
    effect = design.design_effects(functions).mean() if functions.size else 1
    return replace(design, design_effect=max(float(effect), 1.0))


def _series(rows: Independent, scales: Floats, times: Ints, functions: Floats) -> Clustered:
    """The design of a series, in blocks of length L = sqrt(n b).

    Blocks miss a share b / L of the variance, with b = 2r / (1 - r^2) for an autocorrelation r.
    This L balances that bias against the relative variance L / n from having few blocks.
    """
    n = len(times)

    def in_blocks(length: float) -> Clustered:
        count = int(np.clip(n / length, min(_LEAST_BLOCKS, n), n))
        series = Series(rows, scales, 1.0, times * count // n, times, round(n / count))
        return _with_design_effect(series, functions)

    ordered = functions[np.argsort(times)]
    lagged = (ordered[1:] * ordered[:-1]).sum(axis=0) / (ordered**2).sum(axis=0)
    # A faint, slow component shows in long blocks, and not at lag 1.
    effect = in_blocks(n**0.5).design_effect
    r = np.clip(max(lagged.max(initial=0), (effect - 1) / (effect + 1)), 1e-3, 0.999)
    return in_blocks(np.sqrt(n * 2 * r / (1 - r**2)))


def _stratified(rows: Independent, scales: Floats, sampling: SamplingLabels) -> Stratified:
    assert sampling.strata is not None and sampling.outside is not None
    strata, draws_rows = _renumbered(sampling.strata), sampling.clusters is None
    clusters = (
        np.arange(len(strata)) if sampling.clusters is None else _renumbered(sampling.clusters)
    )
    of_unit, of_stratum = (np.unique(each, return_index=True)[1] for each in (clusters, strata))
    present = np.bincount(strata[of_unit], rows.counts if draws_rows else None)
    sizes = present + sampling.outside[of_stratum]
    fractions = sizes / (np.inf if sampling.population is None else sampling.population[of_stratum])
    design = Stratified(rows, scales, 1.0, clusters, strata, sizes, fractions, draws_rows)
    return design if sampling.second_fractions is None else _two_stage(design, sampling)


def _two_stage(first: Stratified, sampling: SamplingLabels) -> TwoStage:
    assert sampling.second_fractions is not None and sampling.second_outside is not None
    fractions = sampling.second_fractions
    drawn = np.bincount(first.clusters, first.copies)[first.clusters] + sampling.second_outside
    # A lone row cannot show how its cluster varies. Beside a second row with a total of 0, its
    # whole square counts, which errs on the safe side.
    drawn = np.maximum(drawn, 2)
    of_stratum = np.unique(first.strata, return_index=True)[1]
    are_certain = (first.sizes == 1) & (fractions[of_stratum] < 1)
    first = replace(
        first,
        sizes=np.where(are_certain, drawn[of_stratum], first.sizes),
        fractions=np.where(are_certain, fractions[of_stratum], first.fractions),
    )
    return TwoStage(
        **{each.name: getattr(first, each.name) for each in fields(first)},
        are_certain=are_certain,
        second_sizes=drawn,
        second_fractions=np.where(are_certain[first.strata], 1, fractions),
    )


def _renumbered(codes: Ints) -> Ints:
    return ranked_by_keys(codes, np.sqrt(np.arange(len(codes))))


def study_design(rows: Independent, sampling: SamplingLabels, x: Floats, y: Floats) -> Weighted:
    """The declared design. Clusters are numbered by the rows' order, which their values set."""
    clusters, times, scales, strata = sampling[:4]
    scales = np.ones(len(x)) if scales is None else scales / scales.max()
    scales = scales * (rows.counts @ scales) / (rows.counts @ scales**2)
    rows = rows.favouring(scales)
    n_outside = 0.0 if sampling.outside is None else float(sampling.outside[0])
    if clusters is None and times is None and strata is None:
        return Weighted(rows, scales, 1.0, n_outside=n_outside)
    functions = _estimating_functions(x, y, rows.counts * scales)
    if times is not None:
        return _series(rows, scales, times, functions)
    if strata is not None:
        return _with_design_effect(_stratified(rows, scales, sampling), functions)
    assert clusters is not None
    design = Clustered(rows, scales, 1.0, _renumbered(clusters), n_outside=n_outside)
    return _with_design_effect(design, functions)
