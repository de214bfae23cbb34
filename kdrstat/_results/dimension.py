"""The chosen number of directions, and the evidence for it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from kdrstat._inference.dimension.criteria import DimensionChoice
from kdrstat._plots.resampling_plots import plot_dimension
from kdrstat._report.dimension_report import dimension_document, dimension_table
from kdrstat._report.document import Document, Printable
from kdrstat._stored import Stored


@dataclass(frozen=True, repr=False, eq=False)
class Dimension(Printable, Stored):
    """`d` directions, chosen by `criterion`. 0 means that no dependence was found.

    Attributes
    ----------
    d : int
    plausible : list of int
        The values of d whose held-out loss is within two standard errors, or 5%, of the best,
        and 0 unless independence is rejected. Under other criteria, only `d`.
    criterion : str
    table : DataFrame
        The criterion for each d from 0 up.

    Examples
    --------
    >>> from kdrstat import datasets, sdr
    >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
    >>> fit.select_dimension(criterion="test").d
    2
    """

    _choice: DimensionChoice
    _formula: str

    @property
    def d(self) -> int:
        return self._choice.d

    @property
    def plausible(self) -> list[int]:
        """The values that held-out rows cannot tell from the best; only `d` for other criteria."""
        return list(self._choice.plausible)

    @property
    def criterion(self) -> str:
        return self._choice.criterion

    @property
    def table(self) -> pd.DataFrame:
        """A row for each d from 0 up."""
        return dimension_table(self._choice)

    def plot(self, ax: Any = None) -> Any:
        """The criterion against d, with the choice marked.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes

        Examples
        --------
        >>> from kdrstat import datasets, sdr
        >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
        >>> fit.select_dimension(criterion="test").plot().get_xlabel()
        'Number of directions, d'
        """
        return plot_dimension(self._choice, ax)

    def _document(self) -> Document:
        return dimension_document(self._formula, self._choice)
