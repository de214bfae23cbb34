"""Kernel regressions on the scores of any method's directions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kdrstat._methods.kdr.minimize import maximize_evidence
from kdrstat._methods.kdr.model import KernelModel
from kdrstat._methods.kdr.regression import Projection, Regression, group_coordinates, group_offsets
from kdrstat._methods.kdr.selection import TUNING_ROWS, Settings, select_kernels
from kdrstat._methods.kdr.starts import PENALTY, WIDE
from kdrstat._methods.records import Estimate, Observations
from kdrstat._methods.rows import informative
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._numerics.moments import mean
from kdrstat._numerics.ridge import kernel_expansion
from kdrstat._numerics.whitening import Affine, column_scales, whitening


def kernel_model(data: Observations, estimate: Estimate) -> KernelModel:
    """KDR's own kernels, or those that KDR would choose for another method's subspace."""
    if "model" in estimate.tuning:
        return KernelModel.from_state(estimate.tuning["model"])
    scores = Affine(mean(data.x, data.weights), estimate.basis)
    d = estimate.basis.shape[1]
    model = select_kernels(replace(data, x=scores(data.x)), d, Settings()).model
    return replace(model, scaling=Affine(scores.centre, estimate.basis @ model.scaling.matrix))


def nested_projections(
    regression: Regression, model: KernelModel, **options: Any
) -> list[Projection]:
    """KDR for d = 1, 2, ... on one response kernel, each from the next by dropping an axis."""
    settings, projections = Settings(**options), [model.projection]
    while len(projections[0].widths) > 1:
        smaller = maximize_evidence(
            regression,
            projections[0].without_last_axis(),
            widths=settings.bandwidth is None,
            regularization=settings.regularization is None,
        )
        projections.insert(0, smaller.projection)
    return projections


def whitened_scores(data: Observations, basis: Floats) -> Affine:
    scores = Affine(mean(data.x, data.weights), basis)
    if not basis.size:
        return scores
    return Affine(scores.centre, basis @ whitening(scores(data.x), data.weights).matrix)


def regression_on_scores(data: Observations, basis: Floats) -> Regression:
    """The whitened scores as a regression whose targets are still to be set."""
    scores, empty = whitened_scores(data, basis)(data.x), np.empty((len(data), 0))
    return Regression(scores, empty, data.weights, group_coordinates(data))


def tuned_kernel(regression: Regression) -> Projection:
    """The metric and the regularization that suit the targets, on all of the regression's x."""
    d = regression.x.shape[1]
    projection = Projection(np.eye(d), np.full(d, WIDE), PENALTY / regression.size)
    for _ in range(2 if d else 0):
        projection = maximize_evidence(regression, projection).projection
    return projection


class Predictor(NamedTuple):
    """The mean of each numeric response, then of each class's indicator."""

    centre: Floats
    matrix: Floats
    centres: Floats
    coefficients: Floats
    intercept: Floats

    def __call__(self, x: Floats, groups: np.ndarray | None) -> Floats:
        z = Affine(self.centre, self.matrix)(x)
        if groups is not None:
            z = np.hstack([z, group_offsets(groups, self.centres.shape[1] - z.shape[1])])
        return kernel_expansion(z, self.centres, self.coefficients) + self.intercept


def fit_predictor(data: Observations, basis: Floats) -> Predictor:
    n_classes = 0 if data.classes is None else int(data.classes.max()) + 1
    centre, scales = mean(data.y, data.weights), column_scales(data.y, data.weights)

    scores, part = whitened_scores(data, basis), informative(data, TUNING_ROWS)

    def regression(rows: Observations) -> Regression:
        indicators = [] if rows.classes is None else [one_hot(rows.classes, n_classes)]
        targets = np.hstack([(rows.y - centre) / scales, *indicators])
        return Regression(scores(rows.x), targets, rows.weights, group_coordinates(rows))

    tuning = regression(part)
    # Without a floor, separable classes or a noiseless response would be interpolated.
    floor = (0.1 if n_classes else 1e-6) * tuning.variation
    kernel = tuned_kernel(replace(tuning, noise_floor=floor))
    kernel = kernel._replace(regularization=kernel.regularization * part.size / data.size)
    ridge = replace(regression(data), precision=1e-3).ridge(kernel)
    units, origin = np.append(scales, np.ones(n_classes)), np.append(centre, np.zeros(n_classes))
    return Predictor(
        scores.centre,
        scores.matrix @ kernel.matrix,
        ridge.centres,
        ridge.coefficients * units,
        ridge.intercept * units + origin,
    )
