"""pool(): Rubin's rules for fits to multiply imputed tables."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import usage, warn
from kdrstat._data.treated import Treated
from kdrstat._frame.dask.dask_problem import refusal
from kdrstat._frame.problem import Problem
from kdrstat._report.pooled_report import disagreement
from kdrstat._results.fit import Fit
from kdrstat._results.pooled import Pooled
from kdrstat._runtime.parallel import long_work
from kdrstat._sampling.dependent import Clustered, Series, Weighted
from kdrstat._sampling.stratified import Stratified, TwoStage
from kdrstat.exceptions import KdrstatError

_CALL = "pool([kdr(formula, table, d=1) for table in completed_tables])"
_SAME_CALL = "Fit each completed table by the same call."
_SAME_VALUES = "Impute only values that the column can have, and keep its type."
_NOT_IMPUTED = "Give every fit the same ones, and keep their column out of the imputation."
_IDENTICAL = (
    "The imputations are identical in all that the formula uses, so the pooled errors allow for no "
    "missing information. Draw each at random, and copy() a table that the imputer goes on to "
    "change, such as that of MICEData.next_sample()."
)


def _design_by_row(problem: Problem) -> dict[str, Any]:
    """Each part of the sampling design, by row in the table's order; None if it is absent.

    Clusters and strata are numbered as they occur, so that their labels do not matter.
    """
    design, rows = problem.data.design, problem.positions
    names = "sampling_weights", "times", "clusters", "strata", "population"
    found: dict[str, Any] = {"weights": problem.counts} | dict.fromkeys(names)
    if isinstance(design, Weighted):
        found["sampling_weights"] = design.scales[rows] / design.scales.max()
    # A series' blocks, and the merging of equal rows, depend on the imputed values.
    if isinstance(design, Series):
        found["times"] = design.times[rows]
    elif isinstance(design, Clustered) and not (
        isinstance(design, Stratified) and design.draws_rows
    ):
        found["clusters"] = pd.factorize(design.clusters[rows])[0]
    if isinstance(design, Stratified):
        found["strata"] = pd.factorize(design.strata[rows])[0]
        second = [design.second_fractions[rows]] if isinstance(design, TwoStage) else []
        found["population"] = np.array([design.fractions[design.strata[rows]], *second])
    return found


def _known_propensities(problem: Problem) -> Any:
    """The propensities if the user gave them, or None. Fitted ones may differ by imputation."""
    response = problem.data.response
    is_known = isinstance(response, Treated) and response.has_known_chances
    return response.context[problem.positions] if is_known else None


def _shared_settings(fit: Fit) -> dict[str, tuple[Any, str]]:
    """What the fits must share, each with the remedy if they do not."""
    problem, blueprint = fit._problem, fit._problem.blueprint
    group = blueprint.group and blueprint.group[0].label
    options = (estimator := fit._solution.estimator).options
    return {
        "formula": ("".join(problem.formula.split()), _SAME_CALL),
        "method": (fit.method, _SAME_CALL),
        **{f"option {name}": (options.get(name), _SAME_CALL) for name in estimator.method.options},
        "design or group": ((problem.sampling_labels, group), _SAME_CALL),
        "rows": (
            problem.index,
            "Keep the table's index and order, fill in every gap, and let no subset depend on an "
            "imputed value.",
        ),
        "classes of the response": (problem.response.levels, _SAME_VALUES),
        "family or treatment": (
            (type(problem.data.response), problem.response.treatment, problem.response.arms),
            _SAME_CALL,
        ),
        "predictors": (blueprint.used_names, _SAME_VALUES),
        **{name: (values, _NOT_IMPUTED) for name, values in _design_by_row(problem).items()},
        "known propensities": (_known_propensities(problem), _NOT_IMPUTED),
    }


def _are_same(a: Any, b: Any) -> bool:
    if isinstance(a, pd.Index):
        # Index.equals treats missing labels as equal, which == on two lists need not.
        return bool(a.equals(b))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.shape(a) == np.shape(b) and bool(np.allclose(a, b, rtol=1e-9, atol=0))
    return bool(a == b)


def _exposures(problem: Problem) -> np.ndarray:
    return np.broadcast_to(problem.data.response.exposure, len(problem.data))[problem.positions]


def _completed_values(problem: Problem) -> list[Any]:
    """The arrays that an imputation can change, including the value-based order of the rows."""
    data, response = problem.data, problem.data.response
    found = [problem.positions, data.x, data.given_values, data.groups, response.codes]
    # With a treatment, the stored outcome has had a mean subtracted that depends on rng. So it is
    # not compared; a change in the outcome still changes the rows' order.
    return found if isinstance(response, Treated) else [*found, response.values, response.context]


def _require_alike(fits: tuple[Fit, ...]) -> None:
    first = _shared_settings(fits[0])
    for k, fit in enumerate(fits):
        for name, (value, remedy) in _shared_settings(fit).items():
            if not _are_same(value, first[name][0]):
                raise KdrstatError(f"fits[0] and fits[{k}] differ in their {name}. {remedy}")
        # An offset is a variable of the formula, so some of its values may have been imputed.
        if np.isclose(_exposures(fit._problem), _exposures(fits[0]._problem), atol=0).mean() <= 0.5:
            raise KdrstatError(
                f"fits[0] and fits[{k}] differ in their offsets, in half of the rows or more. "
                "Give every fit the same offset, and impute only its gaps."
            )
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
        At least two, from `kdr` or `sdr`, with the same formula, method, options, design, rows
        and d.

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
    first = _completed_values(found[0]._problem)
    if all(all(map(np.array_equal, first, _completed_values(fit._problem))) for fit in found[1:]):
        warn(_IDENTICAL)
    result = Pooled(found)
    for message in disagreement(result.angles.to_numpy()):
        warn(message)
    return result
