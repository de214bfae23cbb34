"""From observations and the user's fixed values to a tuned kernel model."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kdrstat._methods.kdr.starts import Search
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean, standard_deviations
from kdrstat._numerics.subspace import orthonormal
from kdrstat._numerics.whitening import Affine, bandwidth_units
from kdrstat._sample.features import GaussianKernel
from kdrstat._sample.observations import Observations
from kdrstat._sample.responses import KernelFactor
from kdrstat._smoothing.minimize import minimize_contrast
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.regression import PENALTY, WIDE, KernelParameters
from kdrstat._smoothing.tuning import TUNING_ROWS, Fixed, Tuner, first_tuner

MOST_TUNING_ROWS, _TUNING_ROWS_PER_COLUMN = 16_000, 20


@dataclass(frozen=True)
class Settings:
    """None leaves a value to the data."""

    bandwidth: float | None = None
    response_bandwidth: float | None = None
    regularization: float | None = None
    shrinkage: float | None = None
    standardize: bool = True
    solver: str = "auto"
    max_iter: int = 300
    sparse: bool | None = None


class Selection(NamedTuple):
    model: KernelModel
    path: list[tuple[str, KernelParameters]]
    n_rows: int


def _anneal(tuner: Tuner, halvings: int) -> float:
    """Halve the kernel's width down to the tuner's own, and give the contrast's log there."""
    widths, tuner.path = tuner.kernel.widths, []
    for factor in 2.0 ** np.arange(halvings, -1, -1):
        wider = tuner.kernel._replace(widths=widths * factor)
        end = minimize_contrast(tuner.regression, wider, tolerance=0.02, max_steps=30)
        tuner.kernel = end.kernel
        tuner.path.append(("anneal", end.kernel))
    return end.value


def _tune_at_bandwidth(fresh: Tuner, starts: list[KernelParameters]) -> Tuner:
    """Take every start to the user's bandwidth, annealed and directly, and keep the best."""
    ends = []
    for start in starts:
        spread = standard_deviations(fresh.regression.x @ start.axes, fresh.regression.weights)
        halvings = int(np.clip(np.ceil(np.log2(WIDE * spread.max() / start.widths[0])), 1, 6))
        annealed, direct = fresh.started_at(start), fresh.started_at(start)
        # The handicap lets the annealed end win when both reach the same minimum.
        ends += [(_anneal(annealed, halvings), annealed), (_anneal(direct, 0) + 0.1, direct)]
    tuner = min(ends, key=lambda end: end[0])[1]
    if tuner.fixed.regularization is None or tuner.response.is_learned:
        tuner.turn_axes()
        tuner.tune()
    return tuner


def _tuned(fresh: Tuner, polished: Tuner) -> Tuner:
    tuner = replace(fresh.started_at(polished.kernel), scores=polished.scores)
    tuner.tune()
    return tuner


def _tune_freely(fresh: Tuner, search: Search, start: Tuner) -> Tuner:
    """An axis that finds nothing gets a second try from a narrow kernel."""
    first = _tuned(fresh, start)
    if first.supported == search.d or (narrow := search.narrow_start(first)) is None:
        return first
    return max(first, _tuned(fresh, narrow), key=lambda tuner: tuner.supported)


def quick_tuner(part: Observations, d: int) -> Tuner:
    """With everything left to the data, and fewer than d axes if the predictors span fewer."""
    tuner = first_tuner(part, min(d, part.rank), "auto", Fixed())[0]
    return _tuned(tuner, Search(tuner).smooth_starts()[0])


def _select_on(
    part: Observations, data: Observations, d: int, settings: Settings, precisions: Floats | None
) -> Selection:
    gaussian = None
    if settings.response_bandwidth is not None:
        units = bandwidth_units(data.response.values, data.weights, settings.standardize)
        gaussian = GaussianKernel(settings.response_bandwidth * units)
        part = replace(part, response=KernelFactor.of(gaussian.factor(part.response)))
    solver = "lowrank" if settings.solver == "lowrank" else "auto"
    fixed = Fixed(False, settings.regularization, settings.shrinkage, precisions)
    tuner, scaling = first_tuner(part, d, solver, fixed)
    search = Search(tuner)
    starts = search.smooth_starts()
    if settings.bandwidth is None:
        tuner = _tune_freely(tuner, search, starts[0])
    else:
        units = bandwidth_units(data.x, data.weights, settings.standardize)
        rebase = np.where(np.isfinite(units), units, 0)[:, None] * scaling.matrix
        scaling = Affine(mean(data.x, data.weights), np.diag(1 / units))
        widths, first = np.full(d, settings.bandwidth), PENALTY / part.size
        kernels = [
            KernelParameters(orthonormal(rebase @ s.kernel.axes), widths, first) for s in starts
        ]
        regression = replace(tuner.regression, x=scaling(part.x), loading_lengths=None)
        fixed = Fixed(True, settings.regularization, 0.0)
        tuner = _tune_at_bandwidth(replace(tuner, regression=regression, fixed=fixed), kernels)
    model = tuner.carried_to(data, scaling)
    return Selection(replace(model, response=gaussian or model.response), tuner.path, len(part))


def tuning_rows(data: Observations) -> int:
    return max(TUNING_ROWS, _TUNING_ROWS_PER_COLUMN * data.x.shape[1])


def select_kernels(
    data: Observations,
    d: int,
    settings: Settings,
    precisions: Floats | None = None,
    may_enlarge: bool = True,
) -> Selection:
    """Tune on a subsample, and on a larger one if a direction is too faint to show in it."""
    n_rows = tuning_rows(data)
    part = data.tuning_sample(n_rows)
    selection = _select_on(part, data, d, settings, precisions)
    if may_enlarge and selection.model.supported < d and len(part) >= n_rows:
        larger = data.tuning_sample(MOST_TUNING_ROWS)
        if len(larger) > len(part):
            return _select_on(larger, data, d, settings, precisions)
    return selection
