"""The rule for the number of directions."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from kdrstat._inference.cross_fit import CrossFit, HeldOut, training
from kdrstat._inference.sufficiency import Sufficiency
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean
from kdrstat._sample.observations import Observations
from kdrstat._sample.treated import Treated
from kdrstat.exceptions import KdrstatError

FIRST_MAX_D, LAST_MAX_D = 3, 6
LEVEL = 0.05
# Of the level, what goes to the held-out gain. The score test has more power, where it has any.
_HELD_OUT_SHARE = 0.1
# In paired standard errors: what is about as good as the best, and what cannot be told from it.
CLOSE, _PLAUSIBLE = 1.0, 2.0
# In log likelihood for each row, which is 2% of a squared error.
NEGLIGIBLE = 0.01


class Choice(NamedTuple):
    d: int
    columns: dict[str, Floats]  # each with an entry for d = 0, 1, ...
    plausible: list[int] | None = None  # None where only d is
    pvalue: float | None = None  # of the test of d = 0


def negligible_loss(data: Observations) -> float:
    """None of a treatment's is, since it is nearly all the outcome's noise and not the effect's."""
    return 0.0 if isinstance(data.response, Treated) else NEGLIGIBLE


def held_out_losses(held_out: list[HeldOut]) -> Floats:
    """Minus the log score of each row under each d; (rows, d).

    It is robust to outliers, which matter to the mean. So for a numeric response it is averaged
    with a normal log score, whose mean is half the log of the mean squared error.
    """
    data, losses = held_out[0].data, np.column_stack([each.losses for each in held_out])
    if not (count := data.response.numbers.shape[1]):
        return losses
    squares = np.stack([each.residuals[:, :count] ** 2 for each in held_out], axis=1)
    means = np.tensordot(data.weights, squares, 1) / data.size + 1e-300
    best = means.argmin(axis=0), np.arange(count)
    # Dividing by the logarithmic mean turns a difference of two means into the log of their ratio.
    scales = means[best] * scipy.special.exprel(np.log(means) - np.log(means[best]))
    excess = (squares - squares[:, *best][:, None]) / scales
    return (losses + excess.sum(axis=2) / 2) / 2


def _excess(losses: Floats, data: Observations) -> tuple[Floats, Floats]:
    """Of each d over the best beyond 0, and its paired standard error."""
    best = 1 + (data.weights @ losses[:, 1:]).argmin()
    return data.design.mean_and_error(losses - losses[:, [best]])


def _close(excess: Floats, errors: Floats, n_errors: float, slack: float) -> list[int]:
    return [d for d in range(1, len(excess)) if excess[d] <= n_errors * errors[d] + slack]


def _independence_pvalue(losses: Floats, data: Observations) -> float:
    """A weighted Bonferroni combination of a score test and a t test of the held-out gain."""
    gains, errors = data.design.mean_and_error(losses[:, :1] - losses[:, 1:])
    largest_t = (gains / (errors + 1e-300)).max()
    held_out = scipy.special.stdtr(data.design.n_units - 1, -largest_t) * len(gains)
    # One copy of each row is kept, because duplicates would understate the noise.
    distinct = data.tuning_sample(len(data))
    no_directions = Model(np.empty((data.x.shape[1], 0)))
    score = Sufficiency(distinct, no_directions).test().pvalue
    return float(min(held_out / _HELD_OUT_SHARE, score / (1 - _HELD_OUT_SHARE), 1))


def _columns(cross_fit: CrossFit, losses: Floats, excess_errors: Floats) -> dict[str, Floats]:
    """Twice the loss is read as the log of a mean squared error, as under normality."""
    data, tried = cross_fit.data, range(losses.shape[1])
    gaps, errors = data.design.mean_and_error(losses - losses[:, :1])
    ratios = np.exp(2 * gaps.clip(max=20))
    columns = {
        "contrast": ratios,
        "se": 2 * ratios * errors,
        "excess": ratios - ratios[1:].min(),
        "excess_se": 2 * ratios * excess_errors,
    }
    if count := data.response.numbers.shape[1]:
        residuals = (cross_fit.held_out(d).residuals[:, :count] for d in tried)
        squares = np.array([mean(each**2, data.weights) for each in residuals])
        columns["squared_error"] = (squares / (squares[0] + 1e-300)).mean(axis=1)
    found = [np.median([each.n_informative for each in cross_fit.models(d)]) >= d for d in tried]
    return columns | {"informative": np.array(found)}


def held_out_dimension(
    cross_fit: CrossFit, n_jobs: Any, max_d: int | None = None, at_least: int = 2
) -> Choice:
    """A test decides between d = 0 and more. Beyond 0, the smallest d is taken whose held-out loss
    is close to the best. Without `max_d`, one more is tried while the last one still gains."""
    data, estimator = cross_fit.data, cross_fit.estimator
    most = min(estimator.most_directions(training(data, held))[0] for held in cross_fit.held)
    if (most := min(most, len(data) // 5, max_d or max(LAST_MAX_D, at_least))) < 1:
        raise KdrstatError("The response is constant without one of the folds. Give d yourself.")
    slack, first = negligible_loss(data), min(most, max_d or at_least)
    for top in range(first, most + 1):
        losses = held_out_losses([cross_fit.held_out(d, n_jobs) for d in range(top + 1)])
        if top == first:
            pvalue = _independence_pvalue(losses[:, :3], data)
        means = mean(losses, data.weights)
        if pvalue >= LEVEL or means[-1] > means[1:-1].min(initial=np.inf) - slack:
            break
    excess, errors = _excess(losses, data)
    d = _close(excess, errors, CLOSE, slack)[0] if pvalue < LEVEL else 0
    plausible = [0] * (pvalue >= LEVEL) + _close(excess, errors, _PLAUSIBLE, slack)
    if not d and -excess[0] > _PLAUSIBLE * errors[0]:
        plausible = [0]
    return Choice(int(d), _columns(cross_fit, losses, errors), plausible, pvalue)
