"""A fit's effects, means and importances, with their intervals."""

from typing import Any

import pandas as pd

from kdrstat._checks import usage
from kdrstat._frame.problem import Problem
from kdrstat._inference.solution import Solution
from kdrstat._results.average_methods import AverageMethods
from kdrstat._results.fit_attributes import FitAttributes
from kdrstat._runtime.parallel import long_work
from kdrstat._tables.importance_table import importance_table
from kdrstat._tables.mean_tables import mean_intervals


class EffectMethods(FitAttributes, AverageMethods):
    @property
    def _fitted(self) -> list[tuple[Problem, Solution]]:
        return [(self._problem, self._solution)]

    @usage("Write fit.predict_mean(table, level=0.95).")
    @long_work
    def predict_mean(
        self, new: Any = None, level: float = 0.95, *, unseen: str = "raise"
    ) -> pd.DataFrame:
        """The mean, the probability or the restricted mean time, with its confidence interval.

        The interval allows for the directions being estimated. For a new observation and not its
        mean, use `predict_interval`.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the formula's predictors; by default the fitted ones. A row that lacks a
            predictor gives NaN. A Dask table gives a lazy result.
        level : float
            The confidence level.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fit has not seen.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `pvalue` (against 0), `lower` and `upper`, on the index of
            `new`. With several responses or over two classes, a row for each `outcome`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.predict_mean(ais[:3])["estimate"].round().tolist()
        [63.0, 59.0, 54.0]
        """
        return mean_intervals(self._problem, self._solution, new, level, unseen)

    @long_work
    def importance(
        self, terms: Any = None, *, level: float = 0.95, rng: Any = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """For each variable, the share of the held-out skill that is lost without it.

        In each fold the scores are predicted from the other variables, and the link is fitted
        again. Skill is the fall in squared error, or in log loss for classes and censored times.
        A variable that others can replace loses little, so the shares need not sum to 1.

        Parameters
        ----------
        terms : str or list of str, optional
            Columns of the table; by default all that the formula uses.
        level : float
            The confidence level.
        rng : int or numpy.random.Generator, optional
            By default the fit's own.
        n_jobs : int, optional
            joblib workers; -1 is all cores. The result does not depend on it.

        Returns
        -------
        DataFrame
            `term`, `estimate`, `std_error`, `pvalue`, `lower` and `upper`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> fit = kdr("LBM ~ Wt + Ht", datasets.load("ais"), d=1)
        >>> fit.importance().set_index("term")["estimate"].idxmax()
        'Wt'
        """
        seed = self._seed(rng)
        return importance_table(self._problem, self._solution, terms, level, seed, n_jobs)
