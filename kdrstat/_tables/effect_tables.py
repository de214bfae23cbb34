"""Average effects and contrasts, as tables."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import proportion, refuse_beyond_memory, warn
from kdrstat._frame.counterfactuals.changes import Change, between, changes_of, checked_setting
from kdrstat._frame.counterfactuals.inputs import Inputs, used_values
from kdrstat._frame.problem import Problem
from kdrstat._frame.variables import factorize_column
from kdrstat._inference.effects.margins import AverageWeights, Functional, Margins
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._phrases import in_words
from kdrstat._runtime.progress import advance, progress
from kdrstat._tables.estimate_tables import checked_horizon, checked_time, estimate_columns
from kdrstat._variance.estimates import Estimates
from kdrstat.exceptions import KdrstatError

_OWN_COLUMNS = {"term", "contrast", "outcome", "estimate", "std_error", "pvalue", "lower", "upper"}
_OWN_COLUMNS |= {"df", "fmi", "ratio", "ratio_lower", "ratio_upper", "ratio_pvalue"}
_MOST_GROUPS, _MOST_LEVELS = 50, 15
_MOST_UNDETERMINED = 0.1  # the largest share of an average's rows whose change is not estimable


@dataclass(frozen=True)
class Averages:
    """Averages of a fit's predictions over the table's rows."""

    problem: Problem
    solution: Solution
    time: Any = None
    by: Any = None
    horizon: Any = None
    most_rows: int | None = None

    @cached_property
    def margins(self) -> Margins:
        time = checked_time(self.problem, self.solution, self.time)
        horizon = checked_horizon(self.problem, self.solution, self.horizon, time)
        return Margins(self.solution, time, horizon=horizon, most_rows=self.most_rows)

    @cached_property
    def inputs(self) -> Inputs:
        problem, margins = self.problem, self.margins
        rows = np.flatnonzero(np.isin(problem.positions, margins.rows))
        positions = np.searchsorted(margins.rows, problem.positions[rows])
        counts = np.ones(len(rows)) if problem.counts is None else problem.counts[rows]
        sizes = margins.data.weights * margins.data.response.trials
        weights = counts * (sizes / np.bincount(positions, counts))[positions]
        return Inputs(problem, rows, weights)

    def _column(self, given: Any) -> pd.Series:
        if isinstance(given, str) and given in self.inputs.recipes:
            return self.inputs.column(given).rename(given)
        column = used_values(self.problem, "by", given).iloc[self.inputs.rows]
        return column.rename("by" if column.name is None else column.name).reset_index(drop=True)

    @cached_property
    def _groups(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The labels of the groups of `by`, and each row's group."""
        if self.by is None:
            return pd.DataFrame(index=[0]), np.zeros(len(self.inputs.rows), dtype=np.intp)
        is_list = isinstance(self.by, list | tuple) and 0 < len(self.by) < len(self.problem.index)
        columns = [self._column(each) for each in (self.by if is_list else [self.by])]
        codes, levels = zip(*map(factorize_column, columns), strict=True)
        cells, groups = np.unique(
            np.array(codes) % [[len(each) + 1] for each in levels], axis=1, return_inverse=True
        )
        if cells.shape[1] > _MOST_GROUPS:
            raise KdrstatError(
                f"by makes {cells.shape[1]:,} groups, and the limit is {_MOST_GROUPS}. Cut a "
                "measurement into a few, as in by=pandas.qcut(table['age'], 3)."
            )
        labels: dict[Any, list[Any]] = {}
        for column, own, cell in zip(columns, levels, cells, strict=True):
            labels[_free_name(column.name, labels)] = [[*own, None][k] for k in cell]
        return pd.DataFrame(labels), groups.ravel()

    @cached_property
    def averaging(self) -> AverageWeights:
        positions = np.searchsorted(self.margins.rows, self.problem.positions[self.inputs.rows])
        shares = one_hot(self._groups[1]) * self.inputs.weights[:, None]
        return AverageWeights(shares / shares.sum(axis=0), positions)

    def over(
        self, is_undetermined: np.ndarray, is_lacking: Any = False
    ) -> tuple[AverageWeights, np.ndarray]:
        """The weights that average over the rows that have the variable and an estimable change.

        Also returned is whether each group has too few such rows for an average.
        """
        shares, positions = self.averaging
        kept = shares * ~(is_undetermined | is_lacking)[:, None]
        totals = kept.sum(axis=0)
        is_unknown = (is_undetermined @ shares > _MOST_UNDETERMINED) | (totals == 0)
        shares = np.where(totals > 0, kept / (totals + 1e-300), shares)
        return AverageWeights(shares, positions), is_unknown

    def _functionals(self, change: Change, over: AverageWeights) -> list[list[Functional]]:
        """The differences. For a rate, also the log of the averages' ratio, or for a slope the
        change in the log of the average."""
        margins, settings = self.margins, (change.high.predictors, change.low.predictors)
        high, low = (margins.averages(each, over, change.steps) for each in settings)
        differences = list(map(Functional.less, high, low))
        if not margins.has_ratios:
            return [differences]
        if change.per is None:
            (scale,) = margins.scales
            return [differences, [high[0].linked(scale).less(low[0].linked(scale))]]
        (level,), (slope,) = margins.averages(settings[1], over), differences
        ratios = slope.values / level.values
        logs = slope.less(level.times(ratios)).times(1 / level.values)._replace(values=ratios)
        return [differences, [logs]]

    @cached_property
    def _group_freedom(self) -> Floats:
        """Under a design, a group's average has no more than its own units give, as in R's degf."""
        design, (shares, positions) = self.margins.data.design, self.averaging
        if self.by is None or design.is_exchangeable:
            return np.full(shares.shape[1], np.inf)
        return np.array(
            [max(design.take(np.unique(positions[own > 0])).freedom, 1) for own in shares.T]
        )

    def _estimates(
        self, changes: Iterable[tuple[str, Change]]
    ) -> tuple[pd.DataFrame, Floats, list[Estimates]]:
        """A row about each change in each group; their limits; the differences; any log ratios."""
        margins, groups = self.margins, self._groups[0]
        keys, functionals, undetermined = [], [], []
        for term, change in changes:
            advance()
            is_undetermined, is_slope = (
                change.high.differs_blindly(change.low),
                change.per is not None,
            )
            over, is_unknown = self.over(
                is_undetermined, change.per is not None and np.isnan(change.per)
            )
            keys.append((term, change.label, is_slope, not change.gaps.any()))
            undetermined.append(is_unknown)
            functionals.append(self._functionals(change, over))
            size = 4 * len(margins.fit.data) * len(keys) * len(groups) * len(margins.scales)
            refuse_beyond_memory("These effects", size, "Name fewer variables in terms.")
        about = pd.DataFrame(keys, columns=["term", "contrast", "is_slope", "is_aliased"])
        about = about.loc[about.index.repeat(len(groups))].reset_index(drop=True)
        about["is_aliased"] |= _are_undetermined(about, np.concatenate(undetermined))
        ranges = [np.ptp(each.ends) for each in margins.outcomes.scales]
        limits = np.where(about[["is_slope"]], np.inf, ranges)
        differences, *ratios = zip(*functionals, strict=True)
        found = [margins.estimates(differences, limits), *map(margins.estimates, ratios)]
        most = np.tile(self._group_freedom, len(keys))[:, None]
        return (
            about,
            limits,
            [each._replace(freedom=np.minimum(each.freedom, most)) for each in found],
        )

    def table(self, changes: Iterable[tuple[str, Change]], level: Any) -> pd.DataFrame:
        level, groups = proportion("level", level), self._groups[0]
        with progress("Effects"):
            about, limits, (found, *ratios) = self._estimates(changes)
        # As in R, what the other terms determine has no effect of its own.
        unknown = np.where(about["is_aliased"], np.nan, 0)[:, None]
        found = found._replace(values=found.values + unknown, errors=found.errors + unknown)
        ends = found.ends(level).clip(-limits, limits)
        labels = about.loc[:: len(groups), ["term", "contrast"]].reset_index(drop=True)
        labels = labels.merge(groups, how="cross") if groups.size else labels
        words = replace(self.problem.wording, given_horizon=self.horizon)
        if len(names := words.outcomes(self.time)) > 1 or words.names_its_outcome:
            labels = labels.merge(pd.DataFrame({"outcome": names}), how="cross")
        table = labels.assign(**estimate_columns(found, ends), df=found.freedom.ravel())
        for logs in ratios:
            values = np.exp((np.array([logs.values, *logs.ends(level)]) + unknown).clip(max=700))
            table[["ratio", "ratio_lower", "ratio_upper"]] = values[:, :, 0].T
            table["ratio_pvalue"] = (logs.pvalues() + unknown)[:, 0]
        return table


def _are_undetermined(about: pd.DataFrame, marks: np.ndarray) -> np.ndarray:
    if marks.any():
        warn(
            f"Some effects of {in_words(list(about['term'][marks].unique()))} are NaN, since they "
            "need combinations of values that no row has. Use by= for those that occur."
        )
    return marks


def _free_name(name: Any, taken: Collection[Any]) -> Any:
    """A name for a column of groups' labels that no other column of the table has."""
    name = f"by_{name}" if name in _OWN_COLUMNS else name
    candidates = chain([name], (f"{name}_{k}" for k in count(2)))
    return next(each for each in candidates if each not in taken)


def named_variables(inputs: Inputs, terms: Any) -> dict[str, Any]:
    """The variables that `terms` names, each with the units of its slope or None."""
    if terms is None:
        return dict.fromkeys(inputs.recipes)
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
    blueprint, recipes = averages.problem.blueprint, averages.inputs.recipes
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


def effects_table(
    averages: Averages, terms: Any, level: Any, like: Inputs | None = None
) -> pd.DataFrame:
    inputs = averages.inputs
    changes = (
        (name, change)
        for name, units in named_variables(inputs, terms).items()
        for change in changes_of(inputs, name, units, like or inputs)
    )
    return averages.table(changes, level)


def _warn_beyond_the_data(inputs: Inputs, setting: Mapping[str, Any]) -> None:
    for name, value in setting.items():
        values: Floats = inputs.values(name)
        if values.dtype == float and not np.nanmin(values) <= value <= np.nanmax(values):
            warn(
                f"{name} = {value:g} is beyond the data, which run from {np.nanmin(values):g} to "
                f"{np.nanmax(values):g}, so the contrast is extrapolated."
            )


def contrast_table(averages: Averages, a: Any, b: Any, level: Any) -> pd.DataFrame:
    inputs = averages.inputs
    high, low = checked_setting(inputs, "a", a), checked_setting(inputs, "b", b)
    if high == low:
        raise KdrstatError("a and b are the same setting. Give one variable two different values.")
    for setting in high, low:
        _warn_beyond_the_data(inputs, setting)
    return averages.table([(", ".join(high | low), between(inputs, high, low))], level)
