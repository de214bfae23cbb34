"""An outcome's link at given scores: a line in all of x, plus a kernel function of the scores.

The line has a flat prior unless the table is wide. The marginal likelihood chooses the prior
variances of the other columns, and leaves the kernel part out unless the rows speak for it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kdrstat._families.outcomes import Outcome
from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._row_caps import TEST_ROWS
from kdrstat._sampling.design import SamplingDesign
from kdrstat._smoothing.kernel_regression import LinkPrior
from kdrstat._variance.jacobian import Jacobian, KernelFeatures, Points
from kdrstat._variance.prior_variances import Evidence, Marginal, RidgeFactors, narrowed
from kdrstat._variance.working_weights import VarianceFunction

# A prior standard deviation, in standard errors, that shrinks nothing.
FLAT = 1e5
# What a curve of one variable, and the kernel part, must gain in log likelihood.
_LEAST_GAIN, _LEAST_KERNEL_GAIN = 1.0, 2.0
_MOST_STEPS, _CONVERGED = 40, 1e-3
# The prior standard deviation of a change in a direction, whose own length is 1. For loadings and
# tests it is nearly flat. For means it is about the error of a fitted direction.
_CHANGE, _CHANGE_FOR_MEANS = 2.0, 0.3
_UNDERSMOOTHING = 4.0
_PLAIN = VarianceFunction()


class IndexPrior(NamedTuple):
    """What the regression takes from a fit, apart from its scores. Each array is (p,)."""

    kernels: list[LinkPrior]  # to choose from
    is_used: np.ndarray  # whether a column of x is in the regression
    is_flat: np.ndarray  # whether its slope has a flat prior
    is_loaded: np.ndarray  # whether it has loadings
    are_cosines: np.ndarray
    are_bumps: np.ndarray
    spreads: Floats  # the relative prior standard deviations of the other slopes
    fitted_sizes: Floats  # the fit's own prior standard deviations of the loadings
    # Whether the last step keeps Firth's penalty. A mean is better without, but a logit runs off.
    keeps_penalty: bool
    is_for_means: bool

    @property
    def n_plain(self) -> int:
        """The loadings of a direction, apart from those of cosines and bumps; at least 1."""
        return max(np.sum(self.is_used & self.is_loaded & ~self.are_cosines & ~self.are_bumps), 1)

    @property
    def loading_sizes(self) -> Floats:
        """The standard deviation of each loading in a random direction."""
        return np.where(self.are_bumps, self.fitted_sizes, self.n_plain**-0.5)

    def change_spreads(self, dispersion: float) -> Floats:
        """Of delta for each loaded column, in standard deviations of the noise."""
        change = _CHANGE_FOR_MEANS if self.is_for_means else _CHANGE
        sizes = self.loading_sizes[self.is_used & self.is_loaded]
        return np.minimum(change * sizes / dispersion**0.5, FLAT / 10)


def pearson_dispersion(
    outcome: Outcome, ridge: RidgeFactors, response: Floats, design: SamplingDesign
) -> float:
    """The mean squared residual over the share of the rows' freedom that is left; or 1 if known."""
    if outcome.has_unit_dispersion:
        return 1.0
    freedom = max(design.n_rows - ridge.leverages.sum(), 1e-6)
    squares = (ridge.residuals(response) ** 2).sum()
    return float(squares / design.size * design.n_rows / freedom) + 1e-200


class _Blocks(NamedTuple):
    """The positions of the linear columns: those with a flat prior, and groups that are shrunk."""

    flat: Ints
    shrunk: list[Ints]
    relative: Floats  # the relative prior standard deviation of each column

    @classmethod
    def of(cls, points: Points, prior: IndexPrior) -> "_Blocks":
        used, fixed = prior.is_used, 1 + points.covariates.shape[1]
        kinds = np.select([prior.is_flat, prior.are_cosines, prior.are_bumps], [0, 2, 4], 3)[used]
        kinds = np.r_[np.zeros(fixed), np.ones(points.cosines.shape[1]), kinds]
        relative = np.r_[np.ones(fixed + points.cosines.shape[1]), prior.spreads[used]]
        groups: list[Ints] = [
            np.flatnonzero(kinds == k) for k in (4, 3, 2, 1) if (kinds == k).any()
        ]
        return cls(np.flatnonzero(kinds == 0), groups, relative)


@dataclass(frozen=True)
class LinkFit:
    """It holds no rows. Its arrays have an entry for each of the Jacobian's columns but delta's."""

    jacobian: Jacobian
    spreads: Floats  # the prior's standard deviations, in those of the noise
    doubts: Floats  # the same, but not 0 for a part that was left out and may still be there
    shrunk: Ints  # the columns of the line, other than cosines and bumps, whose prior is not flat
    variance: VarianceFunction = _PLAIN
    dispersion: float = 1.0

    @classmethod
    def of(
        cls, outcome: Outcome, points: Points, design: SamplingDesign, prior: IndexPrior
    ) -> "LinkFit":
        line, blocks = np.flatnonzero(prior.is_used), _Blocks.of(points, prior)
        straight = KernelFeatures.of(prior.kernels[0]._replace(curved=0), points)
        eta = outcome.scale.start(outcome.values, trials := design.weights * outcome.precisions)
        spreads = np.zeros(len(blocks.relative))
        spreads[blocks.flat] = FLAT / np.sqrt(
            trials @ outcome.scale.slope(outcome.scale.unlinked(eta))
        )
        is_shrunk = ~(prior.is_flat | prior.are_cosines | prior.are_bumps)
        shrunk = len(spreads) - len(line) + np.flatnonzero(is_shrunk[line])
        found = cls(Jacobian(line, line[:0], straight, 0 * spreads), spreads, spreads, shrunk)
        found, eta = found._iterated(outcome, points, design, eta)
        rows, sample = design.tuning_sample(TEST_ROWS) or (slice(None), design)
        tuning = _Tuning(outcome.take(rows), points.take(rows), sample, prior, blocks)
        # Weights that depend on the fit get a second round. A linear method keeps its family's.
        for _ in range(1 if outcome.scale.is_identity else 2):
            function = _PLAIN
            if prior.kernels[0].curved and not outcome.scale.is_identity:
                function = VarianceFunction.of(tuning.outcome, eta[rows], sample.weights)
            found, eta = tuning(found, eta[rows], function)._iterated(outcome, points, design, eta)
        return found

    def with_fewer(
        self, outcome: Outcome, points: Points, design: SamplingDesign, prior: IndexPrior
    ) -> "LinkFit":
        """The link under the same variances, fitted to the columns that the prior still uses."""
        old, kept = self.jacobian, np.ones(len(self.spreads), dtype=bool)
        kept[old.line_columns] = prior.is_used[old.line]
        line, loaded = (each[prior.is_used[each]] for each in (old.line, old.loaded))
        shrunk = (np.cumsum(kept) - 1)[self.shrunk[kept[self.shrunk]]]
        jacobian = Jacobian(line, loaded, old.features, old.fitted[kept])
        found = LinkFit(jacobian, self.spreads[kept], self.doubts[kept], shrunk, self.variance)
        return found._iterated(outcome, points, design, old.at(points).eta)[0]

    def _loss(self, outcome: Outcome, weights: Floats, columns: Floats, fitted: Floats) -> float:
        """Minus the penalised quasi-likelihood."""
        eta = columns @ fitted
        penalty = ((fitted / np.where(self.spreads > 0, self.spreads, np.inf)) ** 2).sum() / 2
        return float(weights @ (outcome.scale.cumulant(eta) - outcome.values * eta) + penalty)

    def _iterated(
        self, outcome: Outcome, points: Points, design: SamplingDesign, eta: Floats
    ) -> tuple["LinkFit", Floats]:
        """The fit under this prior by iteratively reweighted least squares, and its eta.

        Firth's penalty keeps it finite if classes are separable or a group has no events. It adds
        half of each row's leverage to the row's events, and as much to any failures.
        """
        columns = np.hstack([self.jacobian.linear(points), self.jacobian.features(points)])
        scale, padded = outcome.scale, outcome
        # Each step is halved until it improves on the last, and the first on a constant.
        fitted: Floats = np.eye(1, len(self.spreads))[0] * np.average(eta, weights=design.weights)
        for step in range(_MOST_STEPS):
            precisions, response = self.variance.working_rows(padded, eta)
            roots = np.sqrt(design.weights * precisions)
            ridge = RidgeFactors.of(columns * roots[:, None], self.spreads)
            tried, leverages = ridge.coefficients(roots * response), ridge.leverages
            gain = ((roots * (columns @ tried - eta)) ** 2).sum() / 2
            loss = partial(self._loss, padded, roots**2 / scale.slope(scale.unlinked(eta)), columns)
            for _ in range(0 if scale.is_identity else _MOST_STEPS):
                if loss(tried) <= loss(fitted) + _CONVERGED:
                    break
                tried = (tried + fitted) / 2
            fitted, eta = tried, columns @ tried
            if scale.is_identity or (step and gain < _CONVERGED):
                break
            added = leverages / (design.weights * outcome.precisions + 1e-300)
            growth = 1 + added / scale.most
            padded = Outcome(
                (outcome.values + added / 2) / growth, scale, outcome.precisions * growth
            )
        dispersion = pearson_dispersion(outcome, ridge, roots * response, design)
        return replace(
            self, jacobian=replace(self.jacobian, fitted=fitted), dispersion=dispersion
        ), eta


@dataclass
class _Tuning:
    """The choice of the prior, on rows whose weights say how much they know."""

    outcome: Outcome
    points: Points
    design: SamplingDesign
    prior: IndexPrior
    blocks: _Blocks

    def _loadings_cost(self, index: Marginal, slopes: Floats, roots: Floats) -> float:
        """Occam's factor for the loadings of an index model whose link has these slopes (n, d).

        A test must allow for any direction. A mean pays only for those that the fit's prior allows.
        """
        loaded = self.prior.is_used & self.prior.is_loaded
        spreads = self.prior._replace(is_for_means=False).change_spreads(index.dispersion)
        if self.prior.is_for_means:
            spreads = spreads.clip(max=self.prior.fitted_sizes[loaded] / index.dispersion**0.5)
        return index.occam(row_products(slopes * roots, self.points.x[:, loaded] * spreads))

    def _kernel_evidence(
        self, features: KernelFeatures, others: Marginal, index: Marginal, roots: Floats
    ) -> Evidence:
        """The loadings were fitted to suit a curve. So its gain is less Occam's factor for them,
        beyond that under a straight link. The last columns of `index` are the scores."""
        found = others.evidence(block := features(self.points) * roots)
        if found.gain < _LEAST_KERNEL_GAIN or not (self.prior.is_used & self.prior.is_loaded).any():
            return found
        spread, d, m = np.sqrt(found.likeliest), self.points.scores.shape[1], block.shape[1]
        curved, unit = index.joined(block * spread), index.columns[0, 0] / roots[0, 0]
        coefficients = curved.coefficients
        slopes = features.slopes(*features.gram(self.points), coefficients[-m:] * spread)
        straight = 0 * slopes + unit * index.coefficients[-d:]
        cost = self._loadings_cost(curved, slopes + unit * coefficients[-m - d : -m], roots)
        return found._replace(gain=found.gain - cost + self._loadings_cost(index, straight, roots))

    def __call__(self, fit: LinkFit, eta: Floats, function: VarianceFunction) -> LinkFit:
        """Each variance in turn is chosen given the others."""
        points, blocks, design = self.points, self.blocks, self.design
        jacobian = fit.jacobian
        precisions, response = function.working_rows(self.outcome, eta)
        roots = np.sqrt(design.weights * precisions)[:, None]
        linear, spreads = (
            jacobian.linear(points) * roots,
            fit.spreads[: len(blocks.relative)].copy(),
        )
        freedom = design.size * max(1 - len(blocks.flat) / design.n_rows, 0.01)
        flat = Marginal(
            linear[:, blocks.flat] * spreads[0],
            response * roots[:, 0],
            float(np.vdot(roots, roots)),
            None if self.outcome.has_unit_dispersion else freedom,
        )
        groups = [narrowed(linear[:, own] * blocks.relative[own]) for own in blocks.shrunk]
        scales = [spreads[own[0]] / blocks.relative[own[0]] for own in blocks.shrunk]
        for k, own in enumerate(blocks.shrunk):
            others = (each * scales[j] for j, each in enumerate(groups) if j != k)
            curve = flat.joined(*others).evidence(groups[k])
            scales[k] = np.sqrt(curve.likeliest)
            if own[0] < jacobian.line_columns.start:
                # What a covariate's curve misses is credited to the predictors, so a curve
                # that is there at all is undersmoothed.
                scales[k] *= _UNDERSMOOTHING * (curve.gain > _LEAST_GAIN)
            spreads[own] = scales[k] * blocks.relative[own]

        # The kernel part must do more than a line in the scores, which a shrunk line may miss.
        straight = flat.joined(
            points.scores * roots * spreads[0], *map(np.multiply, groups, scales)
        )
        tried = [KernelFeatures.of(kernel, points) for kernel in self.prior.kernels]
        fixed = linear[:, : 1 + points.covariates.shape[1]]
        index = replace(flat, columns=np.hstack([fixed, points.scores * roots]) * spreads[0])
        found = [self._kernel_evidence(each, straight, index, roots) for each in tried]
        best = int(np.argmax([each.gain for each in found]))
        (gain, variance, doubt), count = found[best], len(tried[best].centres)
        variance, doubt = (variance, variance) if gain > _LEAST_KERNEL_GAIN else (0.0, doubt)
        spreads, doubts = (
            np.append(spreads, np.full(count, np.sqrt(v))) for v in (variance, doubt)
        )
        loaded = np.flatnonzero(self.prior.is_used & self.prior.is_loaded & (variance > 0))
        jacobian = Jacobian(jacobian.line, loaded, tried[best], 0 * spreads)
        return LinkFit(jacobian, spreads, doubts, fit.shrunk, function)
