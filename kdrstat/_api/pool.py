from collections import Counter
from collections.abc import Iterable
from typing import Any

from kdrstat._checks import usage, warn
from kdrstat._design.dask_problem import refusal
from kdrstat._numerics.parallel import long_work
from kdrstat._report.pooled import disagreement
from kdrstat._results.fit import Fit
from kdrstat._results.pooled import Pooled
from kdrstat.exceptions import KdrstatError

_CALL = "pool([kdr(formula, table, d=1) for table in completed_tables])"
_SAME_CALL = "Fit each completed table by the same call."
_SAME_VALUES = "Impute only values that the column can have, and keep its type."


def _facts(fit: Fit) -> dict[str, tuple[Any, str]]:
    """What the fits must share, each with the remedy if they do not."""
    problem, blueprint = fit._problem, fit._problem.blueprint
    group = blueprint.group and blueprint.group[0].label
    return {
        "formula": ("".join(problem.formula.split()), _SAME_CALL),
        "method": (fit.method, _SAME_CALL),
        "design or group": ((problem.sampling_labels, group), _SAME_CALL),
        "rows": (
            problem.index.tolist(),
            "Keep the table's index and order, fill in every gap, and let no subset depend on an "
            "imputed value.",
        ),
        "classes of the response": (problem.response.levels, _SAME_VALUES),
        "family or treatment": (
            (type(problem.data.response), problem.response.treatment, problem.response.arms),
            _SAME_CALL,
        ),
        "predictors": (blueprint.used_names, _SAME_VALUES),
    }


def _require_alike(fits: tuple[Fit, ...]) -> None:
    first = _facts(fits[0])
    for k, fit in enumerate(fits):
        for name, (value, remedy) in _facts(fit).items():
            if value != first[name][0]:
                raise KdrstatError(f"fits[0] and fits[{k}] differ in their {name}. {remedy}")
    if len(counts := Counter(fit.d for fit in fits)) > 1:
        found = ", ".join(f"d = {d} in {count}" for d, count in sorted(counts.items()))
        commonest = max((d for d in counts if d), key=lambda d: (counts[d], d))
        dense = " and sparse=False" if any(f._solution.model.kept is not None for f in fits) else ""
        raise KdrstatError(f"The fits differ in d: {found}. Refit them with d={commonest}{dense}.")


@usage(f"Write {_CALL}.")
@long_work
def pool(fits: Iterable[Fit]) -> Pooled:
    """Join the fits to several imputations of one table by Rubin's rules.

    The fits' subspaces are averaged, and each basis is turned to the common one. A pooled variance
    is the fits' mean variance plus that between them, on Barnard and Rubin's degrees of freedom.
    The imputations must be random draws, from a model that includes the response.

    Parameters
    ----------
    fits : iterable of Fit
        At least two, from `kdr` or `sdr`, with the same formula, method, rows and d.

    Returns
    -------
    Pooled
        With `directions`, `angles`, `tidy()`, `effects()`, `drop1()`, `predict()` and `summary()`.

    Examples
    --------
    >>> import numpy as np
    >>> from kdrstat import datasets, kdr, pool
    >>> ais, rng = datasets.load("ais"), np.random.default_rng(0)
    >>> known = ais.index % 10 > 0
    >>> guess = np.polyval(np.polyfit(ais["LBM"][known], ais["Ht"][known], 1), ais["LBM"])
    >>> tables = [ais.assign(Ht=ais["Ht"].where(known, rng.normal(guess, 6))) for _ in range(3)]
    >>> pool([kdr("LBM ~ Wt + Ht", table, d=1) for table in tables]).directions.shape
    (2, 1)
    """
    found = tuple(fits) if isinstance(fits, Iterable) else ()
    if len(found) < 2 or not all(isinstance(fit, Fit) for fit in found):
        raise KdrstatError(f"pool needs a list of at least two fits. Write {_CALL}.")
    if any(fit._problem.census for fit in found):
        raise refusal("pool()", "Use compute() if the tables fit in memory")
    _require_alike(found)
    result = Pooled(found)
    for message in disagreement(result.angles.to_numpy()):
        warn(message)
    return result
