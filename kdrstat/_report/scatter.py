"""The response against the scores: one fit's summary plot, or several fits side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._report.canvas import MARKERS, colour, drawn, ink, label, legend_beside, panels

_LEAST_SMOOTHED, _LEAST_WINDOW = 5, 18


@dataclass(frozen=True)
class Outcome:
    """The response of the plotted rows. Groups stand in for classes where there are none."""

    title: str
    y: Floats
    y_names: list[str]
    classes: np.ndarray | None
    class_names: list[str]

    @property
    def rows_by_class(self) -> list[np.ndarray]:
        if self.classes is None:
            return [np.ones(len(self.y), dtype=bool)]
        return [self.classes == k for k in range(len(self.class_names))]

    @property
    def dot(self) -> dict[str, float]:
        return {"s": 20 if len(self.y) <= 1000 else 8, "alpha": 0.75, "linewidths": 0}


def _points(ax: Any, x: Floats, y: Floats, outcome: Outcome) -> list[Any]:
    return [
        ax.scatter(
            x[rows],
            y[rows],
            color=colour(ax, k),
            marker=MARKERS[k % len(MARKERS)],
            **outcome.dot,
        )
        for k, rows in enumerate(outcome.rows_by_class)
    ]


def _against_response(ax: Any, score: Floats, column: int, outcome: Outcome) -> list[Any]:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    y = outcome.y[:, column]
    for k, rows in enumerate(outcome.rows_by_class):
        if rows.sum() >= _LEAST_SMOOTHED:
            share = np.clip(_LEAST_WINDOW / rows.sum(), 0.3, 1)
            with np.errstate(all="ignore"):
                curve = lowess(y[rows], score[rows], share, it=0, delta=0.01 * np.ptp(score))
            shade = ink(ax) if outcome.classes is None else colour(ax, k)
            ax.plot(*curve.T, color=shade, linewidth=1.4)
    return _points(ax, score, y, outcome)


def _strips(ax: Any, score: Floats, outcome: Outcome) -> None:
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(score))
    _points(ax, score, jitter + (0 if outcome.classes is None else outcome.classes), outcome)
    ax.set_yticks(range(len(outcome.class_names)), outcome.class_names, parse_math=False)


def _plane(ax: Any, x: Floats, y: Floats, outcome: Outcome) -> list[Any]:
    if outcome.classes is None and outcome.y.size:
        return [ax.scatter(x, y, c=outcome.y[:, 0], cmap="viridis", **outcome.dot)]
    return _points(ax, x, y, outcome)


def _key(ax: Any, handles: list[Any], outcome: Outcome, beside: Any) -> None:
    if outcome.classes is not None:
        legend_beside(ax, handles, outcome.class_names, outcome.title)
    elif outcome.y.size:
        label(
            ax.figure.colorbar(handles[0], ax=beside, aspect=20 * len(beside)).ax,
            y=outcome.y_names[0],
        )


def _pair_grid(scores: Floats, outcome: Outcome, ax: Any) -> Any:
    """Each pair of directions below the diagonal, and the response above them if numeric."""
    d, top = scores.shape[1], min(outcome.y.shape[1], 1)
    axes = panels(ax, d - 1 + top, d - 1 + top, (2.7, 2.5) if d > 2 else (4.8, 3.8), sharex="col")
    for (row, column), each in np.ndenumerate(axes):
        if column > row:
            each.set_visible(False)
            continue
        if row == d - 1:
            _against_response(each, scores[:, column], 0, outcome)
        else:
            handles = _plane(each, scores[:, column], scores[:, row + 1], outcome)
        name = outcome.y_names[0] if row == d - 1 else f"Dir{row + 2}"
        label(each, f"Dir{column + 1}" * (row == len(axes) - 1), name * (column == 0))
    _key(axes[0, 0] if len(axes) == 1 else axes[-1, -1], handles, outcome, axes)
    return drawn(axes)


def summary_plot(scores: Floats, outcome: Outcome, ax: Any) -> Any:
    d, q = scores.shape[1], outcome.y.shape[1]
    if d == 2 and ax is not None and np.size(ax) == 1:
        return side_by_side({"": scores}, outcome, ax)
    if d > 2 or (d == 2 and q == 0):
        return _pair_grid(scores, outcome, ax)
    axes = panels(ax, max(q, 1), d, (4.2, 3.4), sharey="row")
    for (row, column), each in np.ndenumerate(axes):
        if q == 0:
            _strips(each, scores[:, column], outcome)
        else:
            handles = _against_response(each, scores[:, column], row, outcome)
        label(each, f"Dir{column + 1}", (outcome.y_names or [outcome.title])[row] * (column == 0))
    if q and outcome.classes is not None:
        _key(axes[0, -1], handles, outcome, axes)
    return drawn(axes)


def _standardized_plane(scores: Floats) -> Floats:
    plane = scores[:, :2]
    return (plane - plane.mean(axis=0)) / plane.std(axis=0)


def aligned_scores(scores: Mapping[str, Floats], like: Floats) -> dict[str, Floats]:
    """Each fit's first two scores, standardised and turned to match the scores `like`."""
    reference, turned = _standardized_plane(like), {}
    for name, raw in scores.items():
        own = _standardized_plane(raw)
        if own.shape == reference.shape:
            left, _, right = np.linalg.svd(own.T @ reference)
            turned[name] = own @ left @ right
        else:
            turned[name] = own * np.where(own.T @ reference[:, 0] < 0, -1, 1)
    return turned


def _span(limits: list[tuple[float, float]]) -> tuple[float, float]:
    return float(np.min(limits)), float(np.max(limits))


def side_by_side(scores: Mapping[str, Floats], outcome: Outcome, ax: Any) -> Any:
    count = len(scores)
    n_columns = count if count <= 3 or ax is not None else 2 if count == 4 else 3
    axes = panels(ax, -(-count // n_columns), n_columns, (3.5, 3.0))
    planes, handles = [], []
    for each, (name, own) in zip(axes.flat, scores.items(), strict=False):
        if own.shape[1] > 1:
            handles = _plane(each, own[:, 0], own[:, 1], outcome)
            planes.append(each)
        elif outcome.y.size:
            _against_response(each, own[:, 0], 0, outcome)
        else:
            _strips(each, own[:, 0], outcome)
        label(each, "Dir1", "Dir2" if own.shape[1] > 1 else "".join(outcome.y_names[:1]), name)
    # The limits are set and not shared, as the caller's axes may already share theirs otherwise.
    for each in axes.flat[:count]:
        each.set_xlim(_span([other.get_xlim() for other in axes.flat[:count]]))
    for each in planes:
        each.set_ylim(_span([other.get_ylim() for other in planes]))
    for each in axes.flat[count:]:
        each.set_visible(False)
    if handles:
        _key(axes[0, -1], handles, outcome, axes)
    return drawn(axes)
