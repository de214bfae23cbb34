"""The terms that matter, at a false discovery rate."""

from dataclasses import dataclass

import pandas as pd

from kdrstat._frame.problem import Problem
from kdrstat._inference.terms.false_discoveries import Discoveries
from kdrstat._report.document import Document, Printable
from kdrstat._report.selection_report import discovery_document, discovery_table
from kdrstat._stored import Stored


@dataclass(frozen=True, repr=False, eq=False)
class TermSelection(Printable, Stored):
    """What `select_terms` found.

    Attributes
    ----------
    selected : list of str
    table : DataFrame

    Examples
    --------
    >>> from kdrstat import datasets, select_terms
    >>> select_terms("LBM ~ Wt + SSF + WCC", datasets.load("ais"), d=1).selected
    ['Wt', 'SSF']
    """

    _table: pd.DataFrame
    _report: Document

    @property
    def selected(self) -> list[str]:
        """The names of the terms, in the formula's order."""
        return self.table.query("selected").index.tolist()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each term: `statistic`, `df`, `pvalue`, `pvalue_adjusted` and `selected`.

        `pvalue_adjusted` is the least false discovery rate at which the term is selected.
        """
        return self._table.copy()

    def _document(self) -> Document:
        return self._report


def selection_of(problem: Problem, found: Discoveries) -> TermSelection:
    return TermSelection(discovery_table(problem, found), discovery_document(problem, found))
