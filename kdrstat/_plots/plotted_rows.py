"""The rows that a plot shows: their scores, predictions, response and colours."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._data.observations import Observations, Predictors
from kdrstat._formula.vectors import settle
from kdrstat._frame.blueprint import Covariates
from kdrstat._frame.counterfactuals.inputs import used_values
from kdrstat._frame.problem import Problem
from kdrstat._frame.variables import factorize_column
from kdrstat._inference.cross_fit import HeldOut, over_copies
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import mid_ranks
from kdrstat._phrases import level_name
from kdrstat._plots.scatter import MANY_COPIES, Areas, Colouring, PlottedResponse
from kdrstat._row_caps import PLOTTED_ROWS
from kdrstat._runtime.caching import cached_property
from kdrstat._sampling.dependent import Weighted
from kdrstat.exceptions import KdrstatError

_MOST_COLOURS, _FEW_NUMBERS = 10, 5


def _of_levels(title: str, levels: Any, codes: Ints) -> Colouring:
    return Colouring(title, codes, [level_name(level) for level in levels])


def _first_covariate(given: Covariates, rows: Observations) -> tuple[str, list[Any], Ints]:
    """The name, levels and codes of the first covariate. A number is cut into thirds."""
    blueprint, scaling = given
    values = np.linalg.lstsq(scaling.matrix.T, rows.given_values.T)[0].T + scaling.centre
    term = int(blueprint.terms.of_column[0])
    own, coding = blueprint.term_columns[term], blueprint.codings[term]
    levels = blueprint.recipes[coding[0][0]][1]
    if len(coding) == 1 and levels and len(own) == len(levels) - 1:
        codes = values[:, own].round() @ np.arange(1, len(levels))
        return blueprint.term_labels[term], levels, codes.astype(np.intp)
    thirds, codes = np.unique(
        (3 * mid_ranks(values[:, 0].round(9), rows.weights)).astype(int), return_inverse=True
    )
    return blueprint.used_names[0], [("low", "middle", "high")[k] for k in thirds], codes


def _colouring(column: pd.Series) -> Colouring:
    """Beyond ten levels, the rarer ones share a colour."""
    title, values = "" if column.name is None else str(column.name), settle(column)
    codes, levels = factorize_column(column)
    if values.dtype == float and len(levels) > _FEW_NUMBERS:
        return Colouring(title, values)
    if (codes < 0).any():
        codes, levels = np.where(codes < 0, len(levels), codes), [*levels, "missing"]
    if len(levels) > _MOST_COLOURS:
        kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: _MOST_COLOURS - 1])
        codes = np.where(np.isin(codes, kept), np.searchsorted(kept, codes), len(kept))
        levels = [*(levels[k] for k in kept), f"{len(levels) - len(kept)} others"]
    return _of_levels(title, levels, codes)


@dataclass(frozen=True)
class PlottedRows:
    problem: Problem
    solution: Solution
    held_out: HeldOut | None = None  # if each row is shown as held out
    color: Any = None
    n_shown: int | None = None  # of the leading directions; by default all

    @cached_property
    def _draw(self) -> Any:
        return self.problem.data.design.subsample(PLOTTED_ROWS)

    def shown(self, values: Any) -> Any:
        return values if self._draw is None else values[self._draw.rows]

    def shown_held_out(self, values: Floats) -> Floats:
        return self.shown(over_copies(self.problem.data, values))

    @cached_property
    def rows(self) -> Observations:
        return self.problem.data.drawn(self._draw)

    @property
    def scores(self) -> Floats:
        if self.held_out is None:
            return self.solution.scores(self.rows.x)[:, : self.n_shown]
        found = self.held_out.scores(self.solution.basis, self.solution.geometry)
        return self.shown_held_out(found)[:, : self.n_shown]

    def require_response(self) -> None:
        if not self.problem.wording.shows_response:
            raise KdrstatError("A row does not show its own effect. Use plot() or plot('effects').")

    def along(self, direction: int, scores: Floats) -> Predictors:
        """Typical rows with these scores: the predictors follow their regression on them."""
        geometry, own = self.solution.geometry, self.solution.basis[:, direction]
        slopes = geometry.root.T @ geometry.as_scores(own)
        return self.typical(geometry.centre + np.outer(scores, slopes / (slopes @ own)))

    def typical(self, x: Floats) -> Predictors:
        """Rows at x with the covariates at their means, the largest group and an exposure of 1."""
        rows = self.rows
        groups = None if rows.groups is None else np.full(len(x), np.bincount(rows.groups).argmax())
        return Predictors(x, groups, np.zeros((len(x), rows.given_values.shape[1])))

    @property
    def _areas(self) -> Areas | None:
        """A rate from little exposure, or a share of few trials, says little."""
        design, response = self.rows.design, self.rows.response
        areas = Areas(np.ones(len(self.rows)))
        if isinstance(design, Weighted) and np.ptp(design.scales):
            areas = Areas(design.weights, "sampling weight")
        elif design.copies.sum() > MANY_COPIES * len(self.rows) and np.ptp(design.copies):
            areas = Areas(design.weights)
        for values, meaning in (response.exposure, "exposure"), (response.trials, "trials"):
            areas = areas.times(values, meaning) if np.ptp(values) else areas
        return areas if np.ptp(areas.values) else None

    @cached_property
    def outcome(self) -> PlottedResponse:
        rows, names, blueprint = self.rows, self.problem.response, self.problem.blueprint
        classes = (
            _of_levels(names.label, names.levels, rows.response.codes) if names.levels else None
        )
        outcome = PlottedResponse(rows.response.numbers, names.numeric_names, classes, classes)
        outcome = replace(outcome, areas=self._areas)
        if blueprint.offset:
            outcome = replace(outcome, y=rows.response.values, y_names=[f"Rate of {names.label}"])
        if self.held_out:
            outcome = replace(outcome, axis="Dir{}, held out")
        if self.color is not None:
            first = np.unique(self.problem.positions, return_index=True)[1]
            column = used_values(self.problem, "color", self.color).iloc[self.shown(first)]
            return replace(outcome, colouring=_colouring(column))
        if classes or rows.response.codes.any():
            return outcome
        if blueprint.group is not None and rows.groups is not None:
            expression, levels = blueprint.group
            return replace(outcome, colouring=_of_levels(expression.label, levels, rows.groups))
        if blueprint.given is not None:
            return replace(outcome, colouring=_of_levels(*_first_covariate(blueprint.given, rows)))
        return outcome
