"""A method refitted without each of five folds, and what that predicts for the fold's rows."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from kdrstat._inference.geometry import Geometry
from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.model import Model
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats, Ints, one_hot
from kdrstat._numerics.moments import centred
from kdrstat._sample.design import N_FOLDS
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.distribution import Distribution, fit_distribution
from kdrstat._smoothing.hazard import SurvivalPredictor, horizon_of
from kdrstat._smoothing.predictor import left_out_means
from kdrstat.exceptions import KdrstatError

# The most rows that a summary, a comparison or a predictive distribution cross-validates.
QUICK_ROWS = 2000


def _training(data: Observations, held: np.ndarray) -> Observations:
    return data.take(data.design.training(held))


def _fit(estimator: Estimator, data: Observations, d: int, held: np.ndarray) -> Model:
    try:
        return estimator.fit_fold(_training(data, held), d)
    except np.linalg.LinAlgError as error:
        raise KdrstatError(f"The fit without one fold failed: {error}. Use more rows.") from None


def residuals_under(predictor: Any, data: Observations, means: Floats, shares: Floats) -> Floats:
    """Of the numbers and the classes' indicators; or martingale residuals."""
    if isinstance(predictor, SurvivalPredictor):
        return (data.response.codes - predictor.expected_events(data))[:, None]
    indicators = one_hot(data.response.codes, shares.shape[1])
    return np.hstack([data.response.numbers - means, indicators - shares])


def _predicted(data: Observations, fold: tuple[Model, np.ndarray]) -> list[Floats]:
    """The means, the probabilities of all the table's classes, and the residuals."""
    (model, held), n_classes = fold, data.response.n_classes
    train, new = _training(data, held), data.take(held)
    if new.groups is not None and not np.isin(new.groups, np.asarray(train.groups)).all():
        raise KdrstatError("A group lies wholly within one fold. Merge the smallest groups.")
    if (predictor := model.predictor(train)) is None:
        return [new.x[:, :0]] * 3
    if isinstance(predictor, SurvivalPredictor):
        # Every fold has the same horizon, or their means could not be compared.
        predictor = predictor._replace(horizon=horizon_of(data))
    means, shares = predictor(new.x, new.groups, new.given_values)
    shares = np.pad(shares, [(0, 0), (0, n_classes - shares.shape[1])])
    return [means, shares, residuals_under(predictor, new, means, shares)]


@dataclass(frozen=True, eq=False)
class Refits:
    data: Observations
    folds: Ints
    models: list[Model]
    n_jobs: Any

    @classmethod
    def of(cls, estimator: Estimator, data: Observations, d: int, seed: int, n_jobs: Any) -> Self:
        folds = data.design.folds(np.random.default_rng(seed))
        held = [folds == fold for fold in range(N_FOLDS)]
        models = run_tasks(partial(_fit, estimator, data, d), held, n_jobs, estimator.method.label)
        return cls(data, folds, models, n_jobs)

    @property
    def by_fold(self) -> list[tuple[Model, np.ndarray]]:
        return [(model, self.folds == fold) for fold, model in enumerate(self.models)]

    def in_row_order(self, by_fold: list[Floats]) -> Floats:
        return np.concatenate(by_fold)[np.argsort(np.argsort(self.folds, kind="stable"))]

    @cached_property
    def _predicted(self) -> list[Floats]:
        found = run_tasks(partial(_predicted, self.data), self.by_fold, self.n_jobs, "Predictions")
        return [self.in_row_order(list(each)) for each in zip(*found, strict=True)]

    @property
    def predictions(self) -> list[Floats]:
        """The means and the class probabilities."""
        return self._predicted[:2]

    @property
    def residuals(self) -> Floats:
        return self._predicted[2]

    def scores(self, basis: Floats, geometry: Geometry) -> Floats:
        """Each fold's directions are turned towards these; one that it lacks gives scores of 0."""
        x, found = self.data.x - geometry.centre, []
        for model, held in self.by_fold:
            turned = geometry.aligned(model.basis, basis) if model.d and basis.size else 0 * basis
            found.append(x[held] @ turned)
        return self.in_row_order(found)


def predictive_distribution(
    estimator: Estimator, data: Observations, model: Model, geometry: Geometry
) -> Distribution:
    """Rows are left out by refits, unless the method needs none or the rows are too few."""
    data = data.validation_sample(QUICK_ROWS)
    y, basis = data.response.numbers, model.basis
    if model.d and not estimator.can_leave_out(data):
        try:
            refits = Refits.of(estimator, data, model.d, 0, None)
            scores = centred(refits.scores(basis, geometry), data.weights)
            return fit_distribution(data, basis, scores, refits.residuals)
        except KdrstatError:
            pass
    scores = model.left_out_scores(data)
    return fit_distribution(data, basis, scores, y - left_out_means(data, basis, scores))
