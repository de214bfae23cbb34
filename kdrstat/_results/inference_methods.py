"""A fit's summary, stability, dimension, intervals and tests."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from kdrstat._checks import flag, proportion, warn, whole_number
from kdrstat._inference.analysis import analyse
from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.dimension.criteria import choose_dimension
from kdrstat._inference.dimension.sufficiency import sufficiency_test
from kdrstat._inference.terms.loading_tests import loading_tests
from kdrstat._report.hypothesis_report import sufficiency_document
from kdrstat._report.loading_report import interval_table, long_table
from kdrstat._report.notes import WEAK_SIGNAL
from kdrstat._report.summary_report import summary_document, summary_tables
from kdrstat._results.dimension import Dimension
from kdrstat._results.fit_attributes import FitAttributes
from kdrstat._results.hypothesis import TestResult
from kdrstat._results.stability import Stability
from kdrstat._results.summary import LazyTables, Summary
from kdrstat._row_caps import LARGE_CROSS_FIT_ROWS
from kdrstat._runtime.parallel import long_work
from kdrstat._tables.term_tables import drop1_table


class InferenceMethods(FitAttributes):
    @long_work
    def summary(
        self,
        *,
        bootstrap: int | str = "auto",
        dimension: bool = True,
        compare: bool = True,
        effects: bool = False,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> Summary:
        """The directions, their number and stability, and how they predict beside other methods.

        Parameters
        ----------
        bootstrap : int or "auto"
            The number of resamples. For KDR, "auto" takes 50 that keep the fit's tuning, with a
            correction; a number redoes everything.
        dimension : bool
            Whether to cross-validate d.
        compare : bool
            Whether to cross-validate this fit and the other methods.
        effects : bool
            Whether to print the largest average effects.
        rng : int or numpy.random.Generator, optional
            By default the fit's own.
        n_jobs : int, optional
            joblib workers; -1 is all cores. The result does not depend on it.

        Returns
        -------
        Summary
            It prints as a report, and holds its tables as DataFrames.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> quick = fit.summary(bootstrap=0, dimension=False, compare=False)
        >>> quick.directions.columns.tolist()
        ['Dir1', 'Dir1_se', 'Dir1_std', 'drop_pvalue']
        """
        bootstrap = 0 if bootstrap is False else bootstrap
        count = None if bootstrap is True or bootstrap == "auto" else bootstrap
        problem, solution, seed = self._problem, self._solution, self._seed(rng)
        found = analyse(
            solution,
            self._chosen if seed == problem.seed else None,
            n_resamples=None if count is None else whole_number("bootstrap", count, 0),
            dimension=dimension,
            compare=compare,
            seed=seed,
            n_jobs=n_jobs,
        )
        tables = LazyTables(summary_tables(problem, solution, found))
        printed = tables["effects"] if flag("effects", effects) else None
        report = summary_document(problem, solution, found, printed, self._chosen is not None)
        return Summary(report, tables)

    @long_work
    def bootstrap(
        self, n_resamples: int = 200, *, rng: Any = None, n_jobs: int | None = None
    ) -> Stability:
        """Refit on rows drawn with replacement, within classes and groups.

        Under a design, whole clusters or blocks of a series are drawn.

        Parameters
        ----------
        n_resamples : int
            The number of refits.
        rng : int or numpy.random.Generator, optional
            By default the fit's own.
        n_jobs : int, optional
            joblib workers; -1 is all cores. The result does not depend on it.

        Returns
        -------
        Stability
            With `table`, `radius()`, `conf_int()` and `plot()`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> bool(fit.bootstrap(5).angles["Dir1"].max() < 5)
        True
        """
        found = bootstrap(self._solution, n_resamples, self._seed(rng), n_jobs)
        return Stability(self._problem, self._solution, found)

    @long_work
    def select_dimension(
        self,
        *,
        criterion: str = "cv",
        max_d: int | None = None,
        n_resamples: int = 200,
        max_rows: int = LARGE_CROSS_FIT_ROWS,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> Dimension:
        """Choose the number of directions, with this fit's method and options.

        Parameters
        ----------
        criterion, max_d, n_resamples, max_rows
            As in `kdrstat.select_dimension`.
        rng : int or numpy.random.Generator, optional
            By default the fit's own.
        n_jobs : int, optional
            joblib workers; -1 is all cores. The result does not depend on it.

        Returns
        -------
        Dimension
            With `d`, `plausible`, `table` and `plot()`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.select_dimension(max_d=2).table.index.tolist()
        [0, 1, 2]
        """
        choice = choose_dimension(
            self._solution.cross_fits,
            self._seed(rng),
            criterion=criterion,
            max_d=max_d,
            n_resamples=n_resamples,
            max_rows=max_rows,
            n_jobs=n_jobs,
        )
        return Dimension(choice, self._problem.formula)

    @long_work
    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """The loadings with standard errors, tests and intervals.

        `loading` is the fitted value, as in `directions`. `estimate` has KDR's shrinkage undone,
        and the other columns are about it. With one direction, a loading has the p-value of
        `drop1()`. Other methods have the errors of `bootstrap()`.
        A basis is defined only up to rotation: the intervals are for the basis of the true subspace
        whose scores are nearest to the fitted scores. In a sparse fit they allow for the selection,
        and a dropped term has none.

        Parameters
        ----------
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            A row for each direction and predictor.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.tidy().columns[2:].tolist()
        ['loading', 'estimate', 'std_error', 'statistic', 'pvalue', 'lower', 'upper']
        """
        solution = self._solution
        if solution.is_weak:
            warn(WEAK_SIGNAL)
        tests = loading_tests(solution, self._problem.seed, proportion("level", level))
        return long_table(self._problem.blueprint, solution.basis, **tests._asdict())

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """The intervals of `tidy`.

        Parameters
        ----------
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            The columns `lower` and `upper`, by direction and term.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> bool(fit.conf_int().loc[("Dir1", "log(SSF)"), "upper"] < 0)
        True
        """
        return interval_table(self.tidy(level))

    @long_work
    def drop1(
        self, terms: Sequence[str] | None = None, *, d: int | None = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Test that each term, or each group of terms, can be left out.

        KDR has score tests under the fit without the term, and Cox has Wald's. SIR, SAVE and IRE
        have Cook's coordinate tests, and the other methods a conditional independence test. A
        sparse fit tests each term given the significant ones, and allows for their selection.

        Parameters
        ----------
        terms : list of str, optional
            Such as ``["a + b", "c"]``, which tests a and b together. By default each term, and
            each region of a spectrum.
        d : int, optional
            A working dimension, for SIR.
        n_jobs : int, optional
            joblib workers; -1 is all cores. The result does not depend on it.

        Returns
        -------
        DataFrame
            With `statistic`, `pvalue` and Holm's `pvalue_adjusted`. `pvalue_dr` is R's figure
            for SIR, SAVE and IRE, which is often too small.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.drop1(["Wt + Ht", "log(SSF)"])["df"].tolist()
        [2, 1]
        """
        return drop1_table(self._problem.blueprint, self._solution, terms, d, n_jobs)

    @long_work
    def sufficiency_test(self) -> TestResult:
        """Test that the response is independent of the predictors, given the scores.

        Returns
        -------
        TestResult
            A small `pvalue` says that more directions are needed.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.sufficiency_test().n_obs
        202
        """
        found = sufficiency_test(self._problem.data, self._solution.model)
        n_obs = found.subsample or self.n_obs
        report = sufficiency_document(self._problem, self.d, found, n_obs)
        return TestResult(found.statistic, found.pvalue, n_obs, found.null, report)
