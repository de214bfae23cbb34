"""How much of a cross-fit's held-out skill is lost without some of the predictors."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._inference.cross_fit import CrossFit, training
from kdrstat._methods.model import Model, StraightModel
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, mean, standard_deviations
from kdrstat._numerics.whitening import column_scales
from kdrstat._runtime.parallel import run_tasks
from kdrstat._smoothing.evidence import first_kernel
from kdrstat._smoothing.kernel_regression import LinkPrior
from kdrstat._smoothing.likelihood import Rows
from kdrstat._variance.estimates import Estimates


class Removal(NamedTuple):
    """The predictors' columns, covariates and groups that are removed with a variable."""

    columns: np.ndarray
    given: np.ndarray
    groups: bool


@dataclass(frozen=True)
class _WithKernel(Model):
    """Its link is tuned from KDR's own kernel, which has a width of 1 on `x @ basis`. From a plain
    start, the tuning can miss a fine detail that the fit has found."""

    start: LinkPrior = field(kw_only=True)

    def link_kernel(self, data: Observations) -> LinkPrior:
        metric = np.linalg.lstsq(self.scoring(data).matrix, self.basis)[0]
        kernel = first_kernel(Rows.of(data, data.response.values), self.d)
        return kernel._replace(metric=metric, curved=self.start.curved)


def _without(data: Observations, removal: Removal) -> Observations:
    """The data without the removed covariates and groups. `_projected` removes the predictors."""
    given = data.given and data.given.without(removal.given)
    return replace(data, given=given, groups=None if removal.groups else data.groups)


def _projected(model: Model, data: Observations, removal: Removal) -> Model:
    """The model with the removed columns' part of the scores predicted from the other columns.

    The prediction is a ridge regression with a penalty of 1.
    """
    kernels, scales = model.kernels, column_scales(data.x, data.weights)
    basis = kernels.scoring.matrix @ kernels.kernel.metric if kernels else model.basis.copy()
    x = centred(data.x, data.weights) * np.sqrt(data.weights)[:, None]
    gone, others = removal.columns, x[:, ~removal.columns] / scales[~removal.columns]
    if basis[gone].any():
        left, sizes, right = np.linalg.svd(others, False)
        slopes = right.T * (sizes / (sizes**2 + 1)) @ left.T @ x[:, gone] @ basis[gone]
        basis[gone] = 0
        basis[~gone] += slopes / scales[~gone, None]
    _, sizes, right_vectors = np.linalg.svd(x @ basis, False)
    basis = basis @ right_vectors[sizes > 1e-8 * sizes.max(initial=0)].T
    if kernels and basis.size:
        return _WithKernel(basis, start=kernels.kernel)
    return (StraightModel if isinstance(model, StraightModel) and basis.size else Model)(basis)


def _losses(cross_fit: CrossFit, d: int, removal: Removal) -> Floats:
    """Squared errors of numbers, each over its variance; otherwise minus the log likelihood."""
    data = _without(cross_fit.data, removal)
    losses, y = np.empty(len(data)), data.response.numbers
    is_numeric = bool(y.size) and not data.response.n_classes
    for model, held in zip(cross_fit.models(d), cross_fit.held, strict=True):
        train = training(data, held)
        forecast = _projected(model, train, removal).forecast(train, data, is_numeric)
        if is_numeric:
            errors = forecast.residuals(data.take(held)) / standard_deviations(y, data.weights)
            losses[held] = (errors**2).sum(axis=1)
        else:
            losses[held] = forecast.losses(data, held)
    return losses


def lost_skill(cross_fit: CrossFit, d: int, removals: list[Removal], n_jobs: Any) -> Estimates:
    """Each removal's rise in held-out loss, over the rise from removing everything.

    It is NaN if the latter is not positive, and for a factor that the folds cannot learn.
    """
    data, design, unseen = cross_fit.data, cross_fit.data.design, cross_fit.unseen
    is_unseen = [
        (each.given & unseen.given).any() or (each.groups and unseen.groups) for each in removals
    ]
    removals = [each._replace(given=each.given[~unseen.given]) for each in removals]
    is_used = np.any([model.basis.any(axis=1) for model in cross_fit.models(d, n_jobs)], axis=0)
    matter = [is_used[each.columns].any() or each.given.any() or each.groups for each in removals]
    shares, errors = np.zeros((2, len(removals)))
    if len(used := np.flatnonzero(np.array(matter))):
        p, g = data.x.shape[1], data.given_values.shape[1]
        ends = [Removal(np.full(p, flag), np.full(g, flag), flag) for flag in (False, True)]
        tasks = ends + [removals[j] for j in used]
        whole, none, *losses = run_tasks(
            partial(_losses, cross_fit, d), tasks, n_jobs, "Importance"
        )
        lost, skill = np.array(losses).T - whole[:, None], none - whole
        total = total if (total := float(mean(skill, design.weights))) > 0 else np.nan
        shares[used] = mean(lost, design.weights) / total
        errors[used] = design.mean_and_error(lost - np.outer(skill, shares[used]))[1] / total
    shares[is_unseen] = errors[is_unseen] = np.nan
    return Estimates(shares, errors, np.full(len(removals), design.n_units - 1))
