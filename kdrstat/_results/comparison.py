"""Methods side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pandas as pd

from kdrstat._frame.problem import Problem
from kdrstat._inference.method_comparison import MethodResult
from kdrstat._plots.fit_plots import plot_comparison
from kdrstat._report.comparison_report import (
    comparison_document,
    comparison_table,
    pairwise_angles,
    pairwise_distances,
)
from kdrstat._report.document import Document, Printable
from kdrstat._stored import Stored

# The class `Fit`, whose own method returns a comparison.
FitType = TypeVar("FitType")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable, Stored, Generic[FitType]):
    """Several methods fitted to the same rows, each known by its name in `methods`.

    Attributes
    ----------
    table, distances, angles : DataFrame
    fits : dict

    Examples
    --------
    >>> from kdrstat import datasets, sdr
    >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
    >>> result = fit.compare(methods=["save"], n_resamples=0)
    >>> list(result.fits), result.angles.shape
    (['sir', 'save'], (2, 2))
    """

    _problem: Problem
    _results: list[MethodResult]
    _fits: Mapping[str, FitType]

    @property
    def fits(self) -> dict[str, FitType]:
        """The fit of each method that has one."""
        return dict(self._fits)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method: its `d`, held-out `score` and `se`, `angle` to the first method,
        bootstrap `median_angle`, `seconds`, and a `note` if it could not do as asked."""
        return comparison_table(self._results)

    @property
    def distances(self) -> pd.DataFrame:
        """Frobenius distances between the methods' projectors, as `subspace_distance` gives."""
        return pairwise_distances(self._results)

    @property
    def angles(self) -> pd.DataFrame:
        """The largest principal angles between the methods' scores, in degrees."""
        return pairwise_angles(self._results)

    def plot(self, ax: Any = None) -> Any:
        """Each method's scores, standardised and turned to match the first method's.

        Parameters
        ----------
        ax : array of Axes, optional
            One for each method. The linear baseline has no panel.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from kdrstat import datasets, sdr
        >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
        >>> fit.compare(methods=["save"], n_resamples=0).plot().axes[1].get_title()
        'SAVE'
        """
        return plot_comparison(self._problem, self._results, ax)

    def _document(self) -> Document:
        return comparison_document(self._problem, self._results)
