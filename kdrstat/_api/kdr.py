"""kdr(): kernel dimension reduction from a formula."""

from typing import Any

from kdrstat._api.arguments import checked_estimator
from kdrstat._api.fitting import fit_problem, problem_for
from kdrstat._checks import one_of
from kdrstat._frame.responses.readers import FAMILY_READERS
from kdrstat._results.fit import Fit
from kdrstat._runtime.parallel import long_work


@long_work
def kdr(
    formula: str,
    data: Any,
    d: int | str = "auto",
    *,
    family: str | None = None,
    treatment: Any = None,
    propensity: Any = None,
    bandwidth: float | str = "auto",
    response_bandwidth: float | str = "auto",
    regularization: float | str = "auto",
    shrinkage: float | str = "auto",
    sparse: bool | str = "auto",
    standardize: bool = True,
    solver: str = "auto",
    response_kernel: Any = "auto",
    weights: Any = None,
    subset: Any = None,
    group: Any = None,
    cluster: Any = None,
    order_by: Any = None,
    sampling_weights: Any = None,
    strata: Any = None,
    population: Any = None,
    missing: str = "drop",
    max_iter: int = 300,
    rng: Any = 0,
    n_jobs: int | None = None,
) -> Fit:
    """Kernel dimension reduction: the d directions of the predictors that carry the response.

    With `bandwidth`, `response_bandwidth` and `regularization` fixed, it is the published
    estimator. By default it tunes itself, adds a linear part to the kernel, shrinks the loadings,
    and fits classes, ordered factors and censored times by their likelihoods.

    Parameters
    ----------
    formula : str
        As in R, such as ``"y ~ ."`` or ``"cbind(y1, y2) ~ log(x) + f"``. ``"y ~ a + b | age"``
        reduces a and b, given age, and ``"Surv(time, event) ~ ."`` has a censored response,
        or competing risks if the event is a factor whose first level is censoring. A
        formula can call your functions, so do not take it from someone you do not trust.
    data : pandas, polars or Dask DataFrame, or dict of columns
        A Dask table need not fit in memory.
    d : int or "auto"
        The number of directions. "auto" chooses it by cross-validation, and may choose 0.
    family : {"poisson", "binomial"}, optional
        "poisson" is for counts, with a log link; the formula may add ``offset(log(t))``.
        "binomial" is for ``cbind(successes, failures)``, or for a share with its trials as
        `weights`, with a logit link. Both allow for overdispersion.
    treatment : column name, expression or vector, optional
        Two arms or more, of which the first is the baseline. The directions are then those along
        which the treatment's effect on a numeric or binary outcome varies.
    propensity : float, column name, vector or dict, optional
        In a trial, the known chance of the second arm, or a dict with that of each arm.
    bandwidth, response_bandwidth : float or "auto"
        sigma in ``exp(-|a - b|^2 / sigma^2)``, on the reduced predictors and on a numeric response.
    regularization : float or "auto"
        eps in the contrast Tr[G_Y (G + n eps I)^-1].
    shrinkage : float or "auto"
        The weight of one ridge prior on all the standardised loadings; 0 is none. "auto" gives
        each term a prior variance of its own, by empirical Bayes. A fixed `bandwidth` has none.
    sparse : bool or "auto"
        True keeps the terms that tests support, and gives fewer than d directions, or none, if they
        span fewer. "auto" does so if that predicts left-out rows clearly better. It is False with
        10 rows or more for each column, 10 columns or fewer, or a fixed kernel or shrinkage.
    standardize : bool
        Whether the widths that you give apply to columns scaled to standard deviation 1, or to
        the raw ones. Tuned kernels never depend on units.
    solver : {"auto", "exact", "lowrank"}
        Dense matrices, or a factor whose cost is linear in n. "auto" takes the factor, unless
        `bandwidth` is fixed and dense matrices are faster.
    response_kernel : "auto", a kernel of `kdrstat.operators`, a function or an n x n array
        A function takes two values of the response, of any type; an array is its Gram matrix.
    weights, subset, group : column name, expression or vector
        How many times each row counts; which rows to use; a factor that is conditioned on.
    cluster, order_by, sampling_weights : column name, expression or vector
        The cluster of each row; its time in a series; 1 over its chance of being sampled. Tuning,
        folds, resamples, standard errors and tests all follow the design.
    strata, population : column name, expression or vector
        A survey's strata, within which clusters are nested; and how many clusters, or else rows,
        each row's stratum has in all. `population` shrinks standard errors by the finite population
        correction, and gives the sampling weights if there are none. A `subset` is a domain. The
        weights' scale matters only here: above N/n, they show rows sampled within the clusters.
    missing : {"drop", "raise"}
        What to do with a row that lacks a variable of the formula.
    max_iter : int
        The most rounds of the iteration; with a fixed `bandwidth`, the most steps of the descent.
    rng : int or numpy.random.Generator
        For folds and resamples. The directions at a given d involve no randomness.
    n_jobs : int, optional
        joblib workers for ``d="auto"``.

    Returns
    -------
    Fit
        With `directions`, `scores`, `summary()`, `transform()`, `predict()`, `plot()` and more.

    Examples
    --------
    >>> from kdrstat import datasets, kdr
    >>> fit = kdr("Status ~ .", data=datasets.load("banknote"), d=2)
    >>> fit.scores.shape
    (200, 2)
    >>> fit.standardized_directions["Dir1"].abs().nlargest(2).index.sort_values().tolist()
    ['Bottom', 'Diagonal']
    """
    options = {
        "bandwidth": bandwidth,
        "response_bandwidth": response_bandwidth,
        "regularization": regularization,
        "shrinkage": shrinkage,
        "sparse": sparse,
        "standardize": standardize,
        "solver": solver,
        "max_iter": max_iter,
    }
    estimator = checked_estimator("kdr", options)
    rows = {"weights": weights, "subset": subset, "group": group, "missing": missing}
    rows |= {"cluster": cluster, "order_by": order_by, "sampling_weights": sampling_weights}
    rows |= {"strata": strata, "population": population}
    rows |= {"treatment": treatment, "propensity": propensity}
    rows["family"] = family if family is None else one_of("family", family, FAMILY_READERS)
    problem = problem_for(estimator, formula, data, rng, response_kernel, standardize, **rows)
    return fit_problem(problem, estimator, d, n_jobs)
