"""Each row's loss under fits made without its fold, for several estimators or dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdrstat._inference.bootstrap import DEGENERATE
from kdrstat._inference.forecast import in_row_order
from kdrstat._inference.judging import judging_for
from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._sample.design import N_FOLDS
from kdrstat._sample.features import ResponseKernel
from kdrstat._sample.observations import Observations
from kdrstat.exceptions import KdrstatError


class Candidate(NamedTuple):
    estimator: Estimator
    d: int


def _fold_losses(
    data: Observations,
    candidates: Sequence[Candidate],
    judging: Candidate,
    task: tuple[Any, ResponseKernel | None],
) -> tuple[Floats, ResponseKernel | None]:
    (held, judge), judging_of = task, judging_for(data.response)
    train = data.take(data.design.training(held))
    try:
        models = [estimator.fit(train, d, rough=True) for estimator, d in candidates]
        if judge is None and judging_of.response_kernel:
            is_fitted = judging in candidates
            model = (
                models[candidates.index(judging)]
                if is_fitted
                else judging.estimator.fit(train, judging.d, rough=True)
            )
            judge = judging_of.response_kernel(model, train)
        losses = [judging_of.row_losses(model, judge, data, held) for model in models]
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
        """(rows, candidates) of the contrast, and of the squared error if there are numbers."""
        losses, weights = np.concatenate(self.found, axis=2), self.data.weights
        tempered = judging_for(self.data.response).tempered(losses, self.data)
        found = (each for each in tempered.swapaxes(0, 1) if each.any())
        return [each / abs(weights @ each[:, 0] / weights.sum()) for each in found]
