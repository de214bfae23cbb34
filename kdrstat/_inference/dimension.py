"""The number of directions, by the held-out contrast."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from kdrstat._inference.bootstrap import DEGENERATE
from kdrstat._inference.forecast import in_row_order
from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.model import Model
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats
from kdrstat._sample.design import N_FOLDS, SamplingDesign
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.predictor import tuned_kernel, whitened_left_out
from kdrstat._smoothing.regression import with_noise_floor
from kdrstat.exceptions import KdrstatError

FIRST_MAX_D, LAST_MAX_D = 3, 6
_NEGLIGIBLE = 0.02


class Choice(NamedTuple):
    d: int
    columns: dict[str, Floats]  # each with an entry for d = 0, 1, ...


def _held_out_errors(model: Model, judge: KernelModel, data: Observations, held: Any) -> Floats:
    """Squared errors of a kernel regression on the model's scores, relative to the variance."""
    train, everything = data.take(~held), judge.regression(data)
    whitened, left_out = whitened_left_out(train, model.basis, model.left_out_scores(train))
    regression = replace(everything.take(np.flatnonzero(~held)), x=left_out, loading_lengths=None)
    kernel = tuned_kernel(with_noise_floor(regression, train))
    new = everything.take(np.flatnonzero(held))
    scores = whitened(data.x[held]).clip(left_out.min(axis=0), left_out.max(axis=0))
    errors = new.targets - regression.ridge(kernel).predict(
        replace(new, x=scores).points(kernel.matrix)
    )
    return (errors**2).sum(axis=1) * (everything.size / everything.variation)


def _fold_losses(
    estimator: Estimator,
    data: Observations,
    dimensions: Sequence[int],
    judging_d: int,
    task: tuple[Any, KernelModel | None],
) -> tuple[Floats, KernelModel]:
    """A column for each d. The fit with `judging_d` directions sets the response kernel for all."""
    held, judge = task
    train = data.take(~held)
    fit = cache(partial(estimator.fit, train, rough=True))
    try:
        judge = judge or fit(judging_d).smoother(train)
        return np.column_stack(
            [_held_out_errors(fit(d), judge, data, held) for d in dimensions]
        ), judge
    except DEGENERATE as error:
        raise KdrstatError(
            f"Cannot choose d, because a fit without one fold failed: {error} Or give d yourself."
        ) from None


def _choose(losses: Floats, design: SamplingDesign) -> Choice:
    weights = design.weights
    # A few rows far outside the others have huge errors that would swamp the comparison.
    knee = (weights @ losses[:, :2]).min() / weights.sum() + 1e-12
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
    most = min(most, len(data) // 5)
    if most < 1:
        raise KdrstatError("The response is constant without one of the folds. Give d yourself.")
    judging_d, last = min(most, FIRST_MAX_D), min(most, max_d or max(LAST_MAX_D, at_least))
    dimensions = range(min(last, max_d or max(FIRST_MAX_D, at_least)) + 1)
    judges: Sequence[KernelModel | None] = [None] * N_FOLDS
    losses = np.empty((len(data), 0))
    while True:
        work = partial(_fold_losses, estimator, data, dimensions, judging_d)
        tasks = [(folds == fold, judge) for fold, judge in enumerate(judges)]
        by_fold, judges = zip(*run_tasks(work, tasks, n_jobs, "Dimension"), strict=True)
        losses = np.hstack([losses, in_row_order(list(by_fold), folds)])
        choice = _choose(losses, data.design)
        if choice.d < dimensions[-1] or choice.d == last:
            return choice
        dimensions = range(choice.d + 1, choice.d + 2)
