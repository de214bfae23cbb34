"""What a fit with a treatment adds: the average effect, each row's, and a test of variation."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import usage, warn
from kdrstat._families.robinson import treated
from kdrstat._inference.dimension.criteria import choose_dimension
from kdrstat._inference.dimension.sufficiency import sufficiency_test
from kdrstat._methods.model import Model
from kdrstat._report.treatment_report import (
    average_table,
    heterogeneity_document,
    lack_of_overlap,
    require_treatment,
)
from kdrstat._results.fit_attributes import FitAttributes
from kdrstat._results.hypothesis import TestResult
from kdrstat._runtime.parallel import long_work
from kdrstat._tables.mean_tables import mean_intervals


class TreatmentMethods(FitAttributes):
    @long_work
    def average_effect(self, level: float = 0.95) -> pd.DataFrame:
        """The doubly robust average effect of each arm, against the first.

        It is the mean of the augmented inverse-probability scores, and does not depend on d. With
        `propensity`, it is over all the rows. Otherwise those with almost no fitted chance of some
        arm are left out, and a warning says so.

        Parameters
        ----------
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            `term`, `contrast`, `estimate`, `std_error`, `pvalue`, `lower` and `upper`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> gbsg = datasets.load("gbsg")[:200]
        >>> fit = kdr("status ~ nodes", gbsg, d=1, treatment="hormon", propensity=0.36)
        >>> fit.average_effect()["contrast"].tolist()
        ['1 - 0']
        """
        table = average_table(self._problem, level)
        note = lack_of_overlap(self._problem)
        if note and not treated(self._problem.data).has_known_chances:
            warn(note)
        return table

    @usage("Write fit.predict_effect(table, level=0.95).")
    @long_work
    def predict_effect(
        self, new: Any = None, level: float = 0.95, *, unseen: str = "raise"
    ) -> pd.DataFrame:
        """The treatment's effect for each row, with its confidence interval.

        Parameters
        ----------
        new : DataFrame, optional
            Rows with the formula's predictors; by default the fitted ones. They need no treatment.
        level : float
            The confidence level.
        unseen : {"raise", "nan"}
            What to do with a row whose factor has a level that the fit has not seen.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `pvalue`, `lower` and `upper`, on the index of `new`. With over
            two arms, a row for each `contrast` with the first.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> gbsg = datasets.load("gbsg")[:200]
        >>> fit = kdr("status ~ nodes", gbsg, d=1, treatment="hormon", propensity=0.36)
        >>> fit.predict_effect(gbsg[:3]).shape
        (3, 5)
        """
        require_treatment(self._problem)
        found = mean_intervals(self._problem, self._solution, new, level, unseen)
        return found.rename(columns={"outcome": "contrast"})

    @long_work
    def heterogeneity_test(self, *, n_jobs: int | None = None) -> TestResult:
        """Test that the treatment's effect does not vary with the predictors.

        It is the test that decides whether d is 0. A score test, which fits no direction, shares
        the level with a test of the gain on held-out rows.

        Parameters
        ----------
        n_jobs : int, optional
            joblib workers; -1 is all cores. The result does not depend on it.

        Returns
        -------
        TestResult
            Its `statistic` is that of the score test, and is about 1 if nothing varies.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> gbsg = datasets.load("gbsg")[:200]
        >>> fit = kdr("status ~ nodes", gbsg, d=1, treatment="hormon", propensity=0.36)
        >>> fit.heterogeneity_test().n_obs
        200
        """
        require_treatment(problem := self._problem)
        cross_fits, data = self._solution.cross_fits, problem.data
        chosen = self._chosen or choose_dimension(cross_fits, problem.seed, max_d=2, n_jobs=n_jobs)
        score = sufficiency_test(data, Model(np.empty((data.x.shape[1], 0))))
        assert chosen.pvalue is not None
        report = heterogeneity_document(problem, score.statistic, chosen.pvalue)
        null, n_obs = f"{score.null}, and t on held-out rows", chosen.subsample or self.n_obs
        return TestResult(score.statistic, chosen.pvalue, n_obs, null, report)
