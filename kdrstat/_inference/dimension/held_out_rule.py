"""The rule for the number of directions."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._families.kinds import kind_of
from kdrstat._inference.cross_fit import CrossFit, HeldOut, training
from kdrstat._inference.dimension.sufficiency import Sufficiency
from kdrstat._inference.performance.held_out_measures import EXACT_LOSS, compared_measure
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean
from kdrstat._row_caps import TEST_ROWS
from kdrstat._variance.score_tests import TermTester
from kdrstat.exceptions import KdrstatError

FIRST_MAX_D, LAST_MAX_D = 3, 6
LEVEL = 0.05
# The shares of the level that are spent on the held-out gain, on the F test of the linear model,
# and on the test of independence, which has power against the most alternatives.
_LEVEL_SHARES = np.array([0.1, 0.2, 0.7])
_DECISIVE = 1e-7  # a p-value of the first that makes the other two needless
_MOST_TESTED_COLUMNS = 100  # in that F test
# A direction matters if it saves this share of the squared error or the log loss; or, where the
# signal is faint, both a standard error and this share of what all the directions save.
_WORTHWHILE, _SHARE_OF_SIGNAL = 0.05, 0.1
_PLAUSIBLE = 2.0  # paired standard errors


class Choice(NamedTuple):
    d: int
    columns: dict[str, Floats]  # each with an entry for d = 0, 1, ...
    plausible: list[int] | None = None  # None where only d is
    pvalue: float | None = None  # of the test of d = 0
    negligible: float = np.inf  # the held-out loss that does not matter, for each row


def held_out_losses(held_out: list[HeldOut]) -> Floats:
    """Minus the log score of each row under each d; (rows, d).

    That score is robust to outliers, but outliers matter to the mean. So for a numeric response it
    is averaged with a normal log score, whose mean is half the log of the mean squared error.
    Counts are exempt, since the few largest dominate their squared error.
    """
    data, losses = held_out[0].data, np.column_stack([each.losses for each in held_out])
    if not kind_of(data.response).has_squared_error:
        return losses
    count = data.response.numbers.shape[1]
    squares = np.stack([each.residuals[:, :count] ** 2 for each in held_out], axis=1)
    means = np.tensordot(data.weights, squares, 1) / data.size + 1e-300
    best = means.argmin(axis=0), np.arange(count)
    # Dividing by the logarithmic mean turns a difference of two means into the log of their ratio.
    scales = means[best] * scipy.special.exprel(np.log(means) - np.log(means[best]))
    excess = (squares - squares[:, *best][:, None]) / scales
    return (losses + excess.sum(axis=2) / 2) / 2


class LossComparison(NamedTuple):
    """The mean held-out loss of each d less that of the best d > 0, in log likelihood."""

    excess: Floats
    errors: Floats  # paired
    worthwhile: float

    @classmethod
    def of(cls, losses: Floats, data: Observations) -> "LossComparison":
        means = mean(losses, data.weights)
        best = 1 + means[1:].argmin()
        excess, errors = data.design.mean_and_error(losses - losses[:, [best]])
        # Under a normal law the loss is half the log of the squared error.
        scale = min(means[best], 0.5) if kind_of(data.response).can_be_certain else 0.5
        return cls(excess, errors, _WORTHWHILE * float(scale))

    @property
    def negligible(self) -> float:
        return min(self.worthwhile, _SHARE_OF_SIGNAL * max(float(self.excess[0]), 0))

    def _within(self, margins: Floats) -> list[int]:
        return [int(d) for d in np.flatnonzero(self.excess <= margins.clip(self.negligible)) if d]

    @property
    def smallest_close_to_best(self) -> int:
        return self._within(self.errors.clip(max=self.worthwhile))[0]

    @property
    def plausible(self) -> list[int]:
        return self._within(_PLAUSIBLE * self.errors)

    @property
    def last_improves(self) -> bool:
        return bool(self.excess[1:-1].min(initial=np.inf) > self.excess[-1] + self.negligible)


def _independence_pvalue(losses: Floats, data: Observations, table: Observations) -> float:
    """A weighted Bonferroni combination of three tests."""
    gains, errors = data.design.mean_and_error(losses[:, :1] - losses[:, 1:])
    largest_t = (gains / (errors + 1e-300)).max()
    held_out = scipy.special.stdtr(data.design.n_units - 1, -largest_t) * len(gains)
    if held_out < _DECISIVE:
        return float(held_out / _LEVEL_SHARES[0])
    # One copy of each row is kept, because duplicates would understate the noise.
    distinct = table.tuning_sample(TEST_ROWS)
    no_directions = Model(np.empty((data.x.shape[1], 0)))
    score = Sufficiency(distinct, no_directions).test().pvalue
    linear = 1.0
    if distinct.terms.n_linear <= min(_MOST_TESTED_COLUMNS, len(distinct) - 3):
        index = no_directions.index(distinct)
        index = index._replace(variances=0 * index.variances)
        fit = index.tested(distinct, kind_of(data.response).family(distinct))
        linear = TermTester(fit).linear_pvalue()
    return float(min(*([held_out, linear, score] / _LEVEL_SHARES), 1))


def _is_informative(cross_fit: CrossFit, d: int) -> bool:
    """Whether most folds find that direction d gains more than noise would."""
    return bool(np.median([each.n_informative for each in cross_fit.models(d)]) >= d)


def _is_exact(held_out: HeldOut) -> bool:
    """Whether numbers are predicted so well that a further gain would be a matter of rounding."""
    response = held_out.data.response
    is_numeric = response.numbers.size and not response.n_classes
    return bool(is_numeric and compared_measure(held_out).loss < EXACT_LOSS)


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
    measures = [compared_measure(cross_fit.held_out(d)) for d in tried]
    columns[name := measures[0].name] = np.array([each.estimate for each in measures])
    columns[f"{name}_se"] = np.array([each.se for each in measures])
    if count := data.response.numbers.shape[1]:
        residuals = (cross_fit.held_out(d).residuals[:, :count] for d in tried)
        squares = np.array([mean(each**2, data.weights) for each in residuals])
        columns["squared_error"] = (squares / (squares[0] + 1e-300)).mean(axis=1)
    return columns | {"informative": np.array([_is_informative(cross_fit, d) for d in tried])}


def held_out_dimension(
    cross_fit: CrossFit,
    table: Observations,
    n_jobs: Any,
    max_d: int | None = None,
    at_least: int = 2,
) -> Choice:
    """A test decides between d = 0 and more. Beyond 0, the smallest d is taken whose held-out loss
    is close to the best. Without `max_d`, one more is tried while the last one still gains.

    The cross-fit may have only some of the `table`'s rows.
    """
    data, estimator = cross_fit.data, cross_fit.estimator
    most = min(estimator.most_directions(training(data, held))[0] for held in cross_fit.held)
    if (most := min(most, len(data) // 5, max_d or max(LAST_MAX_D, at_least))) < 1:
        raise KdrstatError("The response is constant without one of the folds. Give d yourself.")
    first = min(most, max_d or at_least)
    for top in range(first, most + 1):
        losses = held_out_losses([cross_fit.held_out(d, n_jobs) for d in range(top + 1)])
        if top == first:
            pvalue = _independence_pvalue(losses[:, :3], data, table)
        comparison = LossComparison.of(losses, data)
        exact = [d for d in range(1, top + 1) if _is_exact(cross_fit.held_out(d))]
        if pvalue >= LEVEL or exact or top == most:
            break
        # One curved direction can stand in for two straight ones, so those are all tried.
        if comparison.last_improves or top < data.response.n_contrasts:
            continue
        # The loss can stay level for one step, as where a product still lacks one of its factors.
        is_level = comparison.smallest_close_to_best >= top - 1 and _is_informative(cross_fit, top)
        if not (is_level and cross_fit.first_model(top + 1, n_jobs).n_informative > top):
            break
    d = min([comparison.smallest_close_to_best, *exact]) if pvalue < LEVEL else 0
    plausible = [0] * (pvalue >= LEVEL) + sorted({*comparison.plausible, *exact})
    if not d and -comparison.excess[0] > _PLAUSIBLE * comparison.errors[0]:
        plausible = [0]
    columns = _columns(cross_fit, losses, comparison.errors)
    return Choice(d, columns, plausible, pvalue, comparison.negligible)
