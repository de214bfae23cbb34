"""select_terms(): variable selection at a given false discovery rate."""

from typing import Any

from kdrstat._api.arguments import checked_d, is_auto
from kdrstat._checks import proportion
from kdrstat._frame.problem import read_problem
from kdrstat._inference.terms.false_discoveries import discover
from kdrstat._results.selection import TermSelection, selection_of
from kdrstat._runtime.parallel import long_work


@long_work
def select_terms(
    formula: str,
    data: Any,
    d: int | str = "auto",
    *,
    fdr: float = 0.1,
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
) -> TermSelection:
    """The terms that the response depends on, with the false discovery rate controlled.

    Each term is tested given those that sparse KDR finds significant, for any link. It assumes that
    few terms matter, and that an inactive one is not a proxy for active ones too faint to be
    found. The result involves no randomness.

    Parameters
    ----------
    formula : str
    data : DataFrame
    d : int or "auto"
        The most directions to look for. "auto" looks for up to 3.
    fdr : float
        The expected share of inactive terms among those selected.
    weights, subset, group, cluster, order_by, sampling_weights, strata, population
        As in `kdr`.
    response_kernel, missing, rng
        As in `kdr`.

    Returns
    -------
    TermSelection
        With `selected` and `table`.

    Examples
    --------
    >>> from kdrstat import select_terms, simulate
    >>> select_terms("y ~ .", simulate.model_a(200, rng=1).data).selected
    ['x1', 'x2']
    """
    fdr = proportion("fdr", fdr)
    rows = {"weights": weights, "subset": subset, "group": group, "missing": missing}
    rows |= {"cluster": cluster, "order_by": order_by, "sampling_weights": sampling_weights}
    rows |= {"strata": strata, "population": population}
    problem = read_problem(formula, data, rng, response_kernel, **rows)
    most = None if is_auto(d) else checked_d(d, problem, "'auto' or ")
    return selection_of(problem, discover(problem.data, most, fdr))
