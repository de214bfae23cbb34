"""Directions refitted on resampled rows, and how far they move."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdrstat._checks import warn, whole_number
from kdrstat._data.responses import Response
from kdrstat._data.terms import Terms
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.solution import Solution
from kdrstat._methods.model import Refitter
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.subspace import principal_angles, projector_distance
from kdrstat._row_caps import CROSS_FIT_ROWS
from kdrstat._runtime.caching import cached_property
from kdrstat._runtime.parallel import run_tasks
from kdrstat._sampling.design import N_FOLDS, Draw
from kdrstat.exceptions import KdrstatError

DEGENERATE = (KdrstatError, np.linalg.LinAlgError)
# A subspace whose 95% angle reaches this is nearer to another than to itself.
UNSTABLE_ANGLE = 45.0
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
    """The resamples' bases (B, p, d), without those that cannot be fitted."""
    work = partial(_refit_once, refit, response, draw)
    bases = run_tasks(work, [(seed, i) for i in range(n_resamples)], n_jobs, "Bootstrap")
    kept = [basis for basis in bases if basis is not None]
    if not kept:
        raise KdrstatError(
            f"All {n_resamples} resamples were degenerate, so stability cannot be judged. "
            "Use more rows or fewer predictors."
        )
    return np.array(kept)


def _rms_tangent(geometry: Geometry, bases: Floats, basis: Floats) -> float:
    """The tangent of the root mean square angle between the bases and the fitted one."""
    return float(np.tan(np.radians(np.sqrt((geometry.angle(bases, basis) ** 2).mean())))) + 1e-12


class Movement(NamedTuple):
    """How far one leading subspace is from the fitted one, in each resample."""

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
    table_bases: Floats | None = None  # for a subsample: resamples that vary as the table's would
    # If the resamples kept the tuning: for each leading subspace, the factor by which full refits
    # vary more than they do.
    widening: list[float] | None = None

    def _movement(self, bases: Floats, k: int) -> Movement:
        bases, fitted = bases[:, :, :k], self.basis[:, :k]
        if self.widening and self.widening[k - 1] > 1:
            # What the tuning adds is of second order, so it fades as the rows determine more.
            own, sample = (
                _rms_tangent(self.geometry, each[:, :, :k], fitted) for each in (bases, self.bases)
            )
            factor = np.sqrt(1 + (self.widening[k - 1] ** 2 - 1) * min(own / sample, 1) ** 2)
            bases = self.geometry.with_scaled_angles(bases, fitted, factor)
        angles = principal_angles(self.geometry.as_scores(bases), self.geometry.as_scores(fitted))
        return Movement(angles, projector_distance(bases, fitted), bases)

    @cached_property
    def movements(self) -> list[Movement]:
        """The movement of the first direction, of the first two, and so on."""
        found = [self._movement(self.bases, k + 1) for k in range(self.basis.shape[1])]
        if self.table_bases is None:
            return found
        # An undetermined direction varies as much in the table as in the subsample.
        return [
            self._movement(self.table_bases, k + 1) if each.is_stable else each
            for k, each in enumerate(found)
        ]

    @cached_property
    def deviations(self) -> Floats:
        """Each resample's loadings less the fit's (B, p, d), after a Procrustes rotation."""
        return self.geometry.aligned(self.movements[-1].bases, self.basis) - self.basis

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt((self.deviations**2).mean(axis=0))


def _frequencies(bases: Floats, terms: Terms) -> Floats:
    used = (np.bincount(terms.of_column, basis.any(axis=1), len(terms.sizes)) for basis in bases)
    return np.mean([counts > 0 for counts in used], axis=0)


def _filled(bases: Floats, solution: Solution, seed: int) -> Floats:
    """The bases with each column of zeros, an undetermined direction, drawn from the prior."""
    draws = np.random.default_rng(seed).normal(size=bases.shape) / solution.geometry.scales
    return np.where(bases.any(axis=1, keepdims=True), bases, draws)


def _widening(
    solution: Solution, found: Bootstrap, n_rows: float, seed: int, n_jobs: Any
) -> list[float]:
    """For each leading subspace, the spread of the folds' fits over that of the resamples.

    Both are put on one scale: a fit to m of n rows differs from the whole fit with a variance
    proportional to 1/m - 1/n, and a resample with one proportional to 1 / `n_rows`.
    """
    cross_fit, geometry = solution.cross_fits.on(CROSS_FIT_ROWS, seed), solution.geometry
    bases = [each.basis for each in cross_fit.models(solution.d, n_jobs)]
    padded = np.array([np.pad(each, [(0, 0), (0, solution.d - each.shape[1])]) for each in bases])
    filled, whole = _filled(padded, solution, seed), solution.data.design
    training = cross_fit.data.design.n_rows * (N_FOLDS - 1) / N_FOLDS
    factor = (whole.finite_correction / n_rows / (1 / training - 1 / whole.n_rows)) ** 0.5
    return [
        factor
        * _rms_tangent(geometry, filled[:, :, :k], solution.basis[:, :k])
        / _rms_tangent(geometry, found.bases[:, :, :k], found.basis[:, :k])
        for k in range(1, solution.d + 1)
    ]


def bootstrap(
    solution: Solution,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
    max_rows: int | None = None,
    keep_tuning: bool = False,
) -> Bootstrap:
    """Refit the directions to resamples of the table, or of a subsample beyond `max_rows`.

    A subsample's refits keep the fit's tuning if the method can, as do all under `keep_tuning`.
    Their spread is then widened to match that of the cross-fit.
    """
    solution.require_directions("resample")
    n_resamples = whole_number("n_resamples", n_resamples, 2)
    part, model = solution.data, solution.model
    if max_rows and len(part) > max_rows:
        part = part.drawn(part.design.subsample(max_rows, model.misfits(part)))
    design, basis = part.design, solution.basis
    warm = model.warm_refitter(part) if keep_tuning or design.is_subsample else None
    refit = warm or solution.estimator.refitter(part, model)
    run = partial(
        resampled_bases, refit, part.response, n_resamples=n_resamples, seed=seed, n_jobs=n_jobs
    )
    bases = run(design.resample)
    if warm:
        bases[:, :, model.n_determined :] = 0
    if design.is_subsample:
        basis = solution.geometry.presented(
            refit(Draw(np.arange(len(part)), design.as_whole_table()))
        )
    filled, frequencies = _filled(bases, solution, seed), _frequencies(bases, part.terms)
    found = Bootstrap(solution.geometry, basis, filled, n_resamples - len(bases), frequencies)
    if found.n_degenerate > n_resamples / 10:
        warn(
            f"{found.n_degenerate} of {n_resamples} resamples were degenerate and are left "
            "out, so the stability is overstated. Look for rare levels or too few rows."
        )
    if warm:
        found = replace(found, widening=_widening(solution, found, design.n_rows, seed, n_jobs))
    if not design.is_subsample:
        return found
    is_stable = any(each.is_stable for each in found.movements)
    return replace(found, table_bases=run(design.table_resample) if is_stable else filled)
