"""select_dimension(): the choice of the number of directions."""

from typing import Any

from kdrstat._api.arguments import checked_estimator, suited
from kdrstat._frame.problem import read_problem
from kdrstat._inference.cross_fit import CrossFits
from kdrstat._inference.dimension.criteria import choose_dimension
from kdrstat._results.dimension import Dimension
from kdrstat._row_caps import LARGE_CROSS_FIT_ROWS
from kdrstat._runtime.parallel import long_work


@long_work
def select_dimension(
    formula: str,
    data: Any,
    *,
    method: str = "kdr",
    criterion: str = "cv",
    max_d: int | None = None,
    n_resamples: int = 200,
    max_rows: int = LARGE_CROSS_FIT_ROWS,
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
    rng: Any = 0,
    n_jobs: int | None = None,
    **options: Any,
) -> Dimension:
    """How many directions the response needs.

    By default a test at the 5% level decides whether d is 0. If it rejects, the choice is the
    smallest d whose held-out loss is within 5% of the best, or less where the signal is faint.

    Parameters
    ----------
    formula : str
    data : DataFrame
    method : str
        Any of `sdr`'s.
    criterion : {"cv", "bootstrap", "ladle", "permutation", "test"}
        The held-out loss; the bootstrap variability of each subspace; the ladle, for a
        method with a candidate matrix; sequential permutation tests; or the large-sample tests
        of SIR, SAVE, pHd and IRE.
    max_d : int, optional
        How far to look. By default "cv" tries 3 directions, and up to 6 if they keep helping.
    n_resamples : int
        For "bootstrap", "ladle" and "permutation".
    max_rows : int
        A larger table is subsampled, except by "test". "cv" stops at 2,000 rows if they suffice.
    weights, subset, group, cluster, order_by, sampling_weights, strata, population, missing
        As in `kdr`.
    response_kernel, rng, n_jobs
        As in `kdr`.
    **options
        The method's own.

    Returns
    -------
    Dimension
        With `d`, which may be 0, `plausible`, `table` and `plot()`.

    Examples
    --------
    >>> from kdrstat import datasets, select_dimension
    >>> select_dimension("Cultivar ~ .", datasets.load("wine")).d
    2
    """
    estimator = checked_estimator(method, options)
    rows = {"weights": weights, "subset": subset, "group": group, "missing": missing}
    rows |= {"cluster": cluster, "order_by": order_by, "sampling_weights": sampling_weights}
    rows |= {"strata": strata, "population": population}
    problem = read_problem(
        formula, data, rng, response_kernel, options.get("standardize", True), **rows
    )
    choice = choose_dimension(
        CrossFits(suited(estimator, problem), problem.data),
        problem.seed,
        criterion=criterion,
        max_d=max_d,
        n_resamples=n_resamples,
        max_rows=max_rows,
        n_jobs=n_jobs,
    )
    return Dimension(choice, problem.formula)
