"""The number of directions, and any other open choice of an estimator, by held-out loss."""

from typing import Any, NamedTuple

import numpy as np

from kdrstat._inference.held_out import Candidate, CrossValidation
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats
from kdrstat._sample.design import N_FOLDS
from kdrstat._sample.observations import Observations
from kdrstat.exceptions import KdrstatError

FIRST_MAX_D, LAST_MAX_D = 3, 6
# Alternatives are compared with so many directions while d is still open.
_TRIAL_D = 2
# A gain of less than this share of the loss does not pay for a direction.
_NEGLIGIBLE = 0.02


class Choice(NamedTuple):
    d: int
    columns: dict[str, Floats]  # each with an entry for d = 0, 1, ...


def _one_standard_error(losses: Floats, data: Observations) -> Choice:
    design = data.design
    contrasts, errors = design.mean_and_error(losses)
    excess, excess_errors = design.mean_and_error(losses - losses[:, [contrasts.argmin()]])
    # When little is explained, a small gain that is beyond doubt is not negligible.
    best, doubt = contrasts.min(), np.maximum(2 * excess_errors, 6 / design.size)
    noise = max(best, data.response.noise_floor)
    negligible = np.minimum(_NEGLIGIBLE * noise, doubt + _NEGLIGIBLE * (1 - best))
    d = int(np.argmax(excess <= excess_errors + negligible))
    return Choice(
        d, {"contrast": contrasts, "se": errors, "excess": excess, "excess_se": excess_errors}
    )


def _choose(validation: CrossValidation) -> Choice:
    """The directions that the mean needs are among those that the distribution needs."""
    whole, *means = (_one_standard_error(each, validation.data) for each in validation.losses)
    if not means:
        return whole
    columns = whole.columns | {"squared_error": means[0].columns["contrast"]}
    # Where the mean is flat, its choice is noise.
    is_explained = means[0].columns["excess"][0] > 2 * means[0].columns["excess_se"][0]
    return Choice(max(whole.d, means[0].d) if whole.d and is_explained else whole.d, columns)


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
    last = min(most, max_d or max(LAST_MAX_D, at_least))
    dimensions = range(min(last, max_d or max(FIRST_MAX_D, at_least)) + 1)
    validation = CrossValidation(data, folds, Candidate(estimator, min(most, FIRST_MAX_D)), n_jobs)
    while True:
        validation.add([Candidate(estimator, d) for d in dimensions], "Dimension")
        choice = _choose(validation)
        if choice.d < dimensions[-1] or choice.d == last:
            return choice
        dimensions = range(choice.d + 1, choice.d + 2)


def best_alternative(
    estimator: Estimator, data: Observations, d: int | None, seed: int, n_jobs: Any
) -> Estimator:
    """The estimator with its open options, such as `sparse`, settled by held-out rows.

    As with d, the simplest within one standard error of the best is taken.
    """
    *others, default = estimator.alternatives(data)
    if not others:
        return default
    candidates = [Candidate(each, d or _TRIAL_D) for each in (*others, default)]
    try:
        folds = data.design.folds(np.random.default_rng(seed))
        validation = CrossValidation(data, folds, candidates[0], n_jobs)
        validation.add(candidates, "Selection")
    except KdrstatError:
        # The rows are too few for folds, and so for a choice.
        return default
    return candidates[_one_standard_error(np.mean(validation.losses, axis=0), data).d].estimator
