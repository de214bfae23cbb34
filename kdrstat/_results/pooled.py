"""Fits to several imputations of one table, joined by Rubin's rules."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from kdrstat._checks import flag, one_of, proportion
from kdrstat._families.outcomes import Outcomes
from kdrstat._frame.dask.dask_problem import refusal
from kdrstat._frame.problem import Problem
from kdrstat._inference.pooling import (
    PooledEstimates,
    angles_to,
    column_increases,
    combined_loadings,
    common_solution,
    mean_limits,
)
from kdrstat._inference.solution import Solution
from kdrstat._plots.fit_plots import OF_AVERAGES
from kdrstat._report import pooled_report
from kdrstat._report.directions_report import directions_sections
from kdrstat._report.document import Document, Printable
from kdrstat._report.findings import term_finding
from kdrstat._report.largest_effects import effects_sections, largest_effects
from kdrstat._report.loading_report import by_predictor
from kdrstat._report.summary_report import Tables
from kdrstat._results.average_methods import AverageMethods
from kdrstat._results.fit import Fit
from kdrstat._results.summary import LazyTables, Summary
from kdrstat._runtime.caching import cached_property
from kdrstat._runtime.parallel import long_work
from kdrstat._stored import Stored
from kdrstat.exceptions import KdrstatError


@dataclass(frozen=True, repr=False, eq=False)
class Pooled(Printable, Stored, AverageMethods):
    """What `pool` returns. Its tables add `df` and `fmi`, the fraction of missing information.

    Attributes
    ----------
    directions : DataFrame
    angles : Series
    fits : tuple of Fit

    Examples
    --------
    >>> from kdrstat import datasets, kdr, pool
    >>> ais = datasets.load("ais")
    >>> pooled = pool(kdr("LBM ~ Wt + Ht", ais.replace({"Ht": {195.9: h}}), 1) for h in (180, 190))
    >>> pooled.d, pooled.n_obs, len(pooled.fits), bool(pooled.angles.max() < 1)
    (1, 202, 2, True)
    """

    _fits: tuple[Fit, ...]

    @property
    def _problem(self) -> Problem:
        return self._fits[0]._problem

    @property
    def _solutions(self) -> list[Solution]:
        return [fit._solution for fit in self._fits]

    @property
    def _fitted(self) -> list[tuple[Problem, Solution]]:
        return [(fit._problem, fit._solution) for fit in self._fits]

    @cached_property
    def _common(self) -> Solution:
        return common_solution(self._solutions)

    @cached_property
    def _loadings(self) -> PooledEstimates:
        seeds = [fit._problem.seed for fit in self._fits]
        return combined_loadings(self._common, self._solutions, seeds)

    @property
    def fits(self) -> tuple[Fit, ...]:
        """The fit to each imputation."""
        return self._fits

    @property
    def d(self) -> int:
        """The number of directions."""
        return self._fits[0].d

    @property
    def n_obs(self) -> int:
        """The rows of each table that were used."""
        return self._fits[0].n_obs

    @property
    def directions(self) -> pd.DataFrame:
        """Of the mean subspace: columns of length 1 in own units, with uncorrelated scores."""
        return by_predictor(self._problem.blueprint, self._common.basis)

    @property
    def angles(self) -> pd.Series:
        """For each imputation, the largest angle in degrees from its scores to the pooled ones."""
        index = pd.RangeIndex(len(self._fits), name="imputation")
        return pd.Series(angles_to(self._common, self._solutions), index, name="angle")

    @long_work
    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """The pooled loadings, with standard errors, tests and intervals.

        Each fit's basis is turned, within its own subspace, to the pooled one. A term that a sparse
        fit dropped has no standard error, and the others' do not allow for the selection.

        Parameters
        ----------
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            As from `Fit.tidy`, with `df` and `fmi`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr, pool
        >>> ais = datasets.load("ais")
        >>> fits = [kdr("LBM ~ Wt + Ht", ais.replace({"Ht": {195.9: h}}), 1) for h in (180, 190)]
        >>> pool(fits).tidy().columns[-4:].tolist()
        ['lower', 'upper', 'df', 'fmi']
        """
        level = proportion("level", level)
        return pooled_report.loading_table(self._problem, self._common, self._loadings, level)

    def _each(self, ask: Callable[[Fit], Any], new: Any = None, time: Any = None) -> list[Any]:
        if is_dask_dataframe(new):
            raise refusal("A pooled prediction", "Pass it one partition at a time")
        if time is None:
            self._require_one_horizon()
        return [ask(fit) for fit in self._fits]

    def _mean(self, ask: Callable[[Fit], Any], new: Any, time: Any = None) -> Any:
        first, *others = self._each(ask, new, time)
        return (first + sum(each.to_numpy() for each in others)) / len(self._fits)

    def _outcomes(self) -> list[Outcomes]:
        return [each.outcomes for each in self._solutions]

    def _with_freedom(self, tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
        pairs = zip(tables, self._solutions, strict=True)
        return [table.assign(df=each.data.design.freedom) for table, each in pairs]

    @long_work
    def plot(
        self,
        kind: str = "effects",
        *,
        ax: Any = None,
        terms: Any = None,
        by: Any = None,
        time: float | None = None,
    ) -> Any:
        """Draw the pooled effects.

        Parameters
        ----------
        kind : {"effects", "joint"}
        ax, terms, by, time
            As in `Fit.plot`.

        Returns
        -------
        Axes or Figure

        Examples
        --------
        >>> from kdrstat import datasets, kdr, pool
        >>> ais = datasets.load("ais")
        >>> fits = [kdr("LBM ~ Wt + Ht", ais.replace({"Ht": {195.9: h}}), 1) for h in (180, 190)]
        >>> pool(fits).plot(terms="Wt").get_xlabel()
        'Wt'
        """
        draw = OF_AVERAGES[one_of("kind", kind, OF_AVERAGES)]
        return draw(self._averages(by, time), terms, ax)

    @long_work
    def average_effect(self, level: float = 0.95) -> pd.DataFrame:
        """For fits with a treatment, each arm's average effect, pooled by Rubin's rules.

        Parameters
        ----------
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            As from `Fit.average_effect`, with `df` and `fmi`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr, pool
        >>> gbsg = datasets.load("gbsg")[:200]
        >>> tables = [gbsg.replace({"nodes": {9: count}}) for count in (7, 11)]
        >>> fits = [kdr("status ~ nodes", t, 1, treatment="hormon") for t in tables]
        >>> pool(fits).average_effect()["contrast"].tolist()
        ['1 - 0']
        """
        tables = self._with_freedom([fit.average_effect() for fit in self._fits])
        # The means of such a fit are the effects themselves.
        return pooled_report.treatment_table(
            tables, mean_limits(self._outcomes()), proportion("level", level)
        )

    @long_work
    def drop1(
        self, terms: Sequence[str] | None = None, *, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Test that each term, or each group of terms, can be left out.

        The fits' own tests are averaged into an F test, which allows for the variance that the
        imputations add to the term's loadings. Where the signal is too weak for those, or a sparse
        fit dropped the term, the spread of the tests themselves is used, with less power.

        Parameters
        ----------
        terms, n_jobs
            As in `Fit.drop1`.

        Returns
        -------
        DataFrame
            `statistic`, `df`, `df_denominator`, `pvalue`, `fmi` and Holm's `pvalue_adjusted`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr, pool
        >>> ais = datasets.load("ais")
        >>> fits = [kdr("LBM ~ Wt + Ht", ais.replace({"Ht": {195.9: h}}), 1) for h in (180, 190)]
        >>> bool(pool(fits).drop1().loc["Wt", "pvalue"] < 0.01)
        True
        """
        tables = [fit.drop1(terms, n_jobs=n_jobs) for fit in self._fits]
        increases = column_increases(self._loadings, self._solutions)
        return pooled_report.drop1_table(self._problem, tables, terms is not None, increases)

    @long_work
    def predict(self, new: Any = None, *, unseen: str = "raise") -> pd.Series | pd.DataFrame:
        """The mean of the fits' predictions, or the class with the highest mean probability.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the formula's predictors; by default each fit's own completed ones.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fits have not seen.

        Returns
        -------
        Series or DataFrame
            A DataFrame if there are several responses.

        Examples
        --------
        >>> from kdrstat import datasets, kdr, pool
        >>> ais = datasets.load("ais")
        >>> fits = [kdr("LBM ~ Wt + Ht", ais.replace({"Ht": {195.9: h}}), 1) for h in (180, 190)]
        >>> pool(fits).predict(ais[:3]).shape
        (3,)
        """
        if not self._problem.response.levels:
            return self._mean(lambda fit: fit.predict(new, unseen=unseen), new)
        shares = self.predict_proba(new, unseen=unseen)
        labels = shares.fillna(0).idxmax(axis=1).where(shares.notna().all(axis=1).to_numpy())
        if not (names := self._problem.response.numeric_names):
            return labels.rename(self._problem.response.label)
        means = self._mean(lambda fit: fit.predict(new, unseen=unseen)[names], new)
        return means.assign(**{"class": labels.array})

    @long_work
    def predict_proba(self, new: Any = None, *, unseen: str = "raise") -> pd.DataFrame:
        """The mean of the fits' probabilities of each class.

        Parameters
        ----------
        new, unseen
            As in `predict`.

        Returns
        -------
        DataFrame
            A column for each class.

        Examples
        --------
        >>> from kdrstat import datasets, kdr, pool
        >>> ais = datasets.load("ais")
        >>> fits = [kdr("Sex ~ Wt + Ht", ais.replace({"Ht": {195.9: h}}), 1) for h in (180, 190)]
        >>> pool(fits).predict_proba(ais[:3]).shape
        (3, 2)
        """
        return self._mean(lambda fit: fit.predict_proba(new, unseen=unseen), new)

    @long_work
    def predict_survival(self, new: Any, times: Any, *, unseen: str = "raise") -> pd.DataFrame:
        """For a censored response, the mean of the fits' chances of outlasting each time.

        Parameters
        ----------
        new, times, unseen
            As in `Fit.predict_survival`.

        Returns
        -------
        DataFrame
            A column for each time.

        Examples
        --------
        >>> from kdrstat import datasets, pool, sdr
        >>> gbsg = datasets.load("gbsg")[:200]
        >>> tables = [gbsg.replace({"age": {49: age}}) for age in (45, 55)]
        >>> fits = [sdr("Surv(rfstime, status) ~ age + nodes", t, 1, method="cox") for t in tables]
        >>> pool(fits).predict_survival(gbsg[:3], [365, 1825]).shape
        (3, 2)
        """
        return self._mean(lambda fit: fit.predict_survival(new, times, unseen=unseen), new, times)

    @long_work
    def predict_mean(
        self, new: Any = None, level: float = 0.95, *, unseen: str = "raise"
    ) -> pd.DataFrame:
        """The mean, the probability or the restricted mean time, with its pooled interval.

        Parameters
        ----------
        new, unseen
            As in `predict`.
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            As from `Fit.predict_mean`, with `df` and `fmi`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr, pool
        >>> ais = datasets.load("ais")
        >>> fits = [kdr("LBM ~ Wt + Ht", ais.replace({"Ht": {195.9: h}}), 1) for h in (180, 190)]
        >>> pool(fits).predict_mean(ais[:3]).shape
        (3, 7)
        """
        tables = self._with_freedom(self._each(lambda f: f.predict_mean(new, unseen=unseen), new))
        outcomes = self._outcomes()
        return pooled_report.mean_table(
            tables, outcomes[0]._replace(bounds=mean_limits(outcomes)), proportion("level", level)
        )

    @long_work
    def summary(self, *, effects: bool = False) -> Summary:
        """The directions with their tests, and how far the imputations differ.

        Parameters
        ----------
        effects : bool
            Whether to print the largest average effects.

        Returns
        -------
        Summary
            It prints as a report. Of its tables it has only `effects` and `directions`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr, pool
        >>> ais = datasets.load("ais")
        >>> fits = [kdr("LBM ~ Wt + Ht", ais.replace({"Ht": {195.9: h}}), 1) for h in (180, 190)]
        >>> pool(fits).summary().directions.columns.tolist()
        ['Dir1', 'Dir1_se', 'Dir1_std', 'drop_pvalue', 'Dir1_fmi']
        """
        problem, common, report = self._problem, self._common, self._document()
        makers: Tables = {"effects": self._largest_effects}
        if self.d:
            tests = self.drop1()["pvalue"].to_numpy()
            pvalues, regions = np.split(tests, [len(problem.blueprint.term_labels)])
            parts = problem, common, self._loadings, pvalues
            makers["directions"] = partial(pooled_report.directions_table, *parts)
            report = replace(
                report,
                findings=[*filter(None, [term_finding(problem, common, pvalues)])],
                sections=directions_sections(problem.blueprint, common, pvalues, regions),
                notes=[*report.notes, *pooled_report.pooled_notes(self._loadings, self._solutions)],
            )
        tables = LazyTables(makers)
        if flag("effects", effects):
            added = effects_sections(self._averages()[0], tables["effects"])
            report = replace(report, sections=[*report.sections, *added])
        return Summary(report, tables)

    def _largest_effects(self) -> pd.DataFrame | None:
        with suppress(KdrstatError):
            return largest_effects(self._averages())
        return None

    def _document(self) -> Document:
        return pooled_report.pooled_document(self._problem, self._common, self.angles.to_numpy())
