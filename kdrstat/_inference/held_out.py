"""Each row's loss under fits made without it, for several estimators or dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from kdrstat._inference.bootstrap import DEGENERATE
from kdrstat._inference.judging import judging_for
from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.model import Model
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats
from kdrstat._sample.design import N_FOLDS
from kdrstat._sample.features import ResponseKernel
from kdrstat._sample.observations import Observations
from kdrstat.exceptions import KdrstatError


class Candidate(NamedTuple):
    estimator: Estimator
    d: int

    @property
    def key(self) -> tuple[str, int]:
        return repr(self.estimator.options), self.d


@dataclass
class Split:
    """A fold, or None where each row is left out in turn; and the work done for it so far."""

    held: np.ndarray | None
    models: dict[Any, Model] = field(default_factory=dict)
    judges: dict[Any, ResponseKernel | None] = field(default_factory=dict)
    losses: dict[Any, Floats] = field(default_factory=dict)

    def training(self, data: Observations) -> Observations:
        return data if self.held is None else data.take(data.design.training(self.held))

    def model(self, candidate: Candidate, train: Observations) -> Model:
        if candidate.key not in self.models:
            is_part = self.held is not None or train.design.is_subsample
            fit = candidate.estimator.fit_fold if is_part else candidate.estimator.fit
            self.models[candidate.key] = fit(train, candidate.d)
        return self.models[candidate.key]


def _scored(
    data: Observations, candidates: Sequence[Candidate], judging: Candidate, split: Split
) -> Split:
    rules, train = judging_for(data.response), split.training(data)
    try:
        if judging.key not in split.judges:
            learn = rules.response_kernel
            split.judges[judging.key] = learn and learn(split.model(judging, train), train)
        for each in candidates:
            if (key := (each.key, judging.key)) not in split.losses:
                scored = split.model(each, train), split.judges[judging.key], data
                split.losses[key] = (
                    rules.left_out_losses(*scored)
                    if split.held is None
                    else rules.fold_losses(*scored, split.held)
                )
    except DEGENERATE as error:
        raise KdrstatError(
            f"Cannot cross-validate, because a trial fit failed: {error} "
            "Or give d yourself, with sparse=True or False."
        ) from None
    return split


@dataclass
class Validation:
    """Leave-one-out without refits where the method and the design allow it, or else folds."""

    data: Observations
    folds: list[Split]
    in_folds: bool
    n_jobs: Any
    whole: Split = field(default_factory=lambda: Split(None))

    @classmethod
    def of(cls, estimator: Estimator, data: Observations, seed: int, n_jobs: Any) -> Self:
        folds = data.design.folds(np.random.default_rng(seed))
        in_folds = not estimator.can_leave_out(data)
        return cls(data, [Split(folds == fold) for fold in range(N_FOLDS)], in_folds, n_jobs)

    def model(self, candidate: Candidate) -> Model:
        return self.whole.model(candidate, self.data)

    def known_model(self, candidate: Candidate, data: Observations) -> Model | None:
        """The fit to all of these rows, if it has been made."""
        return self.whole.models.get(candidate.key) if data is self.data else None

    def losses(self, candidates: Sequence[Candidate], judging: Candidate) -> list[Floats]:
        """(rows, candidates) of the contrast, and of the squared error if there are numbers.

        The `judging` fit sets the response kernel by which all are judged.
        """
        data, work = self.data, partial(_scored, self.data, candidates, judging)
        if self.in_folds:
            splits = self.folds = run_tasks(work, self.folds, self.n_jobs, "Folds")
        else:
            splits = [work(self.whole)]
        keys = [(each.key, judging.key) for each in candidates]
        losses = np.empty((len(data), splits[0].losses[keys[0]].shape[1], len(keys)))
        for split in splits:
            rows = slice(None) if split.held is None else split.held
            losses[rows] = np.stack([split.losses[key] for key in keys], axis=2)
        tempered = judging_for(data.response).tempered(losses, data)
        found = (each for each in tempered.swapaxes(0, 1) if each.any())
        return [each / abs(data.weights @ each[:, 0] / data.size) for each in found]
