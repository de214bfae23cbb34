"""The summary of a fit, as data."""

from dataclasses import dataclass

import pandas as pd

from kdrstat._report.document import Document, Printable
from kdrstat._stored import Stored


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Printable, Stored):
    """Prints as a report. Its tables are DataFrames, or None for a part that was left out.

    Attributes
    ----------
    performance : DataFrame
        Held-out measures, as in `CrossValidation.table`, beside those of the `overall_mean` and
        of a `linear` model.
    effects : DataFrame
        The largest rows of `Fit.effects`.
    directions : DataFrame
        Every predictor's loadings, standard errors, standardised loadings and `drop1` p-value.
    curves : DataFrame
        For each term in `s()`, which `directions` leaves out: its effective degrees of freedom,
        its share of each direction, whether it is straight, and its p-values.
    stability, dimension, comparison : DataFrame
        As the tables of `Stability`, `Dimension` and `Comparison`.
    notes : tuple of str
        The findings, and then the notes.

    Examples
    --------
    >>> from kdrstat import datasets, sdr
    >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
    >>> summary = fit.summary(bootstrap=20, dimension=False, compare=False)
    >>> summary.stability.shape, summary.comparison
    ((2, 6), None)
    """

    _report: Document
    _tables: dict[str, pd.DataFrame]

    def _table(self, name: str) -> pd.DataFrame | None:
        return self._tables[name].copy() if name in self._tables else None

    @property
    def performance(self) -> pd.DataFrame | None:
        return self._table("performance")

    @property
    def effects(self) -> pd.DataFrame | None:
        return self._table("effects")

    @property
    def directions(self) -> pd.DataFrame | None:
        return self._table("directions")

    @property
    def curves(self) -> pd.DataFrame | None:
        return self._table("curves")

    @property
    def stability(self) -> pd.DataFrame | None:
        return self._table("stability")

    @property
    def dimension(self) -> pd.DataFrame | None:
        return self._table("dimension")

    @property
    def comparison(self) -> pd.DataFrame | None:
        return self._table("comparison")

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._report.findings, *self._report.notes)

    def _document(self) -> Document:
        return self._report
