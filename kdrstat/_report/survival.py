"""A censored response in words and pictures."""

from typing import Any

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mid_ranks
from kdrstat._report.canvas import GREY, colour, drawn, label, legend_beside, panels
from kdrstat._report.scatter import Colouring, Outcome, key, points
from kdrstat._sample.observations import Observations
from kdrstat._sample.survival import Censored, FollowUp

_GROUPS = "lowest third", "middle third", "highest third"


def kaplan_meier(response: Censored, weights: Floats) -> tuple[Floats, Floats]:
    """The corners of the curve, from time 0 to the end of the follow-up."""
    if not response.varies:
        return np.array([0, response.stop.max()]), np.ones(2)
    follow_up = FollowUp.of(response.values, response.codes)
    curve = np.cumprod(1 - follow_up.increments(weights, np.ones(len(weights)), response.codes))
    return np.r_[0, follow_up.times, response.stop.max()], np.r_[1, curve, curve[-1]].clip(0)


def by_event(data: Observations) -> Colouring:
    return Colouring("", 1 - data.response.codes, ["event", "censored"])


def _numbers_at_risk(ax: Any, data: Observations, groups: np.ndarray) -> None:
    """Under the curves, at the ticks of the time axis."""
    (start, stop), shown = data.response.values.T, np.unique(groups)
    times = [time for time in ax.get_xticks() if 0 <= time <= stop.max()]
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


def survival_plot(scores: Floats, data: Observations, outcome: Outcome, ax: Any) -> Any:
    """For each direction: Kaplan-Meier curves by thirds of its scores, over the times."""
    response = data.response
    assert isinstance(response, Censored)
    axes = panels(ax, 2, scores.shape[1], (4.2, 3.2), sharey="row")
    by = outcome.colouring or by_event(data)
    size, time = (26, "Time (hollow if censored)") if outcome.colouring else (12, "Time")
    for j, (above, below) in enumerate(axes.T):
        thirds, lines = (3 * mid_ranks(scores[:, j], data.weights)).astype(int), []
        for k in np.unique(thirds):
            curve = kaplan_meier(response.take(thirds == k), data.weights[thirds == k])
            lines += above.step(
                *curve, where="post", color=colour(above, k), linestyle=("-", "--", ":")[k]
            )
        handles = points(below, scores[:, j], response.stop, by, s=size)
        if outcome.colouring is None:
            handles[1].set_color(GREY)
        else:
            hollow = np.column_stack([scores[:, j], response.stop])[response.codes == 0]
            below.scatter(*hollow.T, s=size / 6, color=below.get_facecolor(), linewidths=0)
        _numbers_at_risk(above, data, thirds)
        label(above, "Time", "" if j else "Survival", outcome.axis.format(j + 1))
        label(below, outcome.axis.format(j + 1), "" if j else time)
    legend_beside(above, lines, [_GROUPS[k] for k in np.unique(thirds)], "Scores")
    key(below, handles, by, axes[1:])
    return drawn(axes)
