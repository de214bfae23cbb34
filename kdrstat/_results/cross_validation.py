"""What a fit predicts for rows that it has not seen."""

from dataclasses import dataclass

import pandas as pd

from kdrstat._frame.problem import Problem
from kdrstat._inference.cross_fit import HeldOut
from kdrstat._inference.performance.held_out_measures import performance
from kdrstat._inference.solution import Solution
from kdrstat._report.document import Document, Printable
from kdrstat._report.notes import fit_title
from kdrstat._report.performance_report import performance_section, performance_table
from kdrstat._stored import Stored
from kdrstat._tables.predictions import (
    held_out_predictions,
    held_out_probabilities,
    held_out_scores,
)


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Printable, Stored):
    """Each row's scores and predictions from a fit without its fold.

    Attributes
    ----------
    scores : DataFrame
        On the table's index. Each fold's directions are turned to match the fit's.
    predictions : Series or DataFrame
        As from `Fit.predict`.
    probabilities : DataFrame
        As from `Fit.predict_proba`, if the response has classes.
    table : DataFrame
        The `estimate` and `se` of RMSE and R^2; of accuracy, log loss and AUC; or of the
        concordance. With several classes, AUC is the mean over each class against the rest.
        AUC and concordance pair only rows of one fold.

    Examples
    --------
    >>> from kdrstat import datasets, kdr
    >>> held_out = kdr("Status ~ .", datasets.load("banknote"), d=1).cross_validate()
    >>> held_out.table.index.tolist()
    ['accuracy', 'log loss', 'AUC']
    >>> held_out.scores.shape
    (200, 1)
    """

    _problem: Problem
    _solution: Solution
    _held_out: HeldOut

    @property
    def scores(self) -> pd.DataFrame:
        return held_out_scores(self._problem, self._solution, self._held_out)

    @property
    def predictions(self) -> pd.Series | pd.DataFrame:
        return held_out_predictions(self._problem, self._held_out)

    @property
    def probabilities(self) -> pd.DataFrame:
        return held_out_probabilities(self._problem, self._held_out)

    @property
    def table(self) -> pd.DataFrame:
        return performance_table(performance(self._held_out), self._problem.response)

    def _document(self) -> Document:
        title = fit_title(self._problem, self._solution)
        return Document(title, sections=[performance_section(self.table)])
