"""The one variance of the loadings: the jackknife of the linearised fit, over the sampled units.

Each term is estimated without its own prior, so the shrinkage does not bias it. Leaving out a unit
that alone determines a loading moves it by its whole size, so no such unit can look significant.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.subspace import symmetric_root
from kdrstat._sampling.units import Units
from kdrstat._smoothing.linearization import Linearization
from kdrstat._variance.jackknife import left_out_residuals

_BLOCK_ENTRIES = 2**22
# This prior is as good as flat. Under a wider one the bias would be lost to rounding error.
_FLAT_VARIANCE = 1e5


class LoadingEstimates(NamedTuple):
    """Of m sets of q loadings each, whose columns vary faster than their axes."""

    values: Floats  # (m, q), without the set's own shrinkage
    moves: Floats  # (m, units, q): how far leaving out each unit moves them, within its stratum
    gains: Floats  # (m, rows, q): how far each row would, if all were independent and equally noisy
    bias: Floats  # (m, q, q): the mean square of what the other terms' shrinkage adds


class Tests(NamedTuple):
    statistic: Floats
    df: Floats
    df_denominator: Floats
    pvalue: Floats


def wald_tests(found: LoadingEstimates, units: Units) -> Tests:
    """The model-based variance is a floor, since a few units can agree by chance."""
    sizes, axes = np.linalg.eigh(found.gains.mT @ found.gains)
    is_estimable = sizes > 1e-12 * sizes[:, -1:] + 1e-300
    root = axes / np.sqrt(np.where(is_estimable, sizes, np.inf))[:, None]
    moves, df = found.moves[:, : len(units.counts)] @ root, is_estimable.sum(axis=1)
    ratios, turn = np.linalg.eigh(moves.mT * units.counts @ moves)
    moves, root = moves @ turn, root @ turn
    spread = ratios.clip(1)[:, None] * np.eye(ratios.shape[1]) + root.mT @ found.bias @ root
    inverse, values = np.linalg.inv(spread), found.values[:, None] @ root
    statistic = (values @ inverse @ values.mT)[:, 0, 0]
    # Hotelling's correction, for a covariance that rests on few effective units.
    shares = (moves @ inverse * moves).sum(axis=2)
    effective = np.minimum(df * (df + 2) / (shares**2 @ units.counts + 1e-300), units.freedom)
    freedom = np.maximum(effective - df + 1, 3)
    scaled = statistic / df.clip(1) * freedom / (freedom + df - 1)
    pvalue = np.where(df > 0, scipy.special.fdtrc(df.clip(1), freedom, scaled), 1.0)
    return Tests(statistic, df, freedom, pvalue)


@dataclass(frozen=True)
class Influence:
    """The linearised fit as least squares with unit noise, with a few rows for each real one."""

    local: Linearization
    x: Floats  # (n, p) standardised
    basis: Floats  # (p, d)
    variances: Floats  # of each column's loadings; 0 for one that is not in the fit
    inflation: Floats  # of each column's variance by the others

    @cached_property
    def _whitened(self) -> tuple[Floats, Floats]:
        """Roots of the rows' information (n, k, d), and their residuals (n, k)."""
        local, weights = self.local, self.local.rows.weights[:, None]
        sizes, axes = np.linalg.eigh(local.information)
        rank = min(local.eta.shape[1], sizes.shape[1])
        sizes, axes = sizes[:, -rank:].clip(0), axes[:, :, -rank:]
        # With these signs, rows whose responses err alike have like residuals.
        axes = axes * np.where(local.slopes[:, :1] @ axes < 0, -1, 1)
        sizes += 1e-14 * sizes.mean() + 1e-200
        room = np.sqrt(1 - local.rows.design.row_leverages(local.smoother.leverages[:, 0]))
        gradients = (local.gradients[:, None] @ axes)[:, 0] / room.clip(0.2)[:, None]
        dispersion = 1.0
        if local.likelihood.has_dispersion:
            dispersion = (weights * gradients**2).sum() / (weights * sizes).sum() + 1e-14
        roots = axes.mT * np.sqrt(weights * sizes / dispersion)[:, :, None]
        return roots, gradients * np.sqrt(weights / sizes / dispersion)

    def _design(self, columns: Ints) -> Floats:
        """(rows, d, columns)."""
        roots, x = self._whitened[0], self.local.efficient(self.x[:, columns])
        n, k, d = roots.shape
        return (roots[:, :, :, None] * x[:, None, None]).reshape(n * k, d, len(columns))

    @cached_property
    def _kept(self) -> Ints:
        return np.flatnonzero(self.variances)

    @cached_property
    def _spreads(self) -> Floats:
        """Prior standard deviations, widened so that an overshrunk term does not bias others.

        A term that others nearly determine may have a larger loading, which theirs cancel.
        """
        kept = self.variances[self._kept].clip(max=_FLAT_VARIANCE)
        added = self.inflation[self._kept] * kept.sum() / max(len(kept), 1)
        return np.sqrt(kept + added.clip(max=_FLAT_VARIANCE))

    @cached_property
    def _decomposition(self) -> tuple[Floats, ...]:
        """The SVD of the design times the prior's spreads, and the working response."""
        design, residuals = self._design(self._kept), self._whitened[1].ravel()
        response = residuals + np.tensordot(design, self.basis[self._kept].T, 2)
        return *np.linalg.svd((design * self._spreads).reshape(len(design), -1), False), response

    @cached_property
    def _hat_root(self) -> Floats:
        left, sizes = self._decomposition[:2]
        return left * (sizes / np.sqrt(1 + sizes**2))

    @cached_property
    def units(self) -> Units:
        return self.local.rows.design.variance_units(self.local.rows.subjects)

    @cached_property
    def _residuals(self) -> Floats:
        hat, response = self._hat_root, self._decomposition[-1]
        return response - hat @ (hat.T @ response)

    @cached_property
    def _left_out(self) -> scipy.sparse.csc_array:
        """(units, rows): the residuals of one occurrence of each unit, under the fit without it."""
        labels = np.repeat(self.units.labels, self._whitened[1].shape[1])
        repeats = self.units.repeats
        residuals = left_out_residuals(self._hat_root, self._residuals[:, None], labels, repeats)[
            :, 0
        ]
        parts = np.repeat(self.units.parts, self._whitened[1].shape[1])
        entries = residuals / repeats[labels], parts, np.arange(len(labels) + 1)
        return scipy.sparse.csc_array(entries)

    def _moves(self, gains: Floats) -> Floats:
        return self.units.contrasts(self._left_out @ gains)

    @cached_property
    def _noise(self) -> float:
        """Of one row, if the rows were independent. Fitting the loadings hides some of it."""
        design, sizes = self.local.rows.design, self._decomposition[1]
        ones = np.ones((len(design.weights), 1))
        noise = design.rowwise.process_variances(ones)[0] / design.size
        if not self.local.likelihood.has_dispersion:
            return float(noise)
        return float(noise / max(1 - (sizes**2 / (1 + sizes**2)).sum() / design.size, 0.05))

    def _plain(self, gains: Floats) -> Floats:
        """From gains (rows, q), roots of the model-based variance."""
        design, shape = self.local.rows.design, self._whitened[1].shape
        roots = np.sqrt(design.weights)[:, None]
        errors, by_axis = self._residuals.reshape(shape) / roots, gains.reshape(*shape, -1)
        plain = [
            design.plain_influences(by_axis[:, k] / roots, errors[:, k]) * roots
            for k in range(shape[1])
        ]
        return np.stack(plain, axis=1).reshape(gains.shape) * np.sqrt(self._noise)

    def estimates(self, sets: Ints, mixing: Floats) -> LoadingEstimates:
        """For each row of columns (m, s): their loadings times the mixing (d, k)."""
        (left, sizes, right, response), (m, s) = self._decomposition, sets.shape
        columns, d = sets.ravel(), len(mixing)
        design, is_kept = self._design(columns), self.variances[columns] > 0
        places, spreads = np.searchsorted(self._kept, columns[is_kept]), np.zeros(len(columns))
        spreads[is_kept] = self._spreads[places]
        # Each column's residual on the fit. That of a column in the fit comes from the SVD,
        # because subtracting its fitted part would cancel to rounding error.
        partial, hat = design.copy(), self._hat_root
        projections = np.tensordot(hat, design[:, :, ~is_kept], (0, 0))
        partial[:, :, ~is_kept] -= np.tensordot(hat, projections, 1)
        own = right.reshape(len(sizes), d, len(self._kept))[:, :, places] / spreads[is_kept]
        partial[:, :, is_kept] = np.tensordot(left * (sizes / (1 + sizes**2)), own, 1)

        def by_set(values: Floats) -> Floats:
            mixed = np.einsum("ndms,dk->mnks", values.reshape(-1, d, m, s), mixing)
            return mixed.reshape(m, len(values), -1)

        design, partial = by_set(design), by_set(partial)
        information = partial.mT @ design
        inverse = np.linalg.pinv((information + information.mT) / 2, 1e-10, True)
        gains = partial @ inverse
        plain = gains.mT @ gains
        prior_variances = np.tile(spreads.reshape(m, s) ** 2, mixing.shape[1])
        prior = prior_variances[:, None] * np.eye(plain.shape[1])
        bias = symmetric_root(inverse - plain - prior)
        by_row = gains.swapaxes(0, 1).reshape(len(response), -1)
        moves, roots = (
            each.reshape(len(each), m, -1).swapaxes(0, 1)
            for each in (self._moves(by_row), self._plain(by_row))
        )
        return LoadingEstimates(response @ gains, moves, roots, bias @ bias.mT)

    def of_sums(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """For sums of all the loadings with these weights (k, p), on each axis: what widening the
        prior changes (1, k, d), and the `moves` (units, k, d) and `gains` (rows, k, d)."""
        (left, sizes, right, response), d = self._decomposition, self.basis.shape[1]
        sums = right.reshape(len(sizes), d, -1) @ (weights[:, self._kept] * self._spreads).T
        gains = left * (sizes / (1 + sizes**2)) @ sums.mT.reshape(len(sizes), -1)
        # Under a weak link even the wide prior shrinks all the loadings by a common factor.
        index = response - self._whitened[1].ravel()
        scale = index @ self._residuals / (index @ index + 1e-300)
        change = response @ gains - (1 - scale) * (weights @ self.basis).ravel()
        shape = -1, len(weights), d
        moves, roots = self._moves(gains), self._plain(gains)
        return change.reshape(shape), moves.reshape(shape), roots.reshape(shape)

    def by_size(self, sets: list[Ints], mixing: Floats) -> Iterator[tuple[Ints, LoadingEstimates]]:
        """Some of the sets that have columns, and their estimates, until all are done."""
        sizes = np.array([len(each) for each in sets])
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            entries = len(alike) * size * self._whitened[0].size
            for some in np.array_split(alike, min(1 + entries // _BLOCK_ENTRIES, len(alike))):
                yield some, self.estimates(np.array([sets[j] for j in some]), mixing)

    def tests(self, sets: list[Ints], n_axes: int) -> Tests:
        """That each set's loadings are 0 on the leading axes; NaN for a set without columns."""
        found = np.full((len(Tests._fields), len(sets)), np.nan)
        for some, estimates in self.by_size(sets, self.local.axes[:, :n_axes]):
            found[:, some] = wald_tests(estimates, self.units.first_stage)
        return Tests(*found)
