"""Plots of a censored response: survival and incidence curves by thirds of the scores."""

from typing import Any

import numpy as np

from kdrstat._data.censoring import Censored, FollowUp, aalen_johansen
from kdrstat._data.observations import Observations
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mid_ranks
from kdrstat._plots.canvas import GREY, colour, drawn, label, legend_beside, panels
from kdrstat._plots.scatter import Colouring, PlottedResponse, key, points
from kdrstat._tables.estimate_tables import as_fitted_times

_GROUPS = "lowest third", "middle third", "highest third"


def incidence_curves(response: Censored, weights: Floats) -> tuple[Floats, Floats]:
    """The corners (times, causes) of Aalen and Johansen's curves, to the end of the follow-up.

    With one cause they are 1 less Kaplan and Meier's.
    """
    if not response.varies:
        return np.array([0, response.stop.max()]), np.zeros((2, response.n_causes))
    follow_up, ones = FollowUp.of(response.values, response.codes), np.ones(len(weights))
    causes = (response.codes == k + 1 for k in range(response.n_causes))
    curves = aalen_johansen(
        np.column_stack([follow_up.increments(weights, ones, each) for each in causes])
    )
    return np.r_[0, follow_up.times, response.stop.max()], np.vstack([curves, curves[-1]])


def by_event(data: Observations) -> Colouring:
    return Colouring("", (data.response.codes == 0).astype(int), ["event", "censored"])


def _numbers_at_risk(ax: Any, data: Observations, groups: np.ndarray) -> None:
    """Write each group's number at risk under the curves, at the ticks of the time axis."""
    (start, stop), shown = data.response.values.T, np.unique(groups)
    times = [time for time in as_fitted_times(ax.get_xticks(), data) if 0 <= time <= stop.max()]
    look = {"fontsize": 8, "va": "center"}
    ax.text(0, -0.07, "At risk", ha="center", **look)
    for line, k in enumerate(shown):
        for time in times:
            is_followed = (groups == k) & (stop >= time) & ((start < time) | (start == 0))
            count = f"{data.design.copies @ is_followed:,.0f}"
            ax.text(time, -0.15 - 0.08 * line, count, color=colour(ax, k), ha="center", **look)
    ax.set(yticks=np.linspace(0, 1, 6), ylim=(-0.13 - 0.08 * len(shown), 1.02))
    ax.set_xlim(-0.08 * stop.max(), 1.05 * stop.max())
    ax.spines["left"].set_bounds(0, 1)


def _by_thirds(
    ax: Any, data: Observations, scores: Floats, cause: int | None
) -> tuple[list[Any], np.ndarray]:
    """Draw a cause's incidence, or else survival. Returns the lines and each row's third."""
    thirds, lines = (3 * mid_ranks(scores, data.weights)).astype(int), []
    assert isinstance(data.response, Censored)
    for k in np.unique(thirds):
        times, curves = incidence_curves(data.response.take(thirds == k), data.weights[thirds == k])
        curve = (1 - curves.sum(axis=1)).clip(0) if cause is None else curves[:, cause]
        lines += ax.step(
            times, curve, where="post", color=colour(ax, k), linestyle=("-", "--", ":")[k]
        )
    return lines, thirds


def incidence_plot(
    scores: Floats, data: Observations, outcome: PlottedResponse, causes: list[str], ax: Any
) -> Any:
    """For each cause and direction, Aalen-Johansen curves by thirds of the scores."""
    axes = panels(ax, len(causes), scores.shape[1], (4.2, 2.8), sharey="row")
    for (cause, j), each in np.ndenumerate(axes):
        lines, thirds = _by_thirds(each, data, scores[:, j], cause)
        beside = "" if j else f"Incidence of {causes[cause]}"
        label(each, "Time", beside, "" if cause else outcome.axis.format(j + 1))
    legend_beside(axes[0, -1], lines, [_GROUPS[k] for k in np.unique(thirds)], "Scores")
    return drawn(axes)


def survival_plot(scores: Floats, data: Observations, outcome: PlottedResponse, ax: Any) -> Any:
    """For each direction, Kaplan-Meier curves by thirds of its scores, above the times."""
    response = data.response
    assert isinstance(response, Censored)
    axes = panels(ax, 2, scores.shape[1], (4.2, 3.2), sharey="row")
    by = outcome.colouring or by_event(data)
    size, time = (26, "Time (hollow if censored)") if outcome.colouring else (12, "Time")
    for j, (above, below) in enumerate(axes.T):
        lines, thirds = _by_thirds(above, data, scores[:, j], None)
        handles = points(below, scores[:, j], response.stop, by, outcome.areas, s=size)
        if outcome.colouring is None:
            handles[1].set_color(GREY)
        else:
            hollow = np.column_stack([scores[:, j], response.stop])[response.codes == 0]
            areas = outcome.areas.values if outcome.areas else np.ones(len(data))
            shares = areas[response.codes == 0] / areas.mean()
            below.scatter(*hollow.T, s=size * shares / 6, color=below.get_facecolor(), linewidths=0)
        _numbers_at_risk(above, data, thirds)
        label(above, "Time", "" if j else "Survival", outcome.axis.format(j + 1))
        label(below, outcome.axis.format(j + 1), "" if j else time)
    legend_beside(above, lines, [_GROUPS[k] for k in np.unique(thirds)], "Scores")
    key(below, handles, by, axes[1:])
    return drawn(axes)
