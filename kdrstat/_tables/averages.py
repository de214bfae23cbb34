"""A fit's predictions averaged over the table's rows, and the changes in those averages."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._checks import refuse_beyond_memory, warn
from kdrstat._frame.counterfactuals.changes import Change, value_name
from kdrstat._frame.counterfactuals.inputs import Inputs, used_values
from kdrstat._frame.problem import Problem
from kdrstat._frame.variables import factorize_column
from kdrstat._inference.effects.margins import AverageWeights, Functional, Margins
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._phrases import in_words
from kdrstat._runtime.caching import cached_property
from kdrstat._runtime.progress import advance
from kdrstat._tables.estimate_tables import checked_horizon, checked_time
from kdrstat._variance.estimates import Estimates
from kdrstat.exceptions import KdrstatError

_OWN_COLUMNS = {"term", "contrast", "outcome", "estimate", "std_error", "pvalue", "lower", "upper"}
_OWN_COLUMNS |= {"df", "fmi", "ratio", "ratio_lower", "ratio_upper", "ratio_pvalue"}
_OWN_COLUMNS |= {"quantile", "share", "versus"}
_MOST_GROUPS = 50
_MOST_UNDETERMINED = 0.1  # the largest share of an average's rows whose change is not estimable


class Effect(NamedTuple):
    """A change in the average prediction of each group."""

    term: str
    contrast: str
    is_slope: bool
    is_void: bool  # whether the predictors stay as they were
    is_undetermined: np.ndarray  # for each group
    # For each outcome, the difference. A rate has a second list, with the log of the ratio.
    functionals: list[list[Functional]]

    def plus(self, other: "Effect") -> "Effect":
        pairs = zip(self.functionals, other.functionals, strict=True)
        return self._replace(
            is_void=self.is_void and other.is_void,
            is_undetermined=self.is_undetermined | other.is_undetermined,
            functionals=[list(map(Functional.plus, *pair)) for pair in pairs],
        )

    def combined(self, matrix: Floats) -> "Effect":
        """The linear combinations (m, groups) of the groups' effects."""
        return self._replace(
            is_undetermined=np.abs(matrix) @ self.is_undetermined > 0,
            functionals=[[each.combined(matrix) for each in own] for own in self.functionals],
        )


class EffectEstimates(NamedTuple):
    """The arrays are (effects times groups, outcomes)."""

    labels: pd.DataFrame  # a row for each of their entries
    limits: Floats  # (2, ...): of the differences, by their scale and by any bounds that y shows
    differences: Estimates
    log_ratios: Estimates | None


@dataclass(frozen=True)
class Averages:
    """Averages of a fit's predictions over the table's rows."""

    problem: Problem
    solution: Solution
    time: Any = None
    by: Any = None
    horizon: Any = None
    most_rows: int | None = None
    difference: bool = False  # whether each group is reported less the first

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

    @property
    def groups(self) -> pd.DataFrame:
        return self._groups[0]

    @cached_property
    def averaging(self) -> AverageWeights:
        positions = np.searchsorted(self.margins.rows, self.problem.positions[self.inputs.rows])
        shares = one_hot(self._groups[1]) * self.inputs.weights[:, None]
        return AverageWeights(shares / shares.sum(axis=0), positions)

    @cached_property
    def members(self) -> Floats:
        """The share of each observation's rows that lie in each group."""
        positions, count = self.problem.positions[self.inputs.rows], len(self.problem.data)
        marks = (self.inputs.weights * (self._groups[1] == k) for k in range(len(self.groups)))
        totals = np.column_stack([np.bincount(positions, each, count) for each in marks])
        return totals / (totals.sum(axis=1, keepdims=True) + 1e-300)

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

    def effect(self, term: str, change: Change) -> Effect:
        advance()
        is_slope = change.per is not None
        lacking = change.per is not None and np.isnan(change.per)
        over, is_unknown = self.over(change.high.differs_blindly(change.low), lacking)
        functionals = self._functionals(change, over)
        return Effect(term, change.label, is_slope, not change.gaps.any(), is_unknown, functionals)

    def summed_effect(self, term: str, changes: Iterable[Change], weight: float) -> Effect:
        total = reduce(Effect.plus, (self.effect(term, each) for each in changes))
        return total.combined(weight * np.eye(len(self.groups)))

    @cached_property
    def _group_freedom(self) -> Floats:
        """Under a design, a group's average has no more than its own units give, as in R's degf."""
        design, (shares, positions) = self.margins.data.design, self.averaging
        if self.by is None or design.is_exchangeable:
            return np.full(shares.shape[1], np.inf)
        return np.array(
            [max(design.take(np.unique(positions[own > 0])).freedom, 1) for own in shares.T]
        )

    def _reported_groups(self) -> tuple[pd.DataFrame, Floats]:
        """The labels of what is reported, and each as a combination of the groups."""
        groups, matrix = self.groups, np.eye(len(self.groups))
        if not self.difference:
            return groups, matrix
        if len(groups) < 2:
            raise KdrstatError("difference=True compares groups. Give by= two or more of them.")
        first = [groups[name].iloc[0] for name in groups]
        versus = ", ".join(map(value_name, first)) if first[1:] else first[0]
        return groups[1:].assign(versus=versus), matrix[1:] - matrix[0]

    def _labels(self, effects: list[Effect], groups: pd.DataFrame) -> pd.DataFrame:
        labels = pd.DataFrame([each[:2] for each in effects], columns=["term", "contrast"])
        labels = labels.merge(groups, how="cross") if groups.size else labels
        words = replace(self.problem.wording, given_horizon=self.horizon)
        if len(names := words.outcomes(self.time)) > 1 or words.names_its_outcome:
            labels = labels.merge(pd.DataFrame({"outcome": names}), how="cross")
        return labels

    def estimates(self, wanted: Iterable[Effect]) -> EffectEstimates:
        margins, (groups, matrix), effects = self.margins, self._reported_groups(), []
        for effect in wanted:
            effects.append(effect.combined(matrix))
            size = 4 * len(margins.fit.data) * len(effects) * len(groups) * len(margins.scales)
            refuse_beyond_memory("These effects", size, "Name fewer variables in terms.")
        if names := dict.fromkeys(each.term for each in effects if each.is_undetermined.any()):
            warn(
                f"Some effects of {in_words(list(names))} are NaN, since they need combinations "
                "of values that no row has. Use by= for those that occur."
            )
        is_slope = np.repeat([each.is_slope for each in effects], len(groups))
        ends = (
            np.transpose([each.ends for each in margins.outcomes.scales]),
            margins.outcomes.limits,
        )
        ranges = np.ptp(ends, axis=1) * (1 + self.difference)
        limits = np.where(is_slope[:, None], np.inf, ranges[:, None])
        # As in R, what the other terms determine has no effect of its own.
        is_unknown = np.concatenate([each.is_undetermined | each.is_void for each in effects])
        unknown = np.where(is_unknown, np.nan, 0)[:, None]
        most = np.tile(np.where(matrix, self._group_freedom, np.inf).min(axis=1), len(effects))

        def finished(found: Estimates) -> Estimates:
            freedom = np.minimum(found.freedom, most[:, None])
            return Estimates(
                found.values + unknown, found.errors + unknown, freedom, found.skewness
            )

        differences, *ratios = zip(*(each.functionals for each in effects), strict=True)
        return EffectEstimates(
            self._labels(effects, groups),
            limits,
            finished(margins.estimates(differences, self.members, limits[0])),
            finished(margins.estimates(ratios[0], self.members)) if ratios else None,
        )


def _free_name(name: Any, taken: Collection[Any]) -> Any:
    """A name for a column of groups' labels that no other column of the table has."""
    name = f"by_{name}" if name in _OWN_COLUMNS else name
    candidates = chain([name], (f"{name}_{k}" for k in count(2)))
    return next(each for each in candidates if each not in taken)
