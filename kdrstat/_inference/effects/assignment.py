"""A test of the user's propensities against the arms that the rows were assigned to."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._families.robinson import treated
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import centred, mean
from kdrstat.exceptions import KdrstatError

# The level of each test. The p-values are upper bounds, so true chances are refused less often.
_LEVEL = 1e-4
# The slope of an arm's indicator on its chances is 1, and -1 if they are those of the other arm.
_REVERSED_SLOPE = -0.5


class _Draws(NamedTuple):
    """The units that were each assigned at random."""

    labels: Ints  # of each row
    repeats: Floats  # how many independent draws each unit stands for


def _draws(data: Observations) -> _Draws:
    """The units of assignment: clusters if each has one arm, and otherwise rows.

    A row's copies are separate draws in a table of counts. Elsewhere they repeat one record.
    """
    design, response, rows = data.design, data.response, np.arange(len(data))
    labels = design.sampled_units(rows)[0]
    n_units = int(labels.max()) + 1
    if n_units < len(rows) and len(np.unique(labels + n_units * response.codes)) == n_units:
        return _Draws(labels, np.ones(n_units))
    has_ties = 2 * len(np.unique(response.values)) <= len(rows)
    is_tabulated = has_ties and design.validation_sample(None) is not None
    return _Draws(rows, design.copies if is_tabulated else np.ones(len(rows)))


def _chernoff_bound(sizes: Floats, chances: Floats, assigned: Floats, repeats: Floats) -> float:
    """A bound on the tail probability of S, the sum of sizes times independent 0/1 draws.

    For the observed s it is the least, over t, of E exp(t (S - s)). Unlike the normal
    approximation, this holds for rare arms, few units and uneven weights.
    """
    sizes = sizes / np.sqrt(repeats @ (sizes**2 * chances * (1 - chances)))

    def log_bound(t: float) -> float:
        cumulants = np.logaddexp(np.log1p(-chances), np.log(chances) + t * sizes)
        return float(repeats @ (cumulants - t * sizes * assigned))

    # Under the normal law the best t is S's standard score, so this range is ample.
    return float(np.exp(scipy.optimize.minimize_scalar(log_bound, bounds=(-50, 50)).fun))


def _pvalue(data: Observations, assigned: Floats, chances: Floats, multipliers: Floats) -> float:
    """The two-sided p-value that the weighted sum of multipliers * (assigned - chances) has mean 0.

    It is the larger of a t test's, which allows for the sampling design, and Chernoff's bound.
    """
    design, weights, (labels, repeats) = data.design, data.weights, _draws(data)
    (average,), (error,) = design.mean_and_error((multipliers * (assigned - chances))[:, None])
    binomial = np.sqrt((weights * multipliers) ** 2 / design.copies @ (chances * (1 - chances)))
    error = max(0 if design.is_exchangeable else error, binomial / design.size)
    by_t = float(2 * scipy.special.stdtr(design.freedom, -abs(average) / error))
    if not by_t < _LEVEL:
        return by_t
    totals = np.bincount(labels, weights)
    multipliers, chances, assigned = (
        np.bincount(labels, weights * each) / totals for each in (multipliers, chances, assigned)
    )
    chances = chances.clip(1e-12, 1 - 1e-12)
    return max(
        by_t, 2 * _chernoff_bound(multipliers * totals / repeats, chances, assigned, repeats)
    )


def require_credible_chances(data: Observations, name: str, arms: list[Any]) -> None:
    """Refuse known chances that the arms' sizes contradict, or that run against the arms."""
    response, weights = treated(data), data.weights
    # With two arms, the two tests would be the same.
    tested = range(len(arms)) if len(arms) > 2 else [1]
    remedy = "or leave propensity out to have the chances fitted."
    for k in tested:
        assigned, chances = 1.0 * (response.codes == k), response.chances[:, k]
        if len(tested) * _pvalue(data, assigned, chances, np.ones(len(data))) < _LEVEL:
            raise KdrstatError(
                f"The arms' sizes contradict propensity: it gives the arm {arms[k]!r} of {name!r} "
                f"a mean chance of {mean(chances, weights):.3g}, but its share of the rows is "
                f"{mean(assigned, weights):.3g}. Give the chances with which these rows were "
                f"assigned, name the groups that were assigned together with cluster=, {remedy}"
            )
        deviations = centred(chances[:, None], weights)[:, 0]
        if np.ptp(chances) < 1e-9:
            continue
        slope = weights @ (deviations * assigned) / (weights @ deviations**2)
        if slope < _REVERSED_SLOPE and _pvalue(data, assigned, chances, deviations) < _LEVEL:
            raise KdrstatError(
                f"The table contradicts propensity: the higher it is, the fewer rows have the arm "
                f"{arms[k]!r} of {name!r}. Give the chance of {arms[k]!r} and not that of "
                f"{arms[0]!r}, {remedy}"
            )
