"""A censored response in words and pictures."""

from typing import Any

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mid_ranks
from kdrstat._report.canvas import GREY, colour, drawn, label, legend_beside, panels
from kdrstat._sample.observations import Observations
from kdrstat._sample.survival import Censored, FollowUp

_GROUPS = "lowest third", "middle third", "highest third"


def kaplan_meier(response: Censored, weights: Floats) -> tuple[Floats, Floats]:
    """The corners of the curve, from time 0 to the end of the follow-up."""
    if not response.varies:
        return np.array([0, response.stop.max()]), np.ones(2)
    follow_up = FollowUp.of(response)
    curve = np.cumprod(1 - follow_up.increments(weights, np.ones(len(weights)), response.codes))
    return np.r_[0, follow_up.times, response.stop.max()], np.r_[1, curve, curve[-1]].clip(0)


def survival_plot(scores: Floats, data: Observations, ax: Any) -> Any:
    """For each direction: Kaplan-Meier curves by thirds of its scores, over the times."""
    response = data.response
    assert isinstance(response, Censored)
    axes, is_event = panels(ax, 2, scores.shape[1], (4.2, 3.0), sharey="row"), response.codes > 0
    for j, (above, below) in enumerate(axes.T):
        thirds, lines = (3 * mid_ranks(scores[:, j], data.weights)).astype(int), []
        for k in np.unique(thirds):
            curve = kaplan_meier(response.take(thirds == k), data.weights[thirds == k])
            lines += above.step(
                *curve, where="post", color=colour(above, k), linestyle=("-", "--", ":")[k]
            )
        points = [
            below.scatter(scores[rows, j], response.stop[rows], s=12, alpha=0.7, **look)
            for rows, look in [
                (is_event, {"color": colour(below, 0), "linewidths": 0}),
                (~is_event, {"color": GREY, "marker": "+", "linewidths": 0.7}),
            ]
        ]
        above.set_ylim(0, 1.02)
        label(above, "Time", "" if j else "Survival", f"Dir{j + 1}")
        label(below, f"Dir{j + 1}", "" if j else "Time")
    legend_beside(above, lines, [_GROUPS[k] for k in np.unique(thirds)], "Scores")
    legend_beside(below, points, ["event", "censored"])
    return drawn(axes)
