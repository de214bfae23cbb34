"""Plots of the predictions: over two directions, and their residuals."""

from typing import Any

import numpy as np
import scipy

from kdrstat._families.family import Forecast
from kdrstat._numerics.arrays import Floats
from kdrstat._plots.canvas import GREY, colour, drawn, label, panels
from kdrstat._plots.plotted_rows import PlottedRows
from kdrstat._plots.scatter import Colouring, key, points, smoothed_points
from kdrstat._plots.survival_plots import by_event
from kdrstat.exceptions import KdrstatError

_GRID, _NEAR = 200, 1.0  # in standard deviations, how far from a row the surface is drawn


def _forecast(view: PlottedRows) -> Forecast:
    view.require_response()
    if not view.problem.wording.residuals():
        raise KdrstatError("A response known only through its kernel has no predictions to plot.")
    return view.solution.forecast


def _over_plane(view: PlottedRows, plane: Floats) -> tuple[Floats, Floats]:
    """The predicted means and class shares on a plane of two scores, the others at their means."""
    solution, forecast = view.solution, _forecast(view)
    new = view.typical(solution.geometry.centre + plane @ np.linalg.pinv(solution.basis)[:2])
    return forecast.means(new), forecast.shares(new)


def _mean_surface(view: PlottedRows, axes: Any, grid: Floats, surface: Any) -> None:
    """Unless something else colours them, the rows show their own y on the same scale."""
    ax, outcome, (x, y) = axes[0, 0], view.outcome, view.scores[:, :2].T
    observed = outcome.y[:, 0] if outcome.y.size else surface
    filled = ax.contourf(*grid, surface.clip(observed.min(), observed.max()), 10, cmap="viridis")
    name = outcome.y_names[0] if outcome.y.size else view.problem.wording.means()[0]
    key(ax, [filled], Colouring(f"Predicted {name}", surface), axes)
    look = {"edgecolors": "white", "linewidths": 0.4, "alpha": 1}
    if outcome.y.size and not outcome.colouring:
        look |= {"vmin": filled.norm.vmin, "vmax": filled.norm.vmax}
        points(ax, x, y, outcome.in_plane, outcome.areas, **look)
        return
    by = outcome.colouring or by_event(view.rows)
    handles = points(ax, x, y, by, outcome.areas, s=12, **look)
    if outcome.colouring is None:
        handles[0].set(facecolor="black")
        handles[1].set(facecolor="white", edgecolor="black")
    key(ax, handles, by, axes)


def surface_plot(view: PlottedRows, ax: Any) -> Any:
    if view.solution.d < 2:
        raise KdrstatError("A surface needs 2 directions. Use plot(), or refit with d=2.")
    scores, outcome = view.scores[:, :2], view.outcome
    spreads = scores.std(axis=0)
    ends = zip(scores.min(axis=0) - spreads / 4, scores.max(axis=0) + spreads / 4, strict=True)
    grid = np.array(np.meshgrid(*(np.linspace(low, high, _GRID) for low, high in ends)))
    plane = grid.reshape(2, -1).T
    is_far = scipy.spatial.KDTree(scores / spreads).query(plane / spreads)[0] > _NEAR
    (means, shares), axes = _over_plane(view, plane), panels(ax, 1, 1, (5.4, 4.2))
    each, by = axes[0, 0], outcome.in_plane

    def on_grid(values: Floats) -> Any:
        return np.ma.array(values, mask=is_far).reshape(_GRID, _GRID)

    if means.size:
        _mean_surface(view, axes, grid, on_grid(means[:, 0]))
    else:
        for k, share in enumerate(shares.T):
            margin = on_grid(share - np.delete(shares, k, axis=1).max(axis=1))
            each.contourf(*grid, margin, [0, 1.01], colors=[colour(each, k)], alpha=0.18)
        key(each, points(each, scores[:, 0], scores[:, 1], by, outcome.areas), by, axes)
        label(each, title="Shaded by the most probable class")
    rest = " (other directions at their means)" if view.solution.d > 2 else ""
    label(each, outcome.axis.format(1) + rest, outcome.axis.format(2))
    return drawn(axes)


def _residuals(view: PlottedRows) -> tuple[Floats, Floats]:
    """The residuals and the predicted means."""
    forecast = _forecast(view)
    if view.held_out:
        means, residuals = view.held_out.means, view.held_out.residuals
        return view.shown_held_out(residuals), view.shown_held_out(means)
    return forecast.residuals(view.rows), forecast.means(view.rows.predictors)


def residual_plot(view: PlottedRows, ax: Any) -> Any:
    outcome, words = view.outcome, view.problem.wording
    (residuals, means), scores = _residuals(view), view.scores[:, :3]
    if not means.size:
        raise KdrstatError("Classes have no useful residual plot. Use plot('calibration').")
    # Several causes have a residual each, and one mean between them.
    names, own = words.means(), [words.residual] * means.shape[1]
    if not outcome.classes and residuals.shape[1] > len(names):
        names, own = names * residuals.shape[1], [f"{own[0]}, {each}" for each in words.residuals()]
    kind = ", held out" if view.held_out else ""
    axes = panels(ax, len(names), 1 + scores.shape[1], (3.2, 3.0), sharey="row")
    for (row, column), each in np.ndenumerate(axes):
        each.axhline(0, color=GREY, linewidth=0.8)
        x = scores[:, column - 1] if column else means[:, min(row, means.shape[1] - 1)]
        handles = smoothed_points(each, x, residuals[:, row], outcome.colouring, outcome.areas)
        if column:
            label(each, outcome.axis.format(column))
        else:
            label(each, f"Predicted {names[row]}{kind}", own[row])
    key(axes[0, -1], handles, outcome.colouring, axes)
    return drawn(axes)
