"""Each row's loss under fits made without its fold, for several estimators or dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdrstat._inference.bootstrap import DEGENERATE
from kdrstat._inference.forecast import in_row_order
from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.model import Model
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.whitening import column_scales
from kdrstat._sample.design import N_FOLDS
from kdrstat._sample.features import ResponseKernel
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.hazard import SurvivalPredictor
from kdrstat._smoothing.predictor import fit_predictor, tuned_kernel, whitened_left_out
from kdrstat._smoothing.regression import Covariates, Regression, with_noise_floor
from kdrstat.exceptions import KdrstatError

# Losses grow logarithmically beyond these multiples of their mean, for the contrast and for the
# squared error: a few rows far outside the others would otherwise swamp every comparison.
_KNEES = np.array([[1.0], [5.0]])


class Candidate(NamedTuple):
    estimator: Estimator
    d: int


def _row_losses(model: Model, judge: ResponseKernel, data: Observations, held: Any) -> Floats:
    """(rows, 2): of a kernel regression of the judge's features, and of the predicted means."""
    fitted = data.design.training(held)
    train, new = data.take(fitted), data.take(held)
    scores, targets = model.left_out_scores(train), judge.targets(data.response, data.weights)
    targets /= np.sqrt(data.weights @ (targets**2).sum(axis=1) / data.size)
    whitened, left_out = whitened_left_out(train, model.basis, scores)
    covariates = Covariates.of(data)
    regression = Regression(left_out, targets[fitted], train.design, covariates.take(fitted))
    kernel = tuned_kernel(with_noise_floor(regression, train))
    points = replace(regression, x=whitened(new.x), covariates=covariates.take(held)).points(
        kernel.matrix, kernel.covariate_widths
    )
    errors = [targets[held] - regression.ridge(kernel).predict(points), new.response.numbers]
    if new.response.numbers.size and (predictor := fit_predictor(train, model.basis, scores)):
        units = column_scales(data.response.numbers, data.weights)
        errors[1] = (errors[1] - predictor(new.x, new.groups, new.given_values)[0]) / units
    return np.column_stack([(each**2).sum(axis=1) for each in errors])


def _hazard_losses(
    data: Observations, train: Observations, candidates: Sequence[Candidate]
) -> Floats:
    """(rows, 2, candidates): the partial likelihood's losses, and no squared errors."""
    losses = np.zeros((len(data), 2, len(candidates)))
    for k, (estimator, d) in enumerate(candidates):
        predictor = estimator.fit(train, d, rough=True).predictor(train)
        assert isinstance(predictor, SurvivalPredictor)
        losses[:, 0, k] = predictor.losses(data)
    return losses


def _fold_losses(
    data: Observations,
    candidates: Sequence[Candidate],
    judging: Candidate,
    task: tuple[Any, ResponseKernel | None],
) -> tuple[Floats, ResponseKernel | None]:
    held, judge = task
    train, fitted = data.take(data.design.training(held)), list(candidates)
    fitted += [] if judge or judging in candidates else [judging]
    try:
        if data.response.is_censored:
            return _hazard_losses(data, train, candidates)[held], None
        models = [estimator.fit(train, d, rough=True) for estimator, d in fitted]
        if judge is None:
            model, broad = models[fitted.index(judging)], train.response.broad_features
            judge = model.smoother(train).response if model.d else broad(train.weights)
        losses = [_row_losses(model, judge, data, held) for model in models[: len(candidates)]]
    except DEGENERATE as error:
        raise KdrstatError(
            f"Cannot cross-validate, because a fit without one fold failed: {error} "
            "Or give d yourself, with sparse=True or False."
        ) from None
    return np.stack(losses, axis=2), judge


@dataclass
class CrossValidation:
    """In each fold, the `judging` fit sets the response kernel by which all are judged."""

    data: Observations
    folds: Ints
    judging: Candidate
    n_jobs: Any
    judges: Sequence[ResponseKernel | None] = (None,) * N_FOLDS
    found: list[Floats] = field(default_factory=list)

    def add(self, candidates: Sequence[Candidate], description: str) -> None:
        work = partial(_fold_losses, self.data, candidates, self.judging)
        tasks = [(self.folds == fold, judge) for fold, judge in enumerate(self.judges)]
        by_fold, self.judges = zip(*run_tasks(work, tasks, self.n_jobs, description), strict=True)
        self.found.append(in_row_order(list(by_fold), self.folds))

    @property
    def losses(self) -> list[Floats]:
        """(rows, candidates) of the contrast, and of the squared error if there are numbers.

        The first two candidates set the scale, so later ones cannot change an earlier one's loss.
        """
        losses, weights = np.concatenate(self.found, axis=2), self.data.weights
        least = np.tensordot(weights, losses[:, :, :2], 1).min(axis=1, keepdims=True)
        knees = _KNEES * (least / weights.sum() + self.data.response.noise_floor) + 1e-12
        # A log likelihood is on that scale already.
        tempered = losses if self.data.response.is_censored else knees * np.log1p(losses / knees)
        found = (each for each in tempered.swapaxes(0, 1) if each.any())
        return [each / abs(weights @ each[:, 0] / weights.sum()) for each in found]
