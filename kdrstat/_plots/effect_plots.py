"""The average prediction against each variable, and a probability against the score."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kdrstat._frame.counterfactuals.changes import settings_of, value_name
from kdrstat._inference.effects.margins import Functional, Margins
from kdrstat._inference.pooling import joined
from kdrstat._numerics.arrays import Floats, evenly_spaced
from kdrstat._numerics.rounding import tied
from kdrstat._plots.canvas import MARKERS, colour, drawn, ink, label, legend_beside, panels, rug
from kdrstat._plots.plotted_rows import PlottedRows
from kdrstat._plots.scatter import key, points
from kdrstat._report.document import shortened
from kdrstat._runtime.progress import advance, progress
from kdrstat._tables.averages import Averages
from kdrstat._tables.effect_tables import leading_variables, named_variables
from kdrstat._tables.estimate_tables import require_same_labels
from kdrstat._variance.estimates import Estimates
from kdrstat.exceptions import KdrstatError

_MOST_VARIABLES, _MOST_CURVES, _GRID, _RUG = 12, 10, 12, 500
# A stretch of this share of a variable's range, with no row in it, is dashed.
_GAP = 0.12


class _Axis(NamedTuple):
    name: str
    settings: list[Any]
    levels: list[str] | None = None
    values: Floats = np.empty(0)  # of the rows, sorted, if it is a number

    @property
    def gaps(self) -> Floats:
        """The value at which each gap begins. Evenly spaced values, as of counts, have no gaps."""
        distinct = np.unique(self.values)
        steps = np.diff(distinct)
        return distinct[:-1][steps > max(_GAP * np.ptp(distinct), 1.5 * steps.min())]


def _axis(averages: Averages, name: str) -> _Axis:
    if (settings := settings_of(averages.inputs, name)) is not None:
        return _Axis(name, list(settings.values()), list(settings))
    values = np.sort(tied(averages.inputs.values(name)))
    values = values[~np.isnan(values)]
    axis = _Axis(name, [], None, values)
    even = values[np.searchsorted(values, np.linspace(values[0], values[-1], _GRID))]
    after = values[np.searchsorted(values, axis.gaps, "right")]
    grid = np.unique(np.r_[even, values[evenly_spaced(len(values), _GRID)], axis.gaps, after])
    return axis._replace(settings=list(grid))


class CurveSet(NamedTuple):
    """The curves that share a row of panels."""

    positions: list[int]  # among the outcomes of each group in turn
    axis: str
    names: list[str]
    title: str = ""


def curve_sets(averages: Averages) -> list[CurveSet]:
    """Each numeric response has a row to itself, and classes share one. Groups share each row."""
    words, groups = averages.problem.wording, averages.groups
    phrases = words.phrases(averages.time)
    if groups.size:
        if len(groups) > _MOST_CURVES:
            raise KdrstatError(
                f"by makes {len(groups)} groups, and a plot can show {_MOST_CURVES}. Merge some."
            )
        names = [", ".join(map(value_name, row)) for row in groups.itertuples(index=False)]
        title, count = ", ".join(map(str, groups.columns)), len(phrases)
        return [
            CurveSet(list(range(k, count * len(groups), count)), phrase, names, title)
            for k, phrase in enumerate(phrases[:_MOST_CURVES])
        ]
    apart = len(averages.problem.response.numeric_names)
    rows = [[k] for k in range(apart)] + [list(range(apart, len(phrases)))[:_MOST_CURVES]]
    return [
        CurveSet(row, words.several if row[1:] else phrases[row[0]], [phrases[k] for k in row])
        for row in rows
        if row
    ]


def _linked_means(averages: Averages, axes: list[_Axis]) -> Estimates:
    """On the scale of the link; (settings times groups, outcomes)."""
    margins, levels, unknown = averages.margins, [], []
    observed = averages.inputs.at({})
    for axis in axes:
        for value in axis.settings:
            setting = averages.inputs.at({axis.name: value})
            over, is_unknown = averages.over(setting.differs_blindly(observed))
            means = margins.averages(setting.predictors, over)
            levels.append(list(map(Functional.linked, means, margins.scales)))
            unknown.append(is_unknown)
            advance()
    found = margins.estimates(levels, averages.members)
    return found._replace(values=np.where(np.concatenate(unknown)[:, None], np.nan, found.values))


def _curves(fits: Sequence[Averages], axes: list[_Axis]) -> list[Floats]:
    """For each axis, the averages and their intervals; (3, settings, groups times outcomes)."""
    require_same_labels([each.groups for each in fits])
    counts = [len(each.settings) for each in axes]
    with progress("Effects", sum(counts) * len(fits)):
        found = joined([_linked_means(each, axes) for each in fits])
    values = fits[0].margins.unlinked(np.array([found.values, *found.ends(0.95)]))
    return np.split(values.reshape(3, sum(counts), -1), np.cumsum(counts)[:-1], axis=1)


def _draw(ax: Any, axis: _Axis, curves: Floats) -> list[Any]:
    """`curves` are (3, settings, outcomes)."""
    count, handles = curves.shape[2], []
    places = np.arange(len(axis.settings)) if axis.levels else np.array(axis.settings)
    breaks = places[:0] if axis.levels else np.searchsorted(places, axis.gaps, "right")
    for k, (middle, lower, upper) in enumerate(curves.transpose(2, 0, 1)):
        shade = colour(ax, k)
        if axis.levels:
            at = places + 0.5 * (k - (count - 1) / 2) / count
            ax.vlines(at, lower, upper, color=shade, linewidth=1.2)
            ax.plot(at, middle, MARKERS[k], color=shade, markersize=5)
        else:
            ax.fill_between(places, lower, upper, color=shade, alpha=0.2, linewidth=0)
            for rows in np.split(np.arange(len(places)), breaks):
                ax.plot(places[rows], middle[rows], color=shade, linewidth=1.5)
            for rows in breaks[:, None] + [-1, 0]:
                ax.plot(places[rows], middle[rows], color=shade, linewidth=1.5, linestyle="--")
        handles += ax.plot([], [], color=shade, marker=MARKERS[k] if axis.levels else "")
    if axis.levels:
        names = [shortened(name, 16) for name in axis.levels]
        is_crowded = len(names) * max(map(len, names)) > 26
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        ax.set_xticks(places, names, parse_math=False, **slant)
        ax.set_xlim(-0.5, len(places) - 0.5)
    else:
        rug(ax, np.unique(np.r_[axis.values[evenly_spaced(len(axis.values), _RUG)], places]))
        ax.locator_params(axis="x", nbins=4)
    label(ax, axis.name)
    return handles


def _limit_range(ax: Any, curves: Floats) -> None:
    """A few very wide intervals are cut off, or they would flatten every curve on the axis."""
    middle, lower, upper = (each[np.isfinite(curves).all(axis=0)] for each in curves)
    if middle.size and (padding := max(np.ptp(middle) / 2, 3 * np.median(upper - lower))):
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, middle.min() - padding), min(high, middle.max() + padding))


def effects_plot(fits: Sequence[Averages], terms: Any, ax: Any) -> Any:
    averages, sets = fits[0], curve_sets(fits[0])
    if terms is None:
        names = leading_variables(averages, _MOST_VARIABLES)
        terms = [name for name in names if name not in averages.groups] or names
    axes = [_axis(averages, name) for name in named_variables(averages.inputs, terms)]
    count = len(axes)
    n_columns = count if count <= 3 or sets[1:] else 2 if count == 4 else 3 if count < 10 else 4
    n_rows = len(sets) * -(-count // n_columns)
    size = (4.2, 3.2) if count == 1 else (2.8, 2.4)
    grid = panels(ax, n_rows, n_columns, size, sharey="row" if len(sets) > 1 else True)
    curves = _curves(fits, axes)
    for k, shown in enumerate(sets):
        own = grid.flat[k * count : (k + 1) * count]
        for j, (each, axis, values) in enumerate(zip(own, axes, curves, strict=True)):
            handles = _draw(each, axis, values[:, :, shown.positions])
            if not j % n_columns:
                label(each, y=shown.axis)
        _limit_range(own[0], np.concatenate(curves, axis=1)[:, :, shown.positions])
        if len(handles) > 1:
            legend_beside(own[min(n_columns, count) - 1], handles, shown.names, shown.title)
    for each in grid.flat[count * len(sets) :]:
        each.set_visible(False)
    return drawn(grid)


def probability_plot(view: PlottedRows, ax: Any) -> Any:
    """The fitted probability of the second of two classes against the score, for d = 1."""
    solution, outcome, score = view.solution, view.outcome, view.scores[:, 0]
    grid = np.linspace(score.min(), score.max(), 200)
    found, ends = Margins(solution).bands().with_ends(view.along(0, grid), 0.95)
    axes = panels(ax, 1, 1, (4.6, 3.4))
    each, codes = axes[0, 0], view.rows.response.codes
    jitter = np.random.default_rng(0).uniform(0.02, 0.1, len(score)) * (2 * codes - 1)
    key(
        each,
        points(each, score, codes + jitter, outcome.colouring, outcome.areas),
        outcome.colouring,
        axes,
    )
    each.fill_between(grid, *ends[:, :, 0], color=ink(each), alpha=0.15, linewidth=0)
    each.plot(grid, found.values[:, 0], color=ink(each), linewidth=1.4)
    each.set_yticks(np.linspace(0, 1, 5))
    is_adjusted = view.rows.given is not None or view.rows.groups is not None
    rest = " (at typical covariates)" if is_adjusted else ""
    label(
        each,
        outcome.axis.format(1) + rest,
        f"{view.problem.wording.phrases()[0]}, 95% band",
    )
    return drawn(axes)
