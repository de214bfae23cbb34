"""Observed against held-out probabilities: of each class, or of outlasting a time."""

from typing import Any

import numpy as np

from kdrstat._inference.performance.held_out_survival import held_out_survival, survival_with_error
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._numerics.moments import mean, mid_ranks
from kdrstat._plots.canvas import GREY, colour, drawn, label, panels
from kdrstat._plots.plotted_rows import PlottedRows
from kdrstat._tables.estimate_tables import checked_time
from kdrstat.exceptions import KdrstatError

_MOST_BINS, _ROWS_PER_BIN, _MOST_CLASSES = 10, 15, 12


def _bins(chances: Floats, observed: np.ndarray, weights: Floats) -> np.ndarray:
    """(bins, n) marks, with about equally many of the observed rows and of the others in each."""
    balanced = weights / np.where(observed, weights @ observed, weights @ (1 - observed))
    rarer = min(observed.sum(), len(observed) - observed.sum())
    count = np.clip(2 * rarer // _ROWS_PER_BIN, 4, _MOST_BINS)
    # The cuts come from the classes' pooled ranks, so that a rare class still fills several bins.
    bins = (count * (mid_ranks(chances, weights) + mid_ranks(chances, balanced)) / 2).astype(int)
    return bins == np.unique(bins)[:, None]


def _draw(ax: Any, at: Floats, shares: Floats, sizes: Floats) -> None:
    """Draw the shares with Wilson's 95% intervals, and the diagonal over their range."""
    centres = (shares * sizes + 1.92) / (sizes + 3.84)
    halves = 1.96 * np.sqrt(shares * (1 - shares) * sizes + 0.96) / (sizes + 3.84)
    ends = np.array([centres - halves, centres + halves])
    low, high = min(at.min(), ends.min()), max(at.max(), ends.max())
    ax.plot([low, high], [low, high], color=GREY, linewidth=0.8)
    ax.vlines(at, *ends, color=colour(ax, 0), linewidth=1)
    ax.plot(at, shares, "o", color=colour(ax, 0), markersize=5)


def _of_classes(view: PlottedRows, ax: Any) -> Any:
    assert view.held_out is not None and view.outcome.classes is not None
    data, (title, _, names) = view.held_out.data, view.outcome.classes
    names, weights = names or [], data.weights
    observed, shares = one_hot(data.response.codes, len(names)), view.held_out.shares
    shown = [1] if len(names) == 2 else np.sort(np.argsort(-weights @ observed)[:_MOST_CLASSES])
    n_columns = len(shown) if len(shown) <= 3 else 2 if len(shown) == 4 else 3
    size = (3.8, 3.6) if len(shown) == 1 else (2.9, 2.7)
    axes = panels(ax, -(-len(shown) // n_columns), n_columns, size)
    for place, (each, k) in enumerate(zip(axes.flat, shown, strict=False)):
        bins = _bins(shares[:, k], observed[:, k], weights) * weights
        sizes = bins.sum(axis=1)
        _draw(each, bins @ shares[:, k] / sizes, bins @ observed[:, k] / sizes, sizes)
        beside = "" if place % n_columns else "Observed share, 95% interval"
        label(each, "Held-out probability", beside, f"{title}: {names[k]}")
    for each in axes.flat[len(shown) :]:
        each.set_visible(False)
    return drawn(axes)


def _of_survival(view: PlottedRows, time: float, ax: Any) -> Any:
    cross_fit = view.solution.cross_fits.on(None, view.problem.seed)
    data, chances = cross_fit.data, held_out_survival(cross_fit, view.solution.d, time)
    failed = (data.response.codes > 0) & (data.response.values[:, 1] <= time)
    if not failed.any():
        raise KdrstatError(f"There is no event by time {time:g}. Give a later time.")
    found = []
    for rows in _bins(chances, failed, data.weights):
        share, error = survival_with_error(part := data.take(rows), time)
        size = share * (1 - share) / error**2 if 0 < share < 1 and error else part.size
        found.append((mean(chances[rows], part.weights), share, size))
    axes = panels(ax, 1, 1, (3.8, 3.6))
    _draw(axes[0, 0], *np.array(found).T)
    label(axes[0, 0], "Held-out survival", "Kaplan-Meier, 95% interval", f"At time {time:g}")
    return drawn(axes)


def calibration_plot(view: PlottedRows, time: Any, ax: Any) -> Any:
    """A censored response is judged by default at the median of its follow-up times."""
    data, times = view.problem.data, checked_time(view.problem, view.solution, time)
    if view.outcome.classes:
        return _of_classes(view, ax)
    if view.solution.forecast.horizon is None:
        raise KdrstatError("This fit has no probabilities to calibrate. Use plot('residuals').")
    median = np.quantile(
        data.response.values[:, 1], 0.5, weights=data.weights, method="inverted_cdf"
    )
    return _of_survival(view, float(median if times is None else times[0]), ax)
