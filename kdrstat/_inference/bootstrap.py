"""Directions refitted on resampled rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kdrstat._inference.geometry import Geometry
from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.records import Estimate, Observations
from kdrstat._methods.table import Estimator
from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced
from kdrstat.exceptions import KdrstatError

DEGENERATE = (KdrstatError, np.linalg.LinAlgError)


@dataclass(frozen=True)
class Resamples:
    bases: Floats  # (B, p, d) ordered by importance, as the fit's are
    n_degenerate: int


def draw_counts(data: Observations, share: float, seed: Any) -> tuple[Ints, Floats]:
    """The rows that are drawn, and how often. Classes and groups keep their sizes."""
    rng, counts = np.random.default_rng(seed), np.zeros(len(data))
    strata = data.strata
    for stratum in np.flatnonzero(np.bincount(strata)):
        rows = strata == stratum
        total = data.weights[rows].sum()
        size = max(round(share * total), min(round(total), 10), 1)
        counts[rows] = rng.multinomial(size, data.weights[rows] / total)
    drawn = np.flatnonzero(counts)
    return drawn, counts[drawn]


def _refit_once(
    refit: Callable[[Ints, Floats], Floats], data: Observations, share: float, seed: Any
) -> Floats | None:
    rows, counts = draw_counts(data, share, seed)
    if data.y.size and data.classes is None and not np.ptp(data.y[rows], axis=0).any():
        return None
    try:
        with np.errstate(all="ignore"):
            basis = refit(rows, counts)
    except DEGENERATE:
        return None
    return basis if np.isfinite(basis).all() else None


def resample(
    refit: Callable[[Ints, Floats], Floats],
    data: Observations,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
    share: float = 1.0,
) -> Resamples:
    work = partial(_refit_once, refit, data, share)
    bases = run_tasks(work, [(seed, i) for i in range(n_resamples)], n_jobs, "Bootstrap")
    kept = [basis for basis in bases if basis is not None]
    if not kept:
        raise KdrstatError(
            f"All {n_resamples} resamples were degenerate, so stability cannot be judged. "
            "Use more rows or fewer predictors."
        )
    return Resamples(np.array(kept), n_resamples - len(kept))


def bootstrap(
    estimator: Estimator,
    data: Observations,
    estimate: Estimate,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
) -> Resamples:
    return resample(estimator.refitter(data, estimate), data, n_resamples, seed, n_jobs)


def thinned(
    estimator: Estimator, data: Observations, estimate: Estimate, n_rows: int
) -> tuple[Observations, Estimate]:
    """A subsample and its own directions, whose resamples stand in for those of large data."""
    rows = evenly_spaced(len(data), n_rows)
    part = data.take(rows)
    basis = estimator.refitter(part, estimate)(np.arange(len(part)), part.weights)
    return part, replace(estimate, basis=Geometry(part).presented(basis))
