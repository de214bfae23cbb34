"""The number of directions, by the held-out contrast."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdrstat._inference.bootstrap import DEGENERATE
from kdrstat._inference.forecast import in_row_order
from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.whitening import Affine
from kdrstat._sample.design import N_FOLDS, SamplingDesign
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.predictor import tuned_kernel, whitened_scores
from kdrstat._smoothing.regression import KernelParameters, with_noise_floor
from kdrstat.exceptions import KdrstatError

FIRST_MAX_D, LAST_MAX_D = 3, 6
_NEGLIGIBLE = 0.02


class Choice(NamedTuple):
    d: int
    columns: dict[str, Floats]  # each with an entry for d = 0, 1, ...


def _kernels(
    estimator: Estimator, train: Observations, top: int
) -> tuple[KernelModel, list[tuple[Affine, KernelParameters]]]:
    """The model with `top` directions, and a kernel for its response at each d from 0 up."""
    fitted = estimator.fit(train, top, rough=True)
    model = fitted.smoother(train)
    regression = with_noise_floor(model.regression(train), train)

    def on_scores(basis: Floats) -> tuple[Affine, KernelParameters]:
        scores = whitened_scores(train, basis)
        return scores, tuned_kernel(replace(regression, x=scores(train.x)))

    kernels = [on_scores(np.empty((train.x.shape[1], 0)))]
    if nested := fitted.nested_kernels(regression, estimator.options):
        return model, kernels + [(model.scaling, kernel) for kernel in nested]
    return model, kernels + [on_scores(estimator.fit(train, d).basis) for d in range(1, top + 1)]


def _fold_losses(
    estimator: Estimator, data: Observations, folds: Ints, top: int, fold: int
) -> Floats:
    """Squared errors (held-out rows, top + 1) on one set of response features."""
    train, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
    try:
        model, kernels = _kernels(estimator, data.take(train), top)
    except DEGENERATE as error:
        raise KdrstatError(
            f"Cannot choose d, because a fit without one fold failed: {error} Or give d yourself."
        ) from None
    everything, losses = model.regression(data), []
    for scaling, kernel in kernels:
        regression = replace(everything, x=scaling(data.x))
        points = regression.take(held).points(kernel.matrix)
        errors = everything.targets[held] - regression.take(train).ridge(kernel).predict(points)
        losses.append((errors**2).sum(axis=1))
    return np.column_stack(losses) * (everything.size / everything.variation)


def _choose(losses: Floats, design: SamplingDesign) -> Choice:
    weights = design.weights
    # A few rows far outside the others have huge errors that would swamp the comparison.
    knee = (weights @ losses).min() / weights.sum() + 1e-12
    losses = knee * np.log1p(losses / knee)
    losses /= weights @ losses[:, 0] / weights.sum()
    contrasts, errors = design.mean_and_error(losses)
    excess, excess_errors = design.mean_and_error(losses - losses[:, [contrasts.argmin()]])
    # When little is explained, a small gain that is beyond doubt is not negligible.
    best, doubt = contrasts.min(), np.maximum(2 * excess_errors, 6 / weights.sum())
    negligible = np.minimum(_NEGLIGIBLE * best, doubt + _NEGLIGIBLE * (1 - best))
    d = int(np.argmax(excess <= excess_errors + negligible))
    return Choice(
        d, {"contrast": contrasts, "se": errors, "excess": excess, "excess_se": excess_errors}
    )


def held_out_dimension(
    estimator: Estimator,
    data: Observations,
    max_d: int | None,
    seed: int,
    n_jobs: Any,
    at_least: int = 0,
) -> Choice:
    """The smallest d within one paired standard error of the best, with every fit redone.

    Without `max_d`, one more direction is tried whenever the largest so far is chosen.
    """
    folds = data.design.folds(np.random.default_rng(seed))
    most = min(estimator.most_directions(data.take(folds != fold))[0] for fold in range(N_FOLDS))
    most = min(most, len(data) // 5, max_d or max(LAST_MAX_D, at_least))
    if most < 1:
        raise KdrstatError("The response is constant without one of the folds. Give d yourself.")
    for top in range(min(most, max_d or max(FIRST_MAX_D, at_least)), most + 1):
        work = partial(_fold_losses, estimator, data, folds, top)
        losses = in_row_order(run_tasks(work, range(N_FOLDS), n_jobs, "Dimension"), folds)
        choice = _choose(losses, data.design)
        if choice.d < top:
            break
    return choice
