"""The loadings and the link, each fitted in turn with the other held.

In-sample scores are overfitted to their own rows, so the link is fitted to leave-one-out scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kdrstat._families.family import Family
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.least_squares.span import stratum_means
from kdrstat._numerics.moments import covariance, mean
from kdrstat._runtime.caching import cached_property
from kdrstat._runtime.progress import advance
from kdrstat._smoothing.evidence import HeldParts
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior, Surface
from kdrstat._smoothing.likelihood import Rows
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.loading_step import Step, gauss_newton_step
from kdrstat._smoothing.smooth import newton, retuned, smooth

_KERNEL_STEPS = _VARIANCE_UPDATES = 3
# The precisions are noisy estimates, so a richer family has to win by this factor.
LINEAR_ALLOWANCE = 1.4
# A leave-one-out shift is a linear approximation, so it is cut off at this many standard deviations
# of the scores. An axis is stretched as if it had kept at least this share of what the best kept.
_LARGEST_SHIFT, _LEAST_KEPT = 2.0, 0.3


class FixedTuning(NamedTuple):
    """What is taken out of the tuning."""

    regularization: float | None = None
    shrinkage: float | None = None
    variances: bool = False  # whether the terms keep the prior variances that they have
    landmarks: Floats | None = None  # given these, the link keeps the kernel that it has

    @property
    def holds_prior(self) -> bool:
        return self.variances or self.shrinkage is not None

    @property
    def held(self) -> HeldParts:
        return HeldParts(curved=bool(self.regularization))


class Stage(NamedTuple):
    name: str
    basis: Floats
    widths: Floats


def sphering(scores: Floats, weights: Floats) -> Floats:
    """The (d, d) matrix that whitens the scores (n, d) with the least rotation."""
    spread = covariance(scores, weights)
    units = np.sqrt(spread.diagonal()) + 1e-150
    values, axes = np.linalg.eigh(spread / units / units[:, None])
    return axes / np.sqrt(values.clip(1e-14)) @ axes.T / units[:, None]


class Round(NamedTuple):
    """The gain and the turns are those of the whole step, before any line search or damping."""

    gain: float  # of the loadings, and of the link's tuning
    turns: Floats
    length: float  # that the line search found


_NO_ROUND = Round(np.inf, np.empty(0), 1.0)


class Proposal(NamedTuple):
    local: Linearization
    step: Step  # the part that turns the subspace
    whole: Step

    @property
    def gain(self) -> float:
        """In log likelihood. It is half the squared length of the gradient, in standard errors."""
        return self.local.gain(self.step.score_changes) / self.step.dispersion

    @property
    def turns(self) -> Floats:
        """How far each axis would turn, in degrees; the most informative comes first."""
        squares = mean((self.step.score_changes @ self.local.axes) ** 2, self.local.rows.weights)
        return np.degrees(np.arctan(np.sqrt(squares)))


@dataclass(frozen=True)
class IndexModel:
    """A state of the search."""

    x: Floats  # (n, p) standardised
    weights: Floats
    terms: Ints  # each column's flat position in the variances
    cells: Ints  # equal for the observations that have the same x
    alone: Callable[[], Floats]  # the columns' marginal tests, which only the prior's updates need
    rows: Rows
    family: Family
    kernel: LinkPrior
    link: Surface
    basis: Floats  # (p, d), whose scores are uncorrelated with variance 1
    variances: Floats  # of each term's loadings
    fixed: FixedTuning
    one_minus_leverage: Floats | float = 1.0  # of each row, in the link's regression
    step: Step | None = None  # the step that led to this state
    last_round: Round = _NO_ROUND
    path: tuple[Stage, ...] = ()

    @property
    def d(self) -> int:
        return self.basis.shape[1]

    @property
    def n_loadings(self) -> float:
        return self.step.n_loadings if self.step else 0.0

    @cached_property
    def scores(self) -> Floats:
        return self.x @ self.basis

    @property
    def left_out(self) -> Floats:
        """Each observation's scores, as fitted without it."""
        return self.scores + self.step.shifts if self.step else self.scores

    def linearized(self, scores: Floats) -> Linearization:
        return Linearization(scores, self.rows, self.family, self.kernel, self.link)

    def recorded(self, stage: str) -> "IndexModel":
        return replace(self, path=(*self.path, Stage(stage, self.basis, self.kernel.widths)))

    def with_family(self, family: Family, rows: Rows) -> "IndexModel":
        """The state under another family, with a link fitted under the present kernel."""
        found = newton(KernelBasis(rows.points(self.left_out), self.kernel), rows, family)
        family, link = found.likelihood, found.surface
        return replace(self, rows=rows, family=family, link=link, last_round=_NO_ROUND)

    def with_tuning_held(self) -> "IndexModel":
        landmarks = self.kernel.landmarks(self.rows.points(self.left_out))
        return replace(self, fixed=self.fixed._replace(variances=True, landmarks=landmarks))

    def with_refitted_link(
        self, eta: Floats | None = None, max_steps: int = _KERNEL_STEPS
    ) -> "IndexModel":
        """Refit the kernel, the link and the family's features to the leave-one-out scores."""
        rows, kernel, points = self.rows, self.kernel, self.rows.points(self.left_out)
        if self.fixed.regularization:
            kernel = kernel._replace(curved=1 / (self.fixed.regularization * self.weights.sum()))
        if eta is None:
            eta = self.link(points)
        if (landmarks := self.fixed.landmarks) is not None:
            found = newton(KernelBasis(points, kernel, landmarks), rows, self.family, eta)
        else:
            found = retuned(points, rows, self.family, kernel, eta, self.fixed.held, max_steps)
        family, link = found.likelihood.learned(rows, found.regression), found.surface
        if family is not found.likelihood:
            coefficients = found.regression.coefficients(family.contrast_targets(rows.y))
            link = found.regression.features.surface(coefficients)
        return replace(
            self,
            family=family,
            kernel=found.kernel,
            link=link,
            one_minus_leverage=1 - found.regression.leverages.mean(axis=1, keepdims=True),
            last_round=self.last_round._replace(gain=self.last_round.gain + found.gain),
        )

    def _step(self, local: Linearization, n_updates: int) -> Step:
        advance()
        problem = local, local.adjusted(self.x), self.basis, self.terms, self.variances
        shrinkage = self.fixed.shrinkage if n_updates else None
        shifts = self.step.shifts if self.step else None
        tuning = shrinkage, n_updates, shifts, self.alone() if n_updates else None
        return gauss_newton_step(*problem, self.one_minus_leverage, *tuning)

    def _line_search(self, local: Linearization, step: Step) -> float:
        """The first of the lengths 1, 1/2, ..., 1/16 that does not raise the cost; or 0."""

        def cost(length: float) -> float:
            eta = (
                local.link(_shifted_points(local, length * step.score_changes))
                if length
                else local.eta
            )
            squares = ((self.basis + length * step.change) @ local.axes) ** 2 @ step.dispersions
            penalty = squares @ (1 / step.variances.take(self.terms)) / 2
            loss = self.rows.weights @ self.family.loss(self.rows.y, eta)
            return float(loss + penalty)

        before = cost(0)
        return next((float(each) for each in 0.5 ** np.arange(5) if cost(each) <= before), 0.0)

    def _orthogonal_part(self, local: Linearization, step: Step) -> Step:
        """The step without its part within the subspace, which a refitted link would undo."""
        weighted = self.scores.T * self.weights
        within = np.linalg.solve(weighted @ self.scores, weighted @ (self.x @ step.change))
        # The prior shrinks each axis. It is stretched back to its old length, and so are its step
        # and the prior. Otherwise a start that fits its own rows too well would never move.
        kept = 1 + ((within @ local.axes) * local.axes).sum(axis=0)
        most = np.clip(kept.max(), 1e-3, 1)
        rescaling = local.axes / kept.clip(_LEAST_KEPT * most, 1) @ local.axes.T
        # Rows with the same x share one shift, or it would leak their responses to the link.
        shifts = (step.shifts @ rescaling).clip(-_LARGEST_SHIFT, _LARGEST_SHIFT)
        change = (step.change - self.basis @ within) @ rescaling
        return step._replace(
            change=change,
            variances=step.variances / (1 if self.fixed.holds_prior else most**2),
            score_changes=local.adjusted(self.x @ change),
            shifts=stratum_means(shifts, self.cells, self.weights),
        )

    def proposal(self) -> Proposal:
        """The Gauss-Newton step in the loadings, with their prior variances updated."""
        local = self.linearized(self.scores)
        whole = self._step(local, 0 if self.fixed.variances else _VARIANCE_UPDATES)
        return Proposal(local, self._orthogonal_part(local, whole), whole)

    def moved(self, proposal: Proposal, damping: float = 1.0) -> "IndexModel":
        """The state after this multiple of the step, with the link fitted again."""
        local, step, whole = proposal
        if (length := self._line_search(local, whole)) < 1:
            step = self._orthogonal_part(local, whole._replace(change=length * whole.change))
        change, shifts, share = damping * step.change, step.shifts, min(damping, 1)
        if self.step:
            shifts = share * shifts + (1 - share) * self.step.shifts
        scale = sphering(self.x @ (self.basis + change), self.weights)
        moved = replace(
            self,
            kernel=self.kernel._replace(metric=np.linalg.solve(scale, self.kernel.metric)),
            basis=(self.basis + change) @ scale,
            variances=step.variances**share * self.variances ** (1 - share),
            step=step._replace(shifts=shifts @ scale),
            last_round=Round(proposal.gain, proposal.turns, length),
        )
        left_out = _shifted_points(local, damping * step.score_changes + shifts[self.rows.subjects])
        return moved.with_refitted_link(local.link(left_out))

    def held_step(self) -> Step:
        """A step in the loadings, with the link and the prior held."""
        local = self.linearized(self.scores)
        return self._orthogonal_part(
            local, replace(self, one_minus_leverage=local.one_minus_leverage)._step(local, 0)
        )

    def after_efficient_steps(self, n_steps: int) -> "IndexModel":
        """Alternate a refit of the link with an efficient-score step, with the tuning held."""
        index, landmarks = self, self.kernel.landmarks(self.rows.points(self.scores))
        for _ in range(n_steps):
            points, rows, kernel = self.rows.points(index.scores), self.rows, self.kernel
            features = KernelBasis(points, kernel, landmarks)
            found = newton(features, rows, index.family, index.link(points))
            family, link = found.likelihood, found.surface
            local = Linearization(index.scores, rows, family, kernel, link, found.regression)
            problem = local, local.efficient(self.x), index.basis, self.terms, self.variances
            step = index._orthogonal_part(
                local, gauss_newton_step(*problem, local.one_minus_leverage, None, 0)
            )
            index = replace(index, family=family, link=link, basis=index.basis + step.change)
        return index

    @property
    def _chi_squares(self) -> Floats:
        """The precision of each axis, less what learning the family's features finds in noise.

        That is (sqrt(k) + sqrt(m))^2, the largest squared singular value of a random matrix of k
        features by m loadings.
        """
        count = self.family.n_learned
        chance = (count**0.5 + (self.n_loadings / self.d) ** 0.5) ** 2 if count else 0
        return (self.linearized(self.left_out).chi_squares(self.one_minus_leverage) - chance).clip(
            0
        )

    def simplified(self, family: Family, rows: Rows) -> "IndexModel":
        """The state under this simpler family if it locates the axes as precisely; else self."""
        simple = self.with_family(family, rows).with_refitted_link(max_steps=10)
        own = np.log1p(self._chi_squares / LINEAR_ALLOWANCE).sum()
        return simple if np.log1p(simple._chi_squares).sum() >= own else self

    def last_axis_gain(self) -> float:
        """The log Bayes factor for the least informative axis, less its overfitting.

        That is 1/2 for each of its loadings and, if d is 1, for each learned feature weight.
        """
        local = self.linearized(self.left_out)
        other_axes = local.axes[:, :-1]
        left, inverse_widths, _ = np.linalg.svd(
            other_axes.T @ self.kernel.metric, full_matrices=False
        )

        whole = newton(KernelBasis(local.points, self.kernel), self.rows, self.family, local.eta)
        points = self.rows.points(local.scores @ other_axes)
        kernel = self.kernel._replace(metric=left * inverse_widths)
        reduced = smooth(points, self.rows, self.family, kernel, self.fixed.held)
        n_searched = self.n_loadings / self.d + self.family.n_learned * (self.d == 1)
        return whole.gain_over(reduced) - n_searched / 2


def _shifted_points(local: Linearization, score_changes: Floats) -> Floats:
    points = local.points.copy()
    points[:, : score_changes.shape[1]] += score_changes
    return points
