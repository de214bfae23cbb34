"""A fit's regressions, one for each outcome, on its rows or on a sample that stands for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.partitions import Partitions
from kdrstat._families.family import Family
from kdrstat._families.outcomes import Observed
from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._numerics.whitening import Affine
from kdrstat._row_caps import TEST_ROWS
from kdrstat._runtime.caching import cached_property
from kdrstat._runtime.progress import advance
from kdrstat._sampling.design import SamplingDesign
from kdrstat._smoothing.kernel_regression import LinkPrior
from kdrstat._smoothing.link import ScoredRows
from kdrstat._variance.jacobian import Coordinates, Points
from kdrstat._variance.link_fit import IndexPrior, LinkFit
from kdrstat._variance.regression import JacobianRegression
from kdrstat._variance.whole_table import TableEstimate, table_sums

# The kernel is the fit's, but no wider than one of these, in standard deviations of the scores.
_WIDTHS = 2.8, 1.4, 0.7
# The line has a flat prior up to these numbers of columns for each row: for the terms that have
# loadings, and for those that a selection dropped.
_FLAT_KEPT, _FLAT_DROPPED = 0.8, 0.05
_BUMP_FLOOR = 0.1


class FittedIndex(NamedTuple):
    """What inference needs of a fit, by whatever method."""

    scoring: Affine  # to uncorrelated scores of variance 1
    group_points: Floats
    kernel: LinkPrior
    variances: Floats  # (p,): of the standardised loadings' prior; 0 for a dropped column
    n_informative: int

    def tested(self, data: Observations, family: Family) -> "LinearizedFit":
        """The regressions of the family's outcomes, from which terms and loadings are judged."""
        part = data.subsample(TEST_ROWS)
        scored = ScoredRows(
            part, self.scoring, self.scoring(part.x), self.kernel, data, False, self.group_points
        )
        return LinearizedFit(data, self, family.outcomes(scored))

    def prior(self, data: Observations, is_for_means: bool) -> IndexPrior:
        terms, is_loaded = data.terms, self.variances > 0
        cosines, bumps = terms.are_cosines, terms.are_bumps
        is_plain = ~(cosines | terms.are_channels)
        freedom = data.design.n_rows - 1 - data.given_values.shape[1]
        count = np.count_nonzero(is_loaded & is_plain)
        is_flat = is_plain & np.where(
            is_loaded, count <= _FLAT_KEPT * freedom, terms.n_linear <= _FLAT_DROPPED * freedom
        )
        # A share of the mean variance is added to each, since the fit may have shrunk it too far.
        spreads = np.ones(len(is_loaded))
        for kind, share in (cosines, 1), (bumps, _BUMP_FLOOR), (is_plain, 1):
            own = self.variances[is_loaded & kind]
            spreads[is_loaded & kind] = np.sqrt(share + own * len(own) / own.sum())
        left, inverse_widths, right = np.linalg.svd(self.kernel.metric)
        tried = dict.fromkeys(tuple(inverse_widths.clip(1 / width)) for width in _WIDTHS)
        kernels = [self.kernel._replace(metric=left * each @ right) for each in tried]
        return IndexPrior(
            kernels,
            is_used=(is_loaded | is_for_means) & ~terms.are_empty,
            is_flat=is_flat,
            is_loaded=is_loaded,
            are_cosines=cosines,
            are_bumps=bumps,
            spreads=spreads,
            fitted_sizes=np.sqrt(self.variances),
            keeps_penalty=not is_for_means,
            is_for_means=is_for_means,
        )


@dataclass(frozen=True)
class LinearizedFit:
    data: Observations
    index: FittedIndex
    observed: Observed
    is_for_means: bool = False  # if so, it also has the terms that a selection dropped
    is_flat: bool = False  # whether no column is shrunk, as in least squares
    table: list[TableEstimate] | None = None  # if the rows are a sample that stands for it
    bent: tuple[int, ...] = ()  # the columns of x that have a curve of their own

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates.of(self.data, self.index.scoring, self.index.group_points, self.bent)

    @cached_property
    def points(self) -> Points:
        return self.coordinates(self.data.predictors)

    @cached_property
    def basis(self) -> Floats:
        """The loadings of the scores on the standardised columns."""
        return self.coordinates.standardization.standardized(self.index.scoring.matrix)

    @cached_property
    def prior(self) -> IndexPrior:
        found = self.index.prior(self.data, self.is_for_means)
        return found._replace(is_flat=found.is_flat | self.is_flat)

    @cached_property
    def regressions(self) -> list[JacobianRegression]:
        found = []
        for outcome in self.observed(self.data):
            advance()
            found.append(JacobianRegression.of(outcome, self.points, self.data.design, self.prior))
        if self.table is None:
            return found
        return list(map(JacobianRegression.for_table, found, self.table))

    @property
    def design(self) -> SamplingDesign:
        return self.regressions[0].design

    def for_table(self, table: list[TableEstimate]) -> "LinearizedFit":
        """The same for the whole table, without fitting the links again."""
        whole = replace(self, table=table)
        vars(whole)["regressions"] = list(
            map(JacobianRegression.for_table, self.regressions, table)
        )
        return whole


def _sums(
    parts: list[tuple[Coordinates, Observed, list[LinkFit]]], data: Observations
) -> list[Floats]:
    """The `table_sums` of each link over these rows."""
    sums: list[Floats] = []
    for coordinates, observed, links in parts:
        points = coordinates(data.predictors)
        for outcome, link in zip(observed(data), links, strict=True):
            total = np.zeros(())
            for rows in row_blocks(len(data), 8192):
                local = link.jacobian.at(points.take(rows))
                precisions, z = link.variance.working_rows(outcome.take(rows), local.eta)
                roots = np.sqrt(precisions)
                parts_of_rows = local.matrix * roots[:, None], z * roots, (z - local.eta) * roots
                total = total + table_sums(*parts_of_rows, data.weights[rows])
            sums.append(total)
    return sums


def table_estimates(fits: Sequence[LinearizedFit], table: Partitions) -> list[list[TableEstimate]]:
    """For each regression of these fits to a sample, from one pass over the table."""
    parts = [
        (fit.coordinates, fit.observed, [each.link for each in fit.regressions]) for fit in fits
    ]
    sums = iter(table.summed(partial(_sums, parts)))
    return [
        [TableEstimate.of(next(sums), each.for_table(None).spreads) for each in fit.regressions]
        for fit in fits
    ]
