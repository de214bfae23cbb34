"""A fit's scores and predictions for new rows, and for held-out ones."""

from typing import Any

import pandas as pd

from kdrstat._checks import usage
from kdrstat._frame.dask.dask_problem import refusal
from kdrstat._inference.cross_fit import HeldOut
from kdrstat._results.cross_validation import CrossValidation
from kdrstat._results.fit_attributes import FitAttributes
from kdrstat._runtime.parallel import checked_jobs, long_work
from kdrstat._tables import predictions
from kdrstat._tables.mean_tables import survival_bands


class PredictionMethods(FitAttributes):
    @usage("Write fit.transform(table), or fit.transform(new=table).")
    def transform(self, new: Any, *, unseen: str = "raise") -> pd.DataFrame:
        """The scores of new rows: their centred predictors times the directions.

        Parameters
        ----------
        new : DataFrame
            Rows with the formula's predictors. A row that lacks one gives NaN.
            A Dask table gives a lazy result.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fit has not seen.

        Returns
        -------
        DataFrame
            A column for each direction, on the index of `new`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.transform(ais[:3]).shape
        (3, 1)
        """
        return predictions.scores_of(self._problem, self._solution, new, unseen)

    @usage("Write fit.predict(table) or fit.predict(new=table); predict_proba gives probabilities.")
    def predict(self, new: Any = None, *, unseen: str = "raise") -> pd.Series | pd.DataFrame:
        """The mean or the most probable class, by a smooth regression on the scores.

        The methods "linear" and "cox" use their own linear predictor.
        A censored response gives the mean time up to a horizon, which the result's name states.
        New rows far outside the fitted scores bring a warning.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the formula's predictors; by default the fitted ones. A row that lacks a
            predictor gives NaN. A Dask table gives a lazy result.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fit has not seen.

        Returns
        -------
        Series or DataFrame
            A DataFrame if there are several responses.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.predict(ais[:3]).round().tolist()
        [63.0, 59.0, 54.0]
        """
        return predictions.predictions(self._problem, self._solution, new, unseen)

    @usage("Write fit.predict_proba(table), or fit.predict_proba(new=table).")
    def predict_proba(self, new: Any = None, *, unseen: str = "raise") -> pd.DataFrame:
        """The probability of each class, by a smooth logistic or ordinal regression on the scores.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the formula's predictors; by default the fitted ones. A row that lacks a
            predictor gives NaN. A Dask table gives a lazy result.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fit has not seen.

        Returns
        -------
        DataFrame
            A column for each class.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> notes = datasets.load("banknote")
        >>> kdr("Status ~ .", notes, d=1).predict_proba(notes[1:3]).round()
           counterfeit  genuine
        1          0.0      1.0
        2          0.0      1.0
        """
        return predictions.probabilities(self._problem, self._solution, new, unseen)

    @usage("Write fit.predict_survival(table, times=[1, 2, 5]).")
    def predict_survival(
        self, new: Any, times: Any, *, level: float | None = None, unseen: str = "raise"
    ) -> pd.DataFrame:
        """For a censored response, the probability of outlasting each time.

        Parameters
        ----------
        new : DataFrame
            Rows with the formula's predictors. A row that lacks one gives NaN.
            A Dask table gives a lazy result.
        times : list of float
            In the units of the response.
        level : float, optional
            Asks for pointwise confidence bands at this level.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fit has not seen.

        Returns
        -------
        DataFrame
            A column for each time. With `level`, a row for each new row and `time`, with the
            columns of `predict_mean`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> gbsg = datasets.load("gbsg")
        >>> fit = kdr("Surv(rfstime, status) ~ log(nodes) + log1p(pgr)", gbsg[:200], d=1)
        >>> fit.predict_survival(gbsg[:3], times=[365, 1825]).shape
        (3, 2)
        """
        if level is not None:
            return survival_bands(self._problem, self._solution, new, times, level, unseen)
        return predictions.survival_curves(self._problem, self._solution, new, times, unseen)

    @usage("Write fit.predict_incidence(table, times=[1, 2, 5], cause='relapse').")
    def predict_incidence(
        self, new: Any, times: Any, cause: Any, *, unseen: str = "raise"
    ) -> pd.DataFrame:
        """For competing risks, the probability of an event of this cause by each time.

        The incidences of all the causes and `predict_survival` sum to 1.

        Parameters
        ----------
        new : DataFrame
            Rows with the formula's predictors. A row that lacks one gives NaN.
        times : list of float
            In the units of the response.
        cause : object
            A level of the response's factor, other than the first.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fit has not seen.

        Returns
        -------
        DataFrame
            A column for each time.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> mgus = datasets.load("mgus2")
        >>> fit = kdr("Surv(months, cause) ~ age + sex", mgus[:300], d=1)
        >>> fit.predict_incidence(mgus[:3], [60, 120], "death").shape
        (3, 2)
        """
        return predictions.incidence_curves(
            self._problem, self._solution, new, times, cause, unseen
        )

    @usage("Write fit.predict_quantiles(table, q=[0.1, 0.5, 0.9]).")
    def predict_quantiles(self, new: Any, q: Any, *, unseen: str = "raise") -> pd.DataFrame:
        """Quantiles of a numeric or ordered response, given the predictors. They never cross.

        They come from held-out residuals, so they allow for the directions being estimated. For a
        censored time they come from the survival curve, and are infinite beyond its end.
        For an ordered factor they are classes.

        Parameters
        ----------
        new : DataFrame
            Rows with the formula's predictors. A row that lacks one gives NaN.
            A Dask table gives a lazy result.
        q : float or list of float
            Probabilities between 0 and 1.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fit has not seen.

        Returns
        -------
        DataFrame
            A column for each of `q`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.predict_quantiles(ais[:3], [0.1, 0.5, 0.9]).columns.tolist()
        [0.1, 0.5, 0.9]
        """
        return predictions.quantiles(self._problem, self._solution, new, q, unseen)

    @usage("Write fit.predict_interval(table, level=0.9).")
    def predict_interval(
        self, new: Any = None, level: float = 0.9, *, unseen: str = "raise"
    ) -> pd.DataFrame:
        """A prediction interval with equal tails, from `predict_quantiles`.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the formula's predictors; by default the fitted ones. A row that lacks a
            predictor gives NaN. A Dask table gives a lazy result.
        level : float
            The chance that a new response lies within it.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fit has not seen.

        Returns
        -------
        DataFrame
            The columns `lower` and `upper`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais[::2], d=1)
        >>> ends = fit.predict_interval(ais[1::2])
        >>> float(ais["LBM"][1::2].between(ends["lower"], ends["upper"]).mean().round(1))
        0.9
        """
        return predictions.intervals(self._problem, self._solution, new, level, unseen)

    def _held_out(self, rng: Any = None, n_jobs: int | None = None) -> HeldOut:
        if self._problem.census:
            raise refusal("Cross-validation of every row", "Read the figures in summary()")
        return self._solution.cross_fits.on(None, self._seed(rng)).held_out(
            self.d, checked_jobs(n_jobs)
        )

    @long_work
    def cross_validate(self, *, rng: Any = None, n_jobs: int | None = None) -> CrossValidation:
        """Refit without each of five folds, and predict its rows.

        Each refit has this fit's d, and redoes the tuning and any selection of terms. The folds
        keep the classes' shares, and hold out whole clusters or stretches of a series.

        Parameters
        ----------
        rng : int or numpy.random.Generator, optional
            By default the fit's own.
        n_jobs : int, optional
            joblib workers; -1 is all cores. The result does not depend on it.

        Returns
        -------
        CrossValidation
            With `table`, `scores`, `predictions` and `probabilities`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> float(fit.cross_validate().table.loc["R^2", "estimate"].round(2))
        0.99
        """
        return CrossValidation(self._problem, self._solution, self._held_out(rng, n_jobs))
