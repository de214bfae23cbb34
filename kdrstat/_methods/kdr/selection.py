"""From observations and the user's fixed values to a tuned kernel model."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kdrstat._methods.kdr.minimize import minimize_contrast
from kdrstat._methods.kdr.model import MAX_RESPONSE_RANK, KernelModel
from kdrstat._methods.kdr.regression import (
    Projection,
    Regression,
    group_coordinates,
    with_noise_floor,
)
from kdrstat._methods.kdr.response import (
    ResponseMap,
    broad_response,
    gaussian_response,
    plain_response,
)
from kdrstat._methods.kdr.starts import WIDE, Search
from kdrstat._methods.kdr.tuning import Tuner
from kdrstat._methods.records import Observations
from kdrstat._methods.rows import informative
from kdrstat._numerics.moments import mean, standard_deviations
from kdrstat._numerics.subspace import orthonormal
from kdrstat._numerics.whitening import Affine, bandwidth_units, whitening
from kdrstat.exceptions import KdrstatError

TUNING_ROWS, MOST_TUNING_ROWS = 2000, 16_000


@dataclass(frozen=True)
class Settings:
    """None leaves a value to the data."""

    bandwidth: float | None = None
    response_bandwidth: float | None = None
    regularization: float | None = None
    standardize: bool = True
    solver: str = "auto"
    max_iter: int = 300


class Selection(NamedTuple):
    model: KernelModel
    path: list[tuple[str, Projection]]
    mean_only: bool
    n_rows: int


def _anneal(tuner: Tuner, halvings: int) -> float:
    """Halve the kernel's width down to the tuner's own, and give the contrast's log there."""
    widths, tuner.path = tuner.projection.widths, []
    for factor in 2.0 ** np.arange(halvings, -1, -1):
        wider = tuner.projection._replace(widths=widths * factor)
        end = minimize_contrast(tuner.regression, wider, tolerance=0.02, max_steps=30)
        tuner.move_to("anneal", end.projection)
    return end.value


def _tune_at_bandwidth(fresh: Tuner, starts: list[Projection]) -> Tuner:
    """Take every start to the user's bandwidth, annealed and directly, and keep the best."""
    ends = []
    for start in starts:
        spread = standard_deviations(fresh.regression.x @ start.axes, fresh.regression.weights)
        halvings = int(np.clip(np.ceil(np.log2(WIDE * spread.max() / start.widths[0])), 1, 6))
        annealed, direct = fresh.started_at(start), fresh.started_at(start)
        # The handicap lets the annealed end win when both reach the same minimum.
        ends += [(_anneal(annealed, halvings), annealed), (_anneal(direct, 0) + 0.1, direct)]
    tuner = min(ends, key=lambda end: end[0])[1]
    if tuner.regularization is None or tuner.response.knots:
        tuner.tune()
    return tuner


def _first_regression(
    part: Observations, d: int, solver: str
) -> tuple[Regression, ResponseMap, Affine, float]:
    """The broad response features on whitened predictors, and the whitening's shrinkage."""
    # Few rows per predictor make the faint principal components unreliable.
    shrinkage = min(1.0, 3 * part.x.shape[1] / part.size)
    scaling = whitening(part.x, part.weights, shrinkage)
    if scaling.matrix.shape[1] < d:
        raise KdrstatError(
            f"The predictors vary in only {scaling.matrix.shape[1]} directions on these rows, "
            f"too few for d={d}. Lower d or add rows."
        )
    response = broad_response(part)
    regression = Regression(
        scaling(part.x), response.targets(part), part.weights, group_coordinates(part), solver
    )
    if not np.abs(regression.targets).max() > 1e-9 * np.abs(response(part.take([0]))).max():
        raise KdrstatError(
            "The response kernel sees no difference between these rows. Use a narrower "
            "response kernel, or more rows on which the response varies."
        )
    return with_noise_floor(regression, part), response, scaling, shrinkage


def _tune_freely(fresh: Tuner, search: Search, start: Projection) -> Tuner:
    """An axis that finds nothing gets a second try from a narrow kernel."""
    first = fresh.started_at(start)
    core = first.tune()
    if first.supported == search.d or (rippled := search.rippled_start(core)) is None:
        return first
    second = fresh.started_at(rippled)
    second.tune()
    return second if second.supported > first.supported else first


def _select_on(part: Observations, data: Observations, d: int, settings: Settings) -> Selection:
    response_widths = None
    if settings.response_bandwidth is not None:
        response_widths = settings.response_bandwidth * bandwidth_units(
            data.y, data.weights, settings.standardize
        )
        factor = gaussian_response(part, response_widths, 1e-6, MAX_RESPONSE_RANK)
        part = replace(part, features=factor)
    solver = "lowrank" if settings.solver == "lowrank" else "auto"
    regression, broad, scaling, shrinkage = _first_regression(part, d, solver)
    search = Search(regression, d, shrinkage)
    starts = search.smooth_starts()
    tuner = Tuner(part, regression, broad, starts[0], settings.regularization)
    if settings.bandwidth is None:
        tuner = _tune_freely(tuner, search, starts[0])
    else:
        units = bandwidth_units(data.x, data.weights, settings.standardize)
        rebase = np.where(np.isfinite(units), units, 0)[:, None] * scaling.matrix
        scaling = Affine(mean(data.x, data.weights), np.diag(1 / units))
        widths = np.full(d, settings.bandwidth)
        starts = [s._replace(axes=orthonormal(rebase @ s.axes), widths=widths) for s in starts]
        tuner = replace(tuner, regression=replace(regression, x=scaling(part.x)), free_widths=False)
        tuner = _tune_at_bandwidth(tuner, starts)
    projection = tuner.projection
    if settings.regularization is None:
        # Beyond the tuning rows it falls as n^(-1/2), the edge of what the theory covers.
        ratio = part.size / data.size
        projection = projection._replace(regularization=projection.regularization * ratio**0.5)
    response = None
    if response_widths is None:
        response = tuner.response if broad.knots else plain_response(data)
    model = KernelModel(scaling, projection, response, response_widths, tuner.supported)
    return Selection(model, tuner.path, tuner.mean_only, len(part))


def select_kernels(data: Observations, d: int, settings: Settings) -> Selection:
    """Tune on a subsample, and on a larger one if a direction is too faint to show in it."""
    n_rows = max(TUNING_ROWS, 20 * data.x.shape[1])
    selection = _select_on(informative(data, n_rows), data, d, settings)
    if selection.model.supported < d and n_rows <= selection.n_rows < min(
        data.size, MOST_TUNING_ROWS
    ):
        return _select_on(informative(data, MOST_TUNING_ROWS), data, d, settings)
    return selection
