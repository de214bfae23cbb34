"""The summary of a fit, as data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import pandas as pd

from kdrstat._report.document import Document, Printable
from kdrstat._runtime.parallel import long_work
from kdrstat._stored import Stored


class LazyTables(Mapping[str, pd.DataFrame | None]):
    """Tables that are computed when first asked for, or when the summary is pickled."""

    def __init__(self, makers: Mapping[str, Callable[[], pd.DataFrame | None]]) -> None:
        self._makers = {name: cache(long_work(make)) for name, make in makers.items()}

    def __getitem__(self, name: str) -> pd.DataFrame | None:
        return self._makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Printable, Stored):
    """Prints as a report. Its tables are DataFrames, or None for a part that was left out.

    Attributes
    ----------
    performance : DataFrame
        Held-out measures, as in `CrossValidation.table`, beside those of the `overall_mean` and
        of a `linear` model.
    effects : DataFrame
        The largest rows of `Fit.effects`. Only `summary(effects=True)` prints them.
    directions : DataFrame
        Every predictor's loadings, standard errors, standardised loadings and `drop1` p-value.
    curves : DataFrame
        For each term in `s()`, which `directions` leaves out: its effective degrees of freedom,
        its share of each direction, whether it is straight, and its p-values.
    stability, dimension : DataFrame
        As the tables of `Stability` and `Dimension`.
    comparison : DataFrame
        As the table of `Comparison`, with each method's paired `difference` from the fit, in the
        measure that is printed, and its `lower` and `upper` ends.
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
    _tables: Mapping[str, pd.DataFrame | None]

    def _table(self, name: str) -> pd.DataFrame | None:
        return None if (table := self._tables.get(name)) is None else table.copy()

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
