"""The joint effect of several numbers, such as a mixture of exposures, and each one's part."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy

from kdrstat._checks import warn
from kdrstat._frame.counterfactuals.changes import Change, settings_of
from kdrstat._frame.counterfactuals.inputs import Inputs
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, covariance, mid_ranks, quantiles_of
from kdrstat._phrases import in_words
from kdrstat._tables.averages import Averages, Effect
from kdrstat._tables.effect_tables import estimates_table, named_variables
from kdrstat._tables.estimate_tables import checked_numbers
from kdrstat.exceptions import KdrstatError

QUANTILES = 0.1, 0.25, 0.75, 0.9
_QUARTILES = np.array([0.25, 0.75])
# The steps in which the terms rise from one quartile to the other.
_N_STEPS = 3
# Each term's part takes predictions of its own, and all of them cost the square of their number.
_MOST_PARTS = 200


def _is_factor(inputs: Inputs, name: str) -> bool:
    return inputs.values(name).dtype != float or inputs.makes_levels(name)


def joint_terms(inputs: Inputs, terms: Any) -> list[str]:
    if terms is None:
        blueprint = inputs.problem.blueprint
        left = (name for name in inputs.ordinary_variables if name in blueprint.terms_by_column)
        names = [n for n in left if not _is_factor(inputs, n) and settings_of(inputs, n) is None]
        if not names:
            raise KdrstatError(
                "No measurement stands left of the bar, so there is no joint effect. "
                "Use effects() for factors, or name numeric columns in terms."
            )
        return names
    for name in (names := list(named_variables(inputs, terms))):
        if _is_factor(inputs, name):
            raise KdrstatError(
                f"{name!r} is a factor in this fit, so it has no quantiles. Leave it out of "
                f"terms, or use by={name!r}."
            )
    return names


def _known(inputs: Inputs, name: str) -> tuple[Floats, Floats]:
    values = inputs.values(name)
    return values[~np.isnan(values)], inputs.weights[~np.isnan(values)]


def _quantiles(fits: Sequence[Averages], names: list[str], probabilities: Floats) -> Floats:
    """(probabilities, names). Imputations share their mean, so that all estimate the same."""
    found = [[quantiles_of(*_known(f.inputs, name), probabilities) for name in names] for f in fits]
    return np.mean(found, axis=0).T


def _warn_beyond_the_rows(inputs: Inputs, names: list[str], probabilities: Floats) -> None:
    """Warn of a setting that lies outside the rows' convex hull, in normal scores.

    It does if it exceeds every row along the direction S^-1 z, in which the setting z stands out
    most from rows of covariance S.
    """
    rows, settings = np.zeros((len(inputs.rows), len(names))), []
    for j, name in enumerate(names):
        values, weights = _known(inputs, name)
        scores, order = scipy.special.ndtri(mid_ranks(values, weights)), np.argsort(values)
        rows[~np.isnan(inputs.values(name)), j] = scores = centred(scores, weights)
        at = quantiles_of(values, weights, probabilities)
        settings.append(np.interp(at, values[order], scores[order]))
    spread = covariance(rows, inputs.weights) + 1e-6 * np.eye(len(names))
    directions = np.linalg.solve(spread, settings)
    is_far = (directions * settings).sum(axis=0) > (rows @ directions).max(axis=0) + 1e-9
    if is_far.any():
        far = in_words([f"{each:g}" for each in probabilities[is_far]], "or")
        warn(
            f"All the terms together at the quantile {far} lie far from every observed row, so "
            "the joint effect there is extrapolated."
        )


def _setting(inputs: Inputs, names: list[str], values: Floats) -> Any:
    return inputs.at(dict(zip(names, values.tolist(), strict=True)))


def joint_table(fits: Sequence[Averages], terms: Any, quantiles: Any, level: Any) -> pd.DataFrame:
    asked = checked_numbers("quantiles", quantiles, "from 0 to 1", lambda q: (q >= 0) & (q <= 1))
    if not len(asked):
        raise KdrstatError("quantiles is empty. Give some, such as [0.25, 0.75].")
    names = joint_terms(fits[0].inputs, terms)
    medians, *settings = _quantiles(fits, names, np.append(0.5, asked))
    _warn_beyond_the_rows(fits[0].inputs, names, asked)

    def effects(averages: Averages) -> Iterator[Effect]:
        low = _setting(averages.inputs, names, medians)
        for values in settings:
            change = Change("", _setting(averages.inputs, names, values), low)
            # At the medians themselves the effect is 0, and not unknown.
            yield averages.effect("the terms together", change)._replace(is_void=False)

    table = estimates_table(fits, effects, level).drop(columns=["term", "contrast"])
    table.insert(0, "quantile", np.repeat(asked.astype(float), len(table) // len(asked)))
    return _with_exact_zeros(table)


def _with_exact_zeros(table: pd.DataFrame) -> pd.DataFrame:
    """A change between two equal settings is 0 with certainty, so its p-value is 1."""
    is_zero = (table["estimate"] == 0) & (table["std_error"] == 0)
    table.loc[is_zero, table.columns.intersection(["pvalue", "ratio_pvalue"])] = 1.0
    return table


def _steps(inputs: Inputs, names: list[str], quartiles: Floats, name: str) -> Iterator[Change]:
    """The changes that one term makes along two staircases from the lower to the upper quartiles.

    In each step the terms rise one after the other: in the order of their names on the first
    staircase, and in reverse on the second. The mean of the two is Shapley's value if terms
    interact only in pairs, and otherwise tends to Aumann and Shapley's as the steps get shorter.
    """
    own, label = np.array(names) == name, "upper - lower quartile"
    for low, high in pairwise(np.linspace(quartiles[0], quartiles[1], _N_STEPS + 1)):
        for has_risen in np.array(names) < name, np.array(names) > name:
            before, after = (np.where(marks, high, low) for marks in (has_risen, has_risen | own))
            yield Change(label, _setting(inputs, names, after), _setting(inputs, names, before))


def contribution_table(fits: Sequence[Averages], terms: Any, level: Any) -> pd.DataFrame:
    names = joint_terms(fits[0].inputs, terms)
    if len(names) > _MOST_PARTS:
        raise KdrstatError(
            f"{len(names):,} terms are too many to share a joint effect; the limit is "
            f"{_MOST_PARTS}. Name fewer in terms."
        )
    quartiles = _quantiles(fits, names, _QUARTILES)
    _warn_beyond_the_rows(fits[0].inputs, names, _QUARTILES)

    def effects(averages: Averages) -> Iterator[Effect]:
        for name in names:
            steps = _steps(averages.inputs, names, quartiles, name)
            yield averages.summed_effect(name, steps, 1 / 2)._replace(is_void=False)

    table = estimates_table(fits, effects, level).drop(columns="contrast")
    parts = table["estimate"].to_numpy().reshape(len(names), -1)
    totals = parts.sum(axis=0)
    return _with_exact_zeros(table.assign(share=(parts / np.where(totals, totals, np.nan)).ravel()))
