"""A smooth function of the scores, which can be applied to new rows."""

from typing import NamedTuple, TypeVar

import numpy as np

from kdrstat._data.observations import Observations, Predictors
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.whitening import Affine
from kdrstat._smoothing.evidence import first_kernel
from kdrstat._smoothing.kernel_regression import LinkPrior, Surface
from kdrstat._smoothing.likelihood import Likelihood, Rows, group_points
from kdrstat._smoothing.smooth import Smooth, smooth

# A curved link is used up to this many standard deviations beyond the fitted scores.
SCORE_MARGIN = 0.25
# The slope at the edge is measured over these shares of the way back to the centre.
_STRETCHES = 0.1, 0.5, 1
_LEAKED = 3.0  # in log likelihood: a greater advantage of left-out scores is suspect

Law = TypeVar("Law", bound=Likelihood)


class Link(NamedTuple):
    centre: Floats
    matrix: Floats  # from the centred predictors to the scores
    low: Floats
    high: Floats
    group_points: Floats
    surface: Surface
    extends: bool = True  # whether its trend goes on beyond the bounds, or it is held there

    def points(self, new: Predictors) -> Floats:
        scores = Affine(self.centre, self.matrix)(new.x).clip(self.low, self.high)
        return np.hstack([scores, new.covariates(self.group_points)])

    def __call__(self, new: Predictors) -> Floats:
        return self.at(self.points(new), self.excess(new))

    def excess(self, new: Predictors) -> Floats:
        """How far the scores lie beyond their bounds."""
        scores = Affine(self.centre, self.matrix)(new.x)
        return scores - scores.clip(self.low, self.high)

    def at(self, points: Floats, excess: Floats) -> Floats:
        """The values at bounded points, continued in a straight line over the excess.

        Its slope is the smaller of those over a short and a long stretch inside the edge, and 0 if
        their signs differ. So a straight trend goes on, and one that levels off stays level.
        """
        values, beyond = self.surface(points), np.flatnonzero(excess.any(axis=1) & self.extends)
        if len(beyond):
            edge, steps = points[beyond], np.zeros_like(points[beyond])
            steps[:, : excess.shape[1]] = excess[beyond]
            # The way from the centre to the edge, in multiples of the excess.
            way = ((edge * steps).sum(axis=1) / (steps**2).sum(axis=1))[:, None]
            short, long, whole = (
                (values[beyond] - self.surface(edge - share * way * steps)) / (share * way)
                for share in _STRETCHES
            )
            slopes = np.median([0 * short, short, long], axis=0)
            values[beyond] += slopes * (slopes * whole / (whole**2 + 1e-300)).clip(0, 1)
        return values

    def shifted(self, amounts: Floats) -> "Link":
        """The link with these amounts added to its values."""
        return self._replace(surface=self.surface.scaled(np.ones(len(amounts)), amounts))

    def trend(self, new: Predictors) -> Floats:
        """What the tangent at the edge would add to the link, for scores beyond their bounds."""
        excess = self.excess(new)
        added, beyond = np.zeros((len(excess), len(self.surface.intercept))), excess.any(axis=1)
        if beyond.any():
            slopes = self.surface.with_slopes(self.points(new)[beyond], excess.shape[1])[1]
            added[beyond] = np.einsum("nrd,nd->nr", slopes, excess[beyond])
        return added


def _extra_loss(found: Smooth, points: Floats) -> float:
    """The loss at these points less that at the link's own, in log likelihood."""
    rows, likelihood = found.rows, found.likelihood
    own, other = (
        rows.weights @ likelihood.loss(rows.y, eta) for eta in (found.eta, found.surface(points))
    )
    return float(other - own) / found.dispersion


class ScoredRows(NamedTuple):
    """Observations with scores of variance 1, on which links are fitted."""

    data: Observations
    scoring: Affine
    scores: Floats  # leave-one-out if the method has them, so that they resemble new rows'
    kernel: LinkPrior | None  # to start from, or to keep if it is straight
    table: Observations  # the whole table, which has every class and group
    means_only: bool = False  # so that the spread of a number need not be modelled
    stored_groups: Floats | None = None  # the groups' coordinates, if a fit has fixed them

    @property
    def groups(self) -> Floats:
        return group_points(self.table) if self.stored_groups is None else self.stored_groups

    @property
    def is_straight(self) -> bool:
        return self.kernel is not None and not self.kernel.curved

    def smooth(self, rows: Rows, likelihood: Law) -> Smooth[Law]:
        start = first_kernel(rows, self.scores.shape[1])
        if self.kernel is not None:
            is_alike = len(self.kernel.scales) == len(start.scales)
            scales = self.kernel.scales if is_alike else start.scales
            start = self.kernel._replace(scales=scales, warps=start.warps)
        found = smooth(rows.points(self.scores), rows, likelihood, start)
        fitted = rows.points(self.scoring(self.data.x))
        # Leaving a row out cannot make it easier to predict. Where the scores are nearly discrete
        # it seems to, because the link reads each row's response from its shift.
        if _extra_loss(found, fitted) > _LEAKED:
            unshifted = smooth(fitted, rows, likelihood, start)
            return unshifted if found.gain_over(unshifted) > 0 else found
        return found

    def link(self, surface: Surface) -> Link:
        margin = np.inf if self.is_straight else SCORE_MARGIN
        low, high = self.scores.min(axis=0) - margin, self.scores.max(axis=0) + margin
        return Link(*self.scoring, low, high, self.groups, surface)
