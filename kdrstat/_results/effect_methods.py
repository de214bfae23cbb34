"""A fit's effects and means in the units of the response, with their intervals."""

from typing import Any

import pandas as pd

from kdrstat._checks import usage
from kdrstat._results.fit_attributes import FitAttributes
from kdrstat._runtime.parallel import long_work
from kdrstat._tables.effect_tables import Averages, contrast_table, effects_table
from kdrstat._tables.importance_table import importance_table
from kdrstat._tables.mean_tables import mean_intervals


class EffectMethods(FitAttributes):
    @usage("Write fit.effects(), or fit.effects(['age', 'sex'], by='site').")
    @long_work
    def effects(
        self,
        terms: Any = None,
        *,
        by: Any = None,
        time: float | None = None,
        horizon: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each variable's average slope, or its average difference from its baseline level.

        The effect is on the mean, on the probability of a class (of two, the second), or on the
        restricted mean of a censored time. It is averaged over the fitted rows, and corrected for
        the fit's shrinkage, so it holds also at d = 0 and for a term that a sparse fit dropped.

        Parameters
        ----------
        terms : str, list of str or dict, optional
            Columns of the table, however the formula uses them; by default all that it does.
            ``{"area": 100}`` asks for the slope per 100 units.
        by : column name, list of them or vector, optional
            Averages within each of these groups.
        time : float, optional
            For a censored response: the effect on the chance of outlasting this time. For
            competing risks it is on each cause's incidence then, by default at the horizon.
        horizon : float, optional
            For a censored response: the time up to which the mean is restricted. By default it
            is the 90th percentile of the follow-up times.
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            `term`, `contrast`, any groups, `outcome` if there are several or it is a time, and
            then `estimate`, `std_error`, `pvalue`, `lower`, `upper` and the degrees of freedom
            `df`. Counts also have the rate `ratio`, with `ratio_lower`, `ratio_upper` and
            `ratio_pvalue`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> fit = kdr("LBM ~ log(Wt) + log(SSF) + Sex", datasets.load("ais"), d=1)
        >>> fit.effects("Wt")[["term", "contrast", "estimate"]].round(1)
          term contrast  estimate
        0   Wt    slope       0.9
        """
        averages = Averages(self._problem, self._solution, time, by, horizon)
        return effects_table(averages, terms, level)

    @usage("Write fit.contrast_means({'age': 60}, {'age': 40}).")
    @long_work
    def contrast_means(
        self,
        a: Any,
        b: Any,
        *,
        by: Any = None,
        time: float | None = None,
        horizon: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The average prediction with every row set to `a`, less that with every row set to `b`.

        Parameters
        ----------
        a, b : dict
            A value for each of some variables. The others stay as they were observed.
        by, time, horizon, level
            As in `effects`.

        Returns
        -------
        DataFrame
            As from `effects`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> fit = kdr("LBM ~ log(Wt) + log(SSF) + Sex", datasets.load("ais"), d=1)
        >>> fit.contrast_means({"Wt": 80}, {"Wt": 70})["estimate"].round().tolist()
        [9.0]
        """
        averages = Averages(self._problem, self._solution, time, by, horizon)
        return contrast_table(averages, a, b, level)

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
