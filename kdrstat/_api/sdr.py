"""sdr(): sufficient dimension reduction by a named method."""

from collections.abc import Sequence
from typing import Any

from kdrstat._api.arguments import checked_estimator
from kdrstat._api.fitting import fit_problem, problem_for
from kdrstat._checks import usage
from kdrstat._methods.registry import METHODS
from kdrstat._results.fit import Fit
from kdrstat._runtime.parallel import long_work


@usage(f"Write sdr(formula, data, d, method='sir'). The methods are {', '.join(METHODS)}.")
@long_work
def sdr(
    formula: str,
    data: Any,
    d: int | str = "auto",
    *,
    method: str,
    n_slices: int | Sequence[int] | None = None,
    weights: Any = None,
    subset: Any = None,
    group: Any = None,
    cluster: Any = None,
    order_by: Any = None,
    sampling_weights: Any = None,
    strata: Any = None,
    population: Any = None,
    missing: str = "drop",
    rng: Any = 0,
    n_jobs: int | None = None,
    **options: Any,
) -> Fit:
    """Sufficient dimension reduction by a classical method.

    Parameters
    ----------
    formula : str
    data : DataFrame
    d : int or "auto"
        The number of directions.
    method : str
        "sir", "save", "phd" (from residuals), "phdy", "directional", "contour", "mave",
        "csmave", "gkdr", "ire", "lasso_sir", "pls", "linear" (ridge regression) or "kdr"; and
        "cox" for a censored response, or "glm", a Cox model for each of competing risks.
    n_slices : int, or one for each numeric response
        For "sir", "save", "ire" and "directional"; by default max(8, p + 3), as in R's dr. Ties
        stay in one slice, and classes are slices of their own.
    group : column name, expression or vector
        For partial SIR.
    **options
        For "contour": `variant` ("simple" or "general"), `proportion` and `tube_radius`.
        For "gkdr": `bandwidth`, `response_bandwidth`, `regularization` and `standardize`.
    weights, subset, cluster, order_by, sampling_weights, strata, population, missing, rng, n_jobs
        As in `kdr`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> from kdrstat import datasets, sdr
    >>> fit = sdr("Cultivar ~ .", data=datasets.load("wine"), d=2, method="sir")
    >>> fit.eigenvalues[:2].round(3)
    array([0.901, 0.805])
    """
    estimator = checked_estimator(method, {"n_slices": n_slices, **options})
    rows = {"weights": weights, "subset": subset, "group": group, "missing": missing}
    rows |= {"cluster": cluster, "order_by": order_by, "sampling_weights": sampling_weights}
    rows |= {"strata": strata, "population": population}
    problem = problem_for(estimator, formula, data, rng, **rows)
    return fit_problem(problem, estimator, d, n_jobs)
