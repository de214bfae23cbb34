"""The number of directions, and any other open choice of an estimator, by held-out loss."""

from typing import Any, NamedTuple

import numpy as np

from kdrstat._inference.held_out import Candidate, Validation
from kdrstat._inference.sufficiency import sufficiency_test
from kdrstat._methods.model import Model
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats
from kdrstat._sample.observations import Observations
from kdrstat.exceptions import KdrstatError

FIRST_MAX_D, LAST_MAX_D = 3, 6
# Alternatives are compared with so many directions while d is open, and d = 1 need beat no more.
_TRIAL_D = 2
# A gain of less than this share of the loss does not pay for a direction.
_NEGLIGIBLE = 0.02
# A chi-square for the whole signal that is twice what the search finds in pure noise.
_FAINT = 50.0
_DEPENDENCE_LEVEL = 0.025


class Choice(NamedTuple):
    d: int
    columns: dict[str, Floats]  # each with an entry for d = 0, 1, ...
    in_folds: bool = True


def _one_standard_error(losses: Floats, data: Observations, eligible: Any = True) -> Choice:
    design = data.design
    contrasts, errors = design.mean_and_error(losses)
    least = np.where(eligible, contrasts, np.inf).argmin()
    excess, excess_errors = design.mean_and_error(losses - losses[:, [least]])
    # When little is explained, a small gain that is beyond doubt is not negligible.
    best, doubt = contrasts[least], np.maximum(2 * excess_errors, 6 / design.size)
    noise = max(best, data.response.noise_floor)
    negligible = np.minimum(_NEGLIGIBLE * noise, doubt + _NEGLIGIBLE * (1 - best))
    d = int(np.argmax(eligible & (excess <= excess_errors + negligible)))
    return Choice(
        d, {"contrast": contrasts, "se": errors, "excess": excess, "excess_se": excess_errors}
    )


def _choose(losses: list[Floats], data: Observations, eligible: Any = True) -> Choice:
    """The directions that the mean needs are among those that the distribution needs."""
    whole, *means = (_one_standard_error(each, data, eligible) for each in losses)
    if not means:
        return whole
    columns = whole.columns | {"squared_error": means[0].columns["contrast"]}
    # Where the mean is flat, its choice is noise.
    is_explained = means[0].columns["excess"][0] > 2 * means[0].columns["excess_se"][0]
    return Choice(max(whole.d, means[0].d) if whole.d and is_explained else whole.d, columns)


def _judged(validation: Validation, candidates: list[Candidate], judging: Candidate) -> Choice:
    """Leaving one out does not undo the search for an axis, so the fit must support it too.

    Folds decide if the whole signal is faint, or if a noise floor may be why support is lacking.
    """
    data, losses = validation.data, validation.losses(candidates, judging)
    if validation.in_folds:
        return _choose(losses, data)
    supported = np.array([validation.model(each).n_supported >= each.d for each in candidates])
    choice = _choose(losses, data, supported)
    is_faint = (
        choice.columns["excess"][0] * data.size < _FAINT * choice.columns["contrast"][choice.d]
    )
    if is_faint or (data.response.noise_floor and choice.d != _choose(losses, data).d):
        validation.in_folds = True
        return _judged(validation, candidates, judging)
    return Choice(choice.d, choice.columns | {"informative": supported}, in_folds=False)


def _is_dependent(choice: Choice, data: Observations) -> bool:
    """d = 0 claims independence, which a test judges with more power than held-out losses do."""
    if choice.columns["contrast"][1] >= choice.columns["contrast"][0]:
        return False
    try:
        test = sufficiency_test(data, Model(np.empty((data.x.shape[1], 0))))
    except KdrstatError:
        return False
    return test.pvalue < _DEPENDENCE_LEVEL


def held_out_dimension(
    estimator: Estimator,
    validation: Validation,
    max_d: int | None = None,
    at_least: int = 0,
    may_stop: bool = False,
) -> Choice:
    """The smallest d within one paired standard error of the best.

    Without `max_d`, one more direction is tried whenever the largest so far is chosen.
    `may_stop` takes d = 1 without a look at d = 3, if it does as well as d = 2.
    """
    data = validation.data
    most = min(estimator.most_directions(each.training(data))[0] for each in validation.folds)
    most = min(most, len(data) // 5)
    if most < 1:
        raise KdrstatError("The response is constant without one of the folds. Give d yourself.")

    def choice_up_to(top: int, judging: int) -> Choice:
        candidates = [Candidate(estimator, d) for d in range(top + 1)]
        return _judged(validation, candidates, Candidate(estimator, judging))

    if may_stop and most > _TRIAL_D and (choice := choice_up_to(_TRIAL_D, _TRIAL_D)).d == 1:
        return choice
    last = min(most, max_d or max(LAST_MAX_D, at_least))
    for top in range(min(last, max_d or max(FIRST_MAX_D, at_least)), last + 1):
        choice = choice_up_to(top, min(most, FIRST_MAX_D))
        if choice.d < top:
            break
    return choice._replace(d=1) if choice.d == 0 and _is_dependent(choice, data) else choice


def best_alternative(
    estimator: Estimator, data: Observations, d: int | None, seed: int, n_jobs: Any
) -> tuple[Estimator, Validation | None]:
    """The estimator with its open options, such as `sparse`, settled by held-out rows.

    As with d, the simplest within one standard error of the best is taken.
    """
    *others, default = estimator.alternatives(data)
    if not others:
        return default, None
    candidates = [Candidate(each, d or _TRIAL_D) for each in (*others, default)]
    try:
        validation = Validation.of(estimator, data, seed, n_jobs)
        losses = np.mean(validation.losses(candidates, candidates[0]), axis=0)
    except KdrstatError:
        # The rows are too few for folds, and so for a choice.
        return default, None
    return candidates[_one_standard_error(losses, data).d].estimator, validation
