"""Directions refitted on resampled rows, and how far they move."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from kdrstat._checks import warn, whole_number
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.parallel import run_tasks
from kdrstat._inference.refits import Refits
from kdrstat._inference.solution import Solution
from kdrstat._methods.model import Refitter
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.subspace import principal_angles, projector_distance
from kdrstat._sample.design import N_FOLDS, Draw
from kdrstat._sample.responses import Response
from kdrstat._sample.terms import Terms
from kdrstat.exceptions import KdrstatError

DEGENERATE = (KdrstatError, np.linalg.LinAlgError)
# A subspace whose 95% angle reaches this is nearer to another than to itself.
UNSTABLE_ANGLE = 45.0
# Enough resamples of a subsample to tell which directions it determines.
_PROBING_RESAMPLES = 40

Drawer = Callable[[np.random.Generator], Draw]


def quantile(values: Floats, level: Any) -> Any:
    # Of B draws, the k-th has k / (B + 1) below it on average; numpy's default has less.
    return np.quantile(values, level, axis=0, method="weibull")


def _refit_once(refit: Refitter, response: Response, draw: Drawer, seed: Any) -> Floats | None:
    drawn = draw(np.random.default_rng(seed))
    if not response.take(drawn.rows).varies:
        return None
    try:
        with np.errstate(all="ignore"):
            basis = refit(drawn)
    except DEGENERATE:
        return None
    return basis if np.isfinite(basis).all() else None


def resampled_bases(
    refit: Refitter, response: Response, draw: Drawer, n_resamples: int, seed: int, n_jobs: Any
) -> Floats:
    """(B, p, d), each ordered by importance. Those that cannot be fitted are left out."""
    work = partial(_refit_once, refit, response, draw)
    bases = run_tasks(work, [(seed, i) for i in range(n_resamples)], n_jobs, "Bootstrap")
    kept = [basis for basis in bases if basis is not None]
    if not kept:
        raise KdrstatError(
            f"All {n_resamples} resamples were degenerate, so stability cannot be judged. "
            "Use more rows or fewer predictors."
        )
    return np.array(kept)


def _tilt(geometry: Geometry, bases: Floats, basis: Floats) -> float:
    """The tangent of the root mean square angle."""
    return float(np.tan(np.radians(np.sqrt((geometry.angle(bases, basis) ** 2).mean())))) + 1e-12


class Movement(NamedTuple):
    """Of one leading subspace, in each resample."""

    angles: Floats  # (B, k) principal angles between the scores, in radians
    distances: Floats  # between the projectors
    bases: Floats  # (B, p, k)

    @property
    def is_stable(self) -> bool:
        return bool(np.degrees(quantile(self.angles[:, 0], 0.95)) < UNSTABLE_ANGLE)


@dataclass(frozen=True, eq=False)
class Bootstrap:
    geometry: Geometry
    basis: Floats  # about which the resamples vary
    bases: Floats
    n_degenerate: int
    frequencies: Floats  # for each term, the share of the resamples in which it has a loading
    table_bases: Floats | None = None  # for a subsample: moved only as far as the table's would
    # If the resamples kept the tuning: for each leading subspace, the tangent that refits show.
    least_tilts: list[float] | None = None

    def _movement(self, bases: Floats, k: int, least_tilt: float = 0.0) -> Movement:
        bases, fitted = bases[:, :, :k], self.basis[:, :k]
        if least_tilt and (factor := least_tilt / _tilt(self.geometry, bases, fitted)) > 1:
            bases = self.geometry.tilted(bases, fitted, factor)
        angles = principal_angles(self.geometry.as_scores(bases), self.geometry.as_scores(fitted))
        return Movement(angles, projector_distance(bases, fitted), bases)

    @cached_property
    def movements(self) -> list[Movement]:
        """Of the first direction, the first two, and so on."""
        tilts = self.least_tilts or [0.0] * self.basis.shape[1]
        found = [self._movement(self.bases, k + 1, tilt) for k, tilt in enumerate(tilts)]
        if self.table_bases is None:
            return found
        # A direction that is not determined does not settle as n grows.
        return [
            self._movement(self.table_bases, k + 1) if each.is_stable else each
            for k, each in enumerate(found)
        ]

    @cached_property
    def deviations(self) -> Floats:
        """Of the loadings (B, p, d), after turning each resample's basis towards the fit's."""
        return self.geometry.aligned(self.movements[-1].bases, self.basis) - self.basis

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt((self.deviations**2).mean(axis=0))


def _frequencies(bases: Floats, terms: Terms) -> Floats:
    used = (np.bincount(terms.of_column, basis.any(axis=1), len(terms.sizes)) for basis in bases)
    return np.mean([counts > 0 for counts in used], axis=0)


def _filled(bases: Floats, solution: Solution, seed: int) -> Floats:
    """A direction that the rows say nothing about is drawn from the prior, as it could be any."""
    draws = np.random.default_rng(seed).normal(size=bases.shape) / solution.geometry.scales
    return np.where(bases.any(axis=1, keepdims=True), bases, draws)


def _jackknife_tilts(solution: Solution, refits: Refits) -> list[float]:
    """A fit to m of n rows differs from the whole fit with a variance that goes as 1/m - 1/n."""
    bases, share = np.array([each.basis for each in refits.models]), len(refits.data)
    factor = (N_FOLDS / (N_FOLDS - 1) - share / len(solution.data)) ** -0.5
    return [
        factor * _tilt(solution.geometry, bases[:, :, :k], solution.basis[:, :k])
        for k in range(1, solution.d + 1)
    ]


def bootstrap(
    solution: Solution,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
    max_rows: int | None = None,
    refits: Refits | None = None,
) -> Bootstrap:
    """Beyond `max_rows`, the resamples of a subsample stand in for the table's.

    With `refits` in folds, the resamples keep the fit's tuning, and are widened to match those.
    """
    solution.require_directions("resample")
    n_resamples = whole_number("n_resamples", n_resamples, 2)
    part = solution.data
    if max_rows and len(part) > max_rows:
        part = part.drawn(part.design.subsample(max_rows, solution.model.misfits(part)))
    refit, design = solution.estimator.refitter(part, solution.model), part.design
    warm = solution.model.warm_refitter(part) if refits or design.is_subsample else None
    run = partial(resampled_bases, response=part.response, seed=seed, n_jobs=n_jobs)
    is_probe = design.is_subsample and not refits
    count = min(n_resamples, _PROBING_RESAMPLES) if is_probe else n_resamples
    bases = run(warm if refits and warm else refit, draw=design.resample, n_resamples=count)
    if refits:
        bases[:, :, solution.model.n_determined :] = 0
    filled, frequencies = _filled(bases, solution, seed), _frequencies(bases, part.terms)
    found = Bootstrap(solution.geometry, solution.basis, filled, count - len(bases), frequencies)
    if refits:
        found = replace(found, least_tilts=_jackknife_tilts(solution, refits))
    if found.n_degenerate > count / 10:
        warn(
            f"{found.n_degenerate} of {count} resamples were degenerate and are left "
            "out, so the stability is overstated. Look for rare levels or too few rows."
        )
    if not design.is_subsample:
        return found
    refit = warm or refit
    own = solution.geometry.presented(refit(Draw(np.arange(len(part)), design.as_whole_table())))
    found = replace(found, basis=own, table_bases=filled)
    if not any(each.is_stable for each in found.movements):
        return found
    return replace(
        found, table_bases=run(refit, draw=design.table_resample, n_resamples=n_resamples)
    )
