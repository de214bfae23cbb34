"""A method refitted without each of five folds, and what that predicts for the fold's rows."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.unseen_levels import UnseenFactors, without_unseen_levels
from kdrstat._methods.model import Model
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._runtime.parallel import run_tasks
from kdrstat._sampling.design import N_FOLDS
from kdrstat.exceptions import KdrstatError


def training(data: Observations, held: np.ndarray) -> Observations:
    return data.take(data.design.training(held))


def _fit(
    estimator: Estimator, data: Observations, d: int, task: tuple[np.ndarray, Model | None]
) -> Model:
    held, previous = task
    train = training(data, held)
    if not train.response.varies:
        return Model(np.empty((data.x.shape[1], 0)))
    # Without a rare level or class, the rows may have fewer directions than the table.
    if d and (most := min(train.rank, estimator.most_directions(train)[0])) < d:
        return previous or _fit(estimator, data, most, task)
    try:
        return estimator.fit_fold(train, d, previous)
    except (KdrstatError, np.linalg.LinAlgError) as error:
        raise KdrstatError(
            f"Cannot cross-validate, because a trial fit failed: {error} Or give d yourself."
        ) from None


def _predicted(data: Observations, means_only: bool, task: tuple[np.ndarray, Model]) -> list[Any]:
    held, model = task
    forecast, new = model.forecast(training(data, held), data, means_only), data.take(held)
    predictions = forecast.means(new.predictors), forecast.shares(new.predictors)
    return [
        forecast.losses(data, held),
        *predictions,
        forecast.residuals(new),
        forecast.standardized(new),
    ]


def _in_row_order(folds: Ints, by_fold: Any) -> Floats:
    return np.concatenate(by_fold)[np.argsort(np.argsort(folds, kind="stable"))]


def over_copies(data: Observations, values: Floats) -> Floats:
    """Each row's mean of the values over its copies, which may lie in different folds.

    The values come from a cross-fit of every row.
    """
    if (draw := data.design.validation_sample(None)) is None:
        return values
    first = np.searchsorted(draw.rows, np.arange(len(data)))
    return np.add.reduceat(values, first) / np.bincount(draw.rows)[:, None]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The predictions and losses of each row, from the fit without its fold."""

    data: Observations
    folds: Ints
    bases: list[Floats]  # of each fold's fit
    losses: Floats
    means: Floats
    shares: Floats
    residuals: Floats
    errors: Floats  # standardised

    def scores(self, basis: Floats, geometry: Geometry) -> Floats:
        """Held-out scores, with each fold's basis aligned to this one; 0 where it has none."""
        x, found = self.data.x - geometry.centre, []
        for fold, own in enumerate(self.bases):
            rotated = geometry.aligned(own, basis) if own.size and basis.size else 0 * basis
            found.append(x[self.folds == fold] @ rotated)
        return _in_row_order(self.folds, found)


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The folds' fits and predictions, cached by d. KDR starts each d from the one before."""

    estimator: Estimator
    data: Observations
    folds: Ints
    unseen: UnseenFactors = field(default_factory=UnseenFactors)  # which `data` therefore lacks
    _first: dict[int, Model] = field(default_factory=dict)
    _models: dict[int, list[Model]] = field(default_factory=dict)
    _held_out: dict[tuple[int, bool], HeldOut] = field(default_factory=dict)

    @property
    def held(self) -> list[np.ndarray]:
        return [self.folds == fold for fold in range(N_FOLDS)]

    def _tasks(self, d: int, n_jobs: Any) -> list[tuple[np.ndarray, Model | None]]:
        follows = d > 1 and self.estimator.method.walks_a_path
        previous = self.models(d - 1, n_jobs) if follows else [None] * N_FOLDS
        return list(zip(self.held, previous, strict=True))

    def first_model(self, d: int, n_jobs: Any = None) -> Model:
        """The fit without the first fold, which shows what is worth trying in the others."""
        if d not in self._first:
            work = partial(_fit, self.estimator, self.data, d)
            (self._first[d],) = run_tasks(work, self._tasks(d, n_jobs)[:1], 1, self._label(d))
        return self._first[d]

    def _label(self, d: int) -> str:
        return f"{self.estimator.method.label}, d = {d}"

    def models(self, d: int, n_jobs: Any = None) -> list[Model]:
        if d not in self._models:
            first = self.first_model(d, n_jobs)
            work = partial(_fit, self.estimator.after(first), self.data, d)
            others = run_tasks(work, self._tasks(d, n_jobs)[1:], n_jobs, self._label(d))
            self._models[d] = [first, *others]
        return self._models[d]

    def held_out(self, d: int, n_jobs: Any = None, means_only: bool = False) -> HeldOut:
        """`means_only` is quicker, if the losses and the errors are not needed."""
        key = d, means_only and (d, False) not in self._held_out
        if key not in self._held_out:
            models = self.models(d, n_jobs)
            tasks = list(zip(self.held, models, strict=True))
            found = run_tasks(
                partial(_predicted, self.data, means_only), tasks, n_jobs, "Predictions"
            )
            by_fold = zip(*found, strict=True)
            parts = [_in_row_order(self.folds, each) for each in by_fold]
            bases = [each.basis for each in models]
            self._held_out[key] = HeldOut(self.data, self.folds, bases, *parts)
        return self._held_out[key]


@dataclass(frozen=True, eq=False)
class CrossFits:
    """A cache of the cross-fits of one estimator and table, by their sample and seed."""

    estimator: Estimator
    data: Observations
    _known: dict[tuple[int, int], CrossFit] = field(default_factory=dict)

    def on(self, max_rows: int | None, seed: int) -> CrossFit:
        """None asks for every row."""
        part = self.data.validation_sample(max_rows)
        key = 0 if part is self.data else len(part), seed
        if key not in self._known:
            folds = part.design.folds(np.random.default_rng(seed))
            part, unseen = without_unseen_levels(part, folds)
            self._known[key] = CrossFit(self.estimator, part, folds, unseen)
        return self._known[key]
