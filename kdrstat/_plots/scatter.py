"""The response against the scores: one fit's summary plot, or several fits side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.rounding import tied
from kdrstat._plots.canvas import GREY, MARKERS, colour, drawn, ink, label, legend_beside, panels

_LEAST_SMOOTHED, _LEAST_WINDOW, _MOST_CURVES, _CURVE_POINTS = 5, 18, 4, 100
MANY_COPIES = 1.1  # above so many rows for each distinct point, areas show the counts


class Colouring(NamedTuple):
    title: str
    values: np.ndarray  # numbers, or the codes of the names
    names: list[str] | None = None


class Areas(NamedTuple):
    """What the points' areas are proportional to."""

    values: Floats
    meaning: str = "number of rows"

    def times(self, values: Any, meaning: str) -> "Areas":
        is_plain = not np.ptp(self.values)
        return Areas(self.values * values, meaning if is_plain else f"{meaning}, weighted")


@dataclass(frozen=True)
class PlottedResponse:
    """The response of the plotted rows, and what colours them."""

    y: Floats
    y_names: list[str]
    classes: Colouring | None
    colouring: Colouring | None
    axis: str = "Dir{}"
    areas: Areas | None = None

    @property
    def in_plane(self) -> Colouring | None:
        """The colouring for a panel in which y has no axis: the chosen one, or else y itself."""
        shade = Colouring(self.y_names[0], self.y[:, 0]) if self.y.size else None
        return self.colouring or shade


def _merged(
    x: Floats, y: Floats, by: Colouring | None, areas: Areas | None
) -> tuple[Floats, Floats, Colouring | None, Areas | None]:
    """If many points coincide, each place has one of each colour, with their total weight."""
    places = np.column_stack([tied(x), tied(y), by.values if by else 0 * x])
    _, first, position = np.unique(places, axis=0, return_index=True, return_inverse=True)
    if len(x) <= MANY_COPIES * len(first):
        return x, y, by, areas
    areas = areas or Areas(np.ones(len(x)))
    totals = areas._replace(values=np.bincount(position, areas.values).astype(float))
    return x[first], y[first], by and by._replace(values=by.values[first]), totals


def points(
    ax: Any,
    x: Floats,
    y: Floats,
    by: Colouring | None,
    areas: Areas | None = None,
    /,
    **look: Any,
) -> list[Any]:
    x, y, by, areas = _merged(x, y, by, areas)
    weights = areas.values if areas and np.ptp(areas.values) else None
    look = {"s": 20 if len(x) <= 1000 else 8, "alpha": 0.75, "linewidths": 0} | look
    area = look.pop("s")
    if areas and weights is not None:
        corner = {"transform": ax.transAxes, "ha": "right", "va": "bottom"}
        ax.text(0.99, 0.01, f"Area: {areas.meaning}", fontsize="x-small", color=GREY, **corner)

    def draw(rows: Any, **style: Any) -> Any:
        sizes = area if weights is None else area * weights[rows] / weights.mean()
        return ax.scatter(x[rows], y[rows], s=sizes, **style, **look)

    if by is None:
        return [draw(slice(None), color=colour(ax, 0))]
    if by.names is None:
        return [draw(slice(None), c=by.values, cmap="viridis", plotnonfinite=True)]
    members = by.values == np.arange(len(by.names))[:, None]
    # A rarer level lies on top, or a common one would hide it.
    heights = 1 + 0.5 / (1 + members @ (np.ones(len(x)) if weights is None else weights))
    return [
        draw(rows, color=colour(ax, k), marker=MARKERS[k % len(MARKERS)], zorder=heights[k])
        for k, rows in enumerate(members)
    ]


def _lowess(x: Floats, y: Floats, weights: Floats | None) -> Floats:
    """(m, 2) points of the curve. That of statsmodels takes no weights."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    share = np.clip(_LEAST_WINDOW / len(x), 0.45, 1)
    if weights is None:
        return lowess(y, x, share, it=0, delta=0.01 * np.ptp(x))
    grid = np.unique(np.quantile(x, np.linspace(0, 1, _CURVE_POINTS), method="nearest"))
    gaps = x - grid[:, None]
    # Slightly wider, so that a window whose rows are all tied at its edge is not empty.
    reach = np.quantile(np.abs(gaps), share, axis=1, keepdims=True) + 1e-3 * np.ptp(x)
    local = weights * (1 - np.abs(gaps / reach) ** 3).clip(0) ** 3
    local /= local.sum(axis=1, keepdims=True)
    centres = (local * gaps).sum(axis=1)
    deviations = gaps - centres[:, None]
    slopes = (local * deviations) @ y / ((local * deviations**2).sum(axis=1) + 1e-9 * x.var())
    return np.column_stack([grid, local @ y - slopes * centres])


def smoothed_points(
    ax: Any, x: Floats, y: Floats, by: Colouring | None, areas: Areas | None = None
) -> list[Any]:
    """Draw the points, with a lowess curve for each of a few levels or else one for all."""
    curves = [(np.ones(len(x), dtype=bool), ink(ax))]
    if by and by.names and len(by.names) <= _MOST_CURVES:
        curves = [(by.values == k, colour(ax, k)) for k in range(len(by.names))]
    for rows, shade in curves:
        if rows.sum() >= _LEAST_SMOOTHED:
            with np.errstate(all="ignore"):
                curve = _lowess(x[rows], y[rows], areas.values[rows] if areas else None)
            ax.plot(*curve.T, color=shade, linewidth=1.4)
    return points(ax, x, y, by, areas)


def key(ax: Any, handles: list[Any], by: Colouring | None, beside: Any) -> None:
    if by and by.names is not None:
        legend_beside(ax, handles, by.names, by.title)
    elif by:
        label(ax.figure.colorbar(handles[0], ax=beside, aspect=20 * len(beside)).ax, y=by.title)


def _strips(ax: Any, score: Floats, outcome: PlottedResponse) -> list[Any]:
    jitter, classes = np.random.default_rng(0).uniform(-0.3, 0.3, len(score)), outcome.classes
    names = classes.names or [] if classes else []
    ax.set_yticks(range(len(names)), names, parse_math=False)
    return points(
        ax, score, jitter + (classes.values if classes else 0), outcome.colouring, outcome.areas
    )


def _pair_grid(scores: Floats, outcome: PlottedResponse, ax: Any) -> Any:
    """Each pair of directions below the diagonal, and the response under them if numeric."""
    d, top = scores.shape[1], min(outcome.y.shape[1], 1)
    axes = panels(ax, d - 1 + top, d - 1 + top, (2.7, 2.5) if d > 2 else (4.8, 3.8), sharex="col")
    for (row, column), each in np.ndenumerate(axes):
        if column > row:
            each.set_visible(False)
            continue
        if row == d - 1:
            smoothed_points(
                each, scores[:, column], outcome.y[:, 0], outcome.colouring, outcome.areas
            )
        else:
            handles = points(
                each, scores[:, column], scores[:, row + 1], outcome.in_plane, outcome.areas
            )
        below = outcome.axis.format(column + 1) if row == len(axes) - 1 else ""
        name = outcome.y_names[0] if row == d - 1 else outcome.axis.format(row + 2)
        label(each, below, "" if column else name)
    key(axes[-1, -1], handles, outcome.in_plane, axes)
    return drawn(axes)


def summary_plot(scores: Floats, outcome: PlottedResponse, ax: Any) -> Any:
    d, q = scores.shape[1], outcome.y.shape[1]
    if d == 2 and ax is not None and np.size(ax) == 1:
        return side_by_side({"": scores}, outcome, ax)
    if d > 2 or (d == 2 and q == 0):
        return _pair_grid(scores, outcome, ax)
    axes = panels(ax, max(q, 1), d, (4.2, 3.4), sharey="row")
    names = outcome.y_names or [outcome.classes.title if outcome.classes else ""]
    for (row, column), each in np.ndenumerate(axes):
        if q == 0:
            handles = _strips(each, scores[:, column], outcome)
        else:
            handles = smoothed_points(
                each, scores[:, column], outcome.y[:, row], outcome.colouring, outcome.areas
            )
        label(each, outcome.axis.format(column + 1), "" if column else names[row])
    if q or outcome.colouring is not outcome.classes:
        key(axes[0, -1], handles, outcome.colouring, axes)
    return drawn(axes)


def _standardized_plane(scores: Floats) -> Floats:
    plane = scores[:, :2]
    return (plane - plane.mean(axis=0)) / plane.std(axis=0)


def aligned_scores(scores: Mapping[str, Floats], like: Floats) -> dict[str, Floats]:
    """Each fit's first two scores, standardised and rotated to match the panel before it, or at
    first the scores `like`."""
    reference, aligned = _standardized_plane(like), {}
    for name, raw in scores.items():
        own = _standardized_plane(raw)
        if own.shape == reference.shape:
            left, _, right = np.linalg.svd(own.T @ reference)
            aligned[name] = reference = own @ left @ right
        else:
            aligned[name] = own * np.where(own.T @ reference[:, 0] < 0, -1, 1)
    return aligned


def _span(limits: list[tuple[float, float]]) -> tuple[float, float]:
    return float(np.min(limits)), float(np.max(limits))


def side_by_side(scores: Mapping[str, Floats], outcome: PlottedResponse, ax: Any) -> Any:
    count = len(scores)
    n_columns = count if count <= 3 or ax is not None else 2 if count == 4 else 3
    axes = panels(ax, -(-count // n_columns), n_columns, (3.5, 3.0))
    planes, handles = [], []
    for each, (name, own) in zip(axes.flat, scores.items(), strict=False):
        if own.shape[1] > 1:
            handles = points(each, own[:, 0], own[:, 1], outcome.in_plane, outcome.areas)
            planes.append(each)
        elif outcome.y.size:
            smoothed_points(each, own[:, 0], outcome.y[:, 0], outcome.colouring, outcome.areas)
        else:
            _strips(each, own[:, 0], outcome)
        beside = outcome.axis.format(2) if own.shape[1] > 1 else "".join(outcome.y_names[:1])
        label(each, outcome.axis.format(1), beside, name)
    # The limits are set and not shared, as the caller's axes may already share theirs otherwise.
    for each in axes.flat[:count]:
        each.set_xlim(_span([other.get_xlim() for other in axes.flat[:count]]))
    for each in planes:
        each.set_ylim(_span([other.get_ylim() for other in planes]))
    for each in axes.flat[count:]:
        each.set_visible(False)
    if handles:
        key(axes[0, -1], handles, outcome.in_plane, axes)
    return drawn(axes)
