"""Average effects and contrasts as tables, from one fit or from one for each imputation."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import proportion, warn
from kdrstat._frame.counterfactuals.changes import between, changes_of, checked_setting
from kdrstat._frame.counterfactuals.inputs import Inputs
from kdrstat._inference.pooling import joined, rubins_rules, stacked
from kdrstat._numerics.arrays import Floats
from kdrstat._runtime.progress import progress
from kdrstat._tables.averages import Averages, Effect
from kdrstat._tables.estimate_tables import estimate_columns, require_same_labels
from kdrstat.exceptions import KdrstatError

_MOST_LEVELS = 15


def estimates_table(
    fits: Sequence[Averages], effects: Callable[[Averages], Iterable[Effect]], level: Any
) -> pd.DataFrame:
    """Several fits are joined by Rubin's rules."""
    level = proportion("level", level)
    with progress("Effects"):
        labels, limits, differences, ratios = zip(
            *(each.estimates(effects(each)) for each in fits), strict=True
        )
    require_same_labels(labels)
    found, (certain, seen) = joined(differences), np.max(limits, axis=0)
    most = np.where(np.abs(found.values) < seen, seen, certain)
    columns = estimate_columns(found, found.ends(level).clip(-most, most))
    table = labels[0].assign(**columns, df=found.freedom.ravel())
    if ratios[0] is not None:
        logs = joined(ratios)
        values = np.exp(np.array([logs.values, *logs.ends(level)]).clip(max=700))
        table[["ratio", "ratio_lower", "ratio_upper"]] = values[:, :, 0].T
        table["ratio_pvalue"] = logs.pvalues()[:, 0]
    if len(fits) > 1:
        table["fmi"] = rubins_rules(stacked(differences)).missing_information.ravel()
    return table


def named_variables(inputs: Inputs, terms: Any) -> dict[str, Any]:
    """The variables that `terms` names, each with the units of its slope or None."""
    if terms is None:
        if not inputs.ordinary_variables:
            raise KdrstatError(
                "One channel of a spectrum has no effect of its own. Draw them all with "
                "plot('loadings'), or name some in terms."
            )
        return dict.fromkeys(inputs.ordinary_variables)
    if not isinstance(terms, Mapping):
        terms = dict.fromkeys(map(inputs.checked, terms if np.ndim(terms) else [terms]))
    if not terms:
        raise KdrstatError("terms is empty. Name some variables, or leave it out for them all.")
    return {inputs.checked(name): units for name, units in terms.items()}


def leading_variables(averages: Averages, most: int) -> list[str]:
    """The variables that contribute most to the scores, in the formula's order.

    Covariates fill any places that remain. Dropped terms are passed over, as is a factor with more
    levels than could be shown.
    """
    blueprint, inputs = averages.problem.blueprint, averages.inputs
    recipes = {name: inputs.recipes[name] for name in named_variables(inputs, None)}
    sizes = averages.solution.term_influences
    influences = {name: sizes[terms].sum() for name, terms in blueprint.terms_by_column.items()}
    shown = [
        name
        for name in recipes
        if max(len(levels or ()) for _, levels in recipes[name]) <= _MOST_LEVELS
    ]
    shown = [name for name in shown if influences.get(name, 1) > 0]
    leading = sorted(shown or recipes, key=lambda name: -influences.get(name, 1e-300))[:most]
    return [name for name in recipes if name in leading]


def effects_table(fits: Sequence[Averages], terms: Any, level: Any) -> pd.DataFrame:
    def effects(averages: Averages) -> Iterator[Effect]:
        for name, units in named_variables(averages.inputs, terms).items():
            for change in changes_of(averages.inputs, name, units, fits[0].inputs):
                yield averages.effect(name, change)

    return estimates_table(fits, effects, level)


def _warn_beyond_the_data(inputs: Inputs, setting: Mapping[str, Any]) -> None:
    for name, value in setting.items():
        values: Floats = inputs.values(name)
        if values.dtype == float and not np.nanmin(values) <= value <= np.nanmax(values):
            warn(
                f"{name} = {value:g} is beyond the data, which run from {np.nanmin(values):g} to "
                f"{np.nanmax(values):g}, so the contrast is extrapolated."
            )


def contrast_table(fits: Sequence[Averages], a: Any, b: Any, level: Any) -> pd.DataFrame:
    def effects(averages: Averages) -> Iterator[Effect]:
        inputs = averages.inputs
        high, low = checked_setting(inputs, "a", a), checked_setting(inputs, "b", b)
        if high == low:
            raise KdrstatError(
                "a and b are the same setting. Give one variable two different values."
            )
        for setting in high, low:
            _warn_beyond_the_data(inputs, setting)
        yield averages.effect(", ".join(high | low), between(inputs, high, low))

    return estimates_table(fits, effects, level)
