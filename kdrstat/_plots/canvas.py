"""Axes, colours and labels that every plot shares."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from kdrstat.exceptions import KdrstatError

# These colours stay apart under the common kinds of colour blindness.
# None stands for black, or whatever the style writes with.
_OKABE_ITO = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", None)
_TOL = ("#999933", "#AA4499", "#888888")
_COLOURS = _OKABE_ITO + _TOL
MARKERS = "o^sDvP<X>*p"
GREY = "#666666"


def ink(ax: Any) -> Any:
    """The colour of the axes' own text, which shows on their background in any style."""
    return ax.xaxis.label.get_color()


def colour(ax: Any, k: int) -> Any:
    return _COLOURS[k % len(_COLOURS)] or ink(ax)


def panels(ax: Any, n_rows: int, n_columns: int, size: tuple[float, float], **shared: Any) -> Any:
    """A grid of the caller's axes, or of new ones of the given size each."""
    if ax is None:
        import matplotlib.pyplot as plt

        figsize = (size[0] * n_columns + 0.6, size[1] * n_rows + 0.3)
        options: dict[str, Any] = {"figsize": figsize, "layout": "constrained", "squeeze": False}
        axes = plt.subplots(n_rows, n_columns, **options, **shared)[1]
        for each in axes.flat:
            each.spines[["top", "right"]].set_visible(False)
            each.locator_params(nbins=6, steps=[1, 2, 5, 10])
        return axes
    if np.size(ax) != n_rows * n_columns:
        raise KdrstatError(
            f"This plot has {n_rows} x {n_columns} panels. Pass that many axes as ax, or none."
        )
    return np.reshape(ax, (n_rows, n_columns))


def _close_if_inline(figure: Any, **formats: Any) -> None:
    import matplotlib.pyplot as plt

    if "inline" in plt.get_backend() and figure is figure.figure:
        plt.close(figure)


def drawn(axes: Any) -> Any:
    """The axes of a plot with one panel, and otherwise the figure."""
    if axes.size == 1:
        return axes.flat[0]
    figure = axes.flat[0].figure
    # A notebook shows a cell's value and then every open figure. IPython calls this hook as it
    # shows the value, so the figure appears once.
    figure._repr_mimebundle_ = partial(_close_if_inline, figure)
    return figure


def rug(ax: Any, values: Any) -> None:
    along = ax.get_xaxis_transform()
    ax.vlines(values, 0, 0.03, transform=along, color=ink(ax), alpha=0.35, linewidth=0.6)


def label(ax: Any, x: str = "", y: str = "", title: str = "") -> None:
    for write, text in ((ax.set_xlabel, x), (ax.set_ylabel, y), (ax.set_title, title)):
        if text:
            write(text, parse_math=False)


def legend(
    owner: Any, handles: Sequence[Any], names: Sequence[str], title: str, **place: Any
) -> None:
    # The names are set afterwards, as matplotlib drops one that starts with an underscore.
    box = owner.legend(handles, ["-"] * len(names), frameon=False, **place)
    box.set_title(title)
    for handle in box.legend_handles:
        if hasattr(handle, "set_sizes"):
            handle.set(sizes=[36], alpha=1)
    box.get_title().set_parse_math(False)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def legend_beside(ax: Any, handles: Sequence[Any], names: Sequence[str], title: str = "") -> None:
    columns = 1 + (len(names) - 1) // 12
    legend(ax, handles, names, title, loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)
