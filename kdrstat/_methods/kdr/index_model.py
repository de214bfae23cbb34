"""The loadings and the link, each fitted in turn with the other held.

In-sample scores are overfitted to their own rows, so the link is fitted to leave-one-out scores.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdrstat._families.family import Family
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.least_squares.span import stratum_means
from kdrstat._numerics.moments import covariance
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
# of the scores. An axis is rescaled as if it had kept at least this share of its length.
_LARGEST_SHIFT, _LEAST_KEPT = 2.0, 0.3


class FixedTuning(NamedTuple):
    """What the user has taken out of the tuning."""

    regularization: float | None = None
    shrinkage: float | None = None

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


@dataclass(frozen=True)
class IndexModel:
    """A state of the search."""

    x: Floats  # (n, p) standardised
    weights: Floats
    terms: Ints  # each column's flat position in the variances
    cells: Ints  # equal for the observations that have the same x
    rows: Rows
    family: Family
    kernel: LinkPrior
    link: Surface
    basis: Floats  # (p, d), whose scores are uncorrelated with variance 1
    variances: Floats  # (terms, 2): of the loadings of each term's linear part and cosines
    fixed: FixedTuning
    one_minus_leverage: Floats | float = 1.0  # of each row, in the link's regression
    step: Step | None = None  # the step that led to this state
    gain: float = np.inf  # in log likelihood, of the last round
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
        return replace(self, rows=rows, family=found.likelihood, link=found.surface)

    def with_refitted_link(
        self, eta: Floats | None = None, max_steps: int = _KERNEL_STEPS
    ) -> "IndexModel":
        """Refit the kernel, the link and the family's features to the leave-one-out scores."""
        rows, kernel, points = self.rows, self.kernel, self.rows.points(self.left_out)
        if self.fixed.regularization:
            kernel = kernel._replace(curved=1 / (self.fixed.regularization * self.weights.sum()))
        if eta is None:
            eta = self.link(points)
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
            gain=self.gain + found.gain,
        )

    def _step(self, local: Linearization, n_updates: int) -> Step:
        advance()
        problem = local, local.adjusted(self.x), self.basis, self.terms, self.variances
        shrinkage = self.fixed.shrinkage if n_updates else None
        return gauss_newton_step(*problem, self.one_minus_leverage, shrinkage, n_updates)

    def _step_halving(self, local: Linearization, step: Step) -> Step:
        """Halve the step until the penalised loss does not rise; after five trials, take none."""

        def cost(length: float) -> float:
            eta = (
                local.link(_shifted_points(local, length * step.score_changes))
                if length
                else local.eta
            )
            squares = ((self.basis + length * step.change) ** 2).sum(axis=1)
            penalty = squares @ (1 / step.variances.take(self.terms)) / 2
            loss = self.rows.weights @ self.family.loss(self.rows.y, eta)
            return loss / step.dispersion + penalty

        before = cost(0)
        length = next((each for each in 0.5 ** np.arange(5) if cost(each) <= before), 0)
        return step._replace(change=length * step.change, score_changes=length * step.score_changes)

    def _orthogonal_part(self, local: Linearization, step: Step) -> Step:
        """The step without its part within the subspace, which a refitted link would undo."""
        weighted = self.scores.T * self.weights
        within = np.linalg.solve(weighted @ self.scores, weighted @ (self.x @ step.change))
        # An axis that the prior shrinks is scaled back to its old length, and so is its step.
        kept = 1 + ((within @ local.axes) * local.axes).sum(axis=0)
        rescaling = local.axes / kept.clip(_LEAST_KEPT, 1) @ local.axes.T
        # Rows with the same x share one shift, or it would leak their responses to the link.
        shifts = (step.shifts @ rescaling).clip(-_LARGEST_SHIFT, _LARGEST_SHIFT)
        return step._replace(
            change=(step.change - self.basis @ within) @ rescaling,
            score_changes=(step.score_changes - local.points[:, : self.d] @ within) @ rescaling,
            shifts=stratum_means(shifts, self.cells, self.weights),
        )

    def _gain(self, local: Linearization, step: Step) -> float:
        """The step's gain in log likelihood: sum w s'Is / (2 dispersion), for score changes s."""
        score_changes = step.score_changes[:, None]
        squares = (score_changes @ local.information @ score_changes.mT)[:, 0, 0]
        return float(self.rows.weights @ squares) / step.dispersion / 2

    def after_one_round(self) -> "IndexModel":
        """One round: a step in the loadings and their variances, and then in the link."""
        local = self.linearized(self.scores)
        step = self._orthogonal_part(
            local, self._step_halving(local, self._step(local, _VARIANCE_UPDATES))
        )
        scale = sphering(self.x @ (self.basis + step.change), self.weights)
        moved = replace(
            self,
            kernel=self.kernel._replace(metric=np.linalg.solve(scale, self.kernel.metric)),
            basis=(self.basis + step.change) @ scale,
            variances=step.variances,
            step=step._replace(shifts=step.shifts @ scale),
            gain=self._gain(local, step),
        )
        left_out = _shifted_points(local, step.score_changes + step.shifts[self.rows.subjects])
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

    def has_converged(self, tolerance: float) -> bool:
        """The tolerance is per loading, since fitting noise gains 1/2 for each."""
        return self.gain < tolerance * (self.n_loadings + 5)

    def iterated(self, tolerance: float, most_rounds: int) -> "IndexModel":
        index = self
        for _ in range(most_rounds):
            if (index := index.after_one_round().recorded("tune")).has_converged(tolerance):
                break
        return index

    def descended(self, tolerance: float, max_steps: int) -> tuple["IndexModel", bool]:
        """Step in the loadings with the link and the prior held, and say whether they converged."""
        index, last, length = self, 0 * self.basis, 1.0
        for _ in range(max_steps):
            local = index.linearized(index.scores)
            step = index._step_halving(local, index._orthogonal_part(local, index._step(local, 0)))
            # A step that undoes most of the last one is swinging around the optimum.
            if length * np.vdot(step.change, last) < -np.vdot(last, last) / 2:
                length /= 2
            last = length * step.change
            gain = length**2 * index._gain(local, step)
            index = replace(index, basis=index.basis + last, gain=gain)
            if index.has_converged(tolerance):
                return index, True
        return index, False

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
