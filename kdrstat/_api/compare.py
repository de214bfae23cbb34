"""compare(): several methods scored on the same held-out rows."""

from collections.abc import Sequence
from typing import Any

from kdrstat._api.arguments import checked_d, suited
from kdrstat._frame.problem import read_problem
from kdrstat._inference.method_comparison import compare_methods, estimators_named
from kdrstat._methods.registry import DEFAULT_METHODS
from kdrstat._results.comparison import Comparison
from kdrstat._results.fit import comparison_of
from kdrstat._runtime.parallel import long_work


@long_work
def compare(
    formula: str,
    data: Any,
    d: int,
    *,
    methods: Sequence[str] = DEFAULT_METHODS,
    n_resamples: int = 50,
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
) -> Comparison:
    """Fit several methods, and score them on held-out rows.

    The score is the R^2, or for classes the AUC, of the predictions from a method's scores.

    Parameters
    ----------
    formula : str
    data : DataFrame
    d : int
        The number of directions of every method that has so many.
    methods : list of str
        Any of `sdr`'s, each with its default options. The default also brings "linear", a
        ridge regression. For a censored response it is KDR, Cox and SIR,
        and the score is the concordance.
    n_resamples : int
        For each method's bootstrap stability; 0 leaves it out.
    weights, subset, group, cluster, order_by, sampling_weights, strata, population
        As in `kdr`.
    missing, rng, n_jobs
        As in `kdr`.

    Returns
    -------
    Comparison
        With `table`, `distances`, `angles`, `fits` and `plot()`.

    Examples
    --------
    >>> from kdrstat import compare, datasets
    >>> result = compare("Status ~ .", datasets.load("banknote"), d=2, n_resamples=0)
    >>> result.table.loc["sir", "note"]
    'SIR with 2 classes has 1 direction, and is shown with d = 1.'
    """
    rows = {"weights": weights, "subset": subset, "group": group, "missing": missing}
    rows |= {"cluster": cluster, "order_by": order_by, "sampling_weights": sampling_weights}
    rows |= {"strata": strata, "population": population}
    problem = read_problem(formula, data, rng, **rows)
    estimators, d = estimators_named(methods, problem.data), checked_d(d, problem)
    results = compare_methods(
        problem.data,
        [suited(each, problem) for each in estimators],
        d,
        n_resamples,
        problem.seed,
        n_jobs,
    )
    return comparison_of(problem, results)
