"""Changes in the average prediction, which a fit and pooled fits report alike."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from kdrstat._checks import flag, usage
from kdrstat._frame.problem import Problem
from kdrstat._inference.solution import Solution
from kdrstat._runtime.parallel import long_work
from kdrstat._tables.averages import Averages
from kdrstat._tables.effect_tables import contrast_table, effects_table
from kdrstat._tables.joint_tables import QUANTILES, contribution_table, joint_table
from kdrstat.exceptions import KdrstatError


class AverageMethods:
    @property
    def _fitted(self) -> list[tuple[Problem, Solution]]:
        """One fit, or one for each imputation."""
        raise NotImplementedError

    def _require_one_horizon(self) -> None:
        if len({solution.forecast.horizon for _, solution in self._fitted}) > 1:
            raise KdrstatError(
                "The imputed times give the fits' mean times different horizons, so those cannot "
                "be pooled. Give effects() a horizon or a time, or use predict_survival()."
            )

    def _averages(
        self, by: Any = None, time: Any = None, horizon: Any = None, difference: Any = False
    ) -> list[Averages]:
        if time is None and horizon is None:
            self._require_one_horizon()
        difference = flag("difference", difference)
        return [Averages(*each, time, by, horizon, difference=difference) for each in self._fitted]

    @usage("Write fit.effects(), or fit.effects(['age', 'sex'], by='site').")
    @long_work
    def effects(
        self,
        terms: Any = None,
        *,
        by: Any = None,
        difference: bool = False,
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
        difference : bool
            Reports each group's effect less that of the first, which `versus` names.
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
            `ratio_pvalue`. Pooled fits add `fmi`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> fit = kdr("LBM ~ log(Wt) + log(SSF) + Sex", datasets.load("ais"), d=1)
        >>> fit.effects("Wt")[["term", "contrast", "estimate"]].round(1)
          term contrast  estimate
        0   Wt    slope       0.9
        """
        return effects_table(self._averages(by, time, horizon, difference), terms, level)

    @usage("Write fit.contrast_means({'age': 60}, {'age': 40}).")
    @long_work
    def contrast_means(
        self,
        a: Any,
        b: Any,
        *,
        by: Any = None,
        difference: bool = False,
        time: float | None = None,
        horizon: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The average prediction with every row set to `a`, less that with every row set to `b`.

        Parameters
        ----------
        a, b : dict
            A value for each of some variables. The others stay as they were observed.
        by, difference, time, horizon, level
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
        return contrast_table(self._averages(by, time, horizon, difference), a, b, level)

    @usage("Write fit.joint_effects(), or fit.joint_effects(['lead', 'tin'], quantiles=[0.75]).")
    @long_work
    def joint_effects(
        self,
        terms: Any = None,
        *,
        quantiles: Sequence[float] = QUANTILES,
        by: Any = None,
        difference: bool = False,
        time: float | None = None,
        horizon: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The effect of setting all the terms to one quantile, against all at their medians.

        The other variables stay as they were observed. A warning names the quantiles at which the
        terms together lie beyond every row.

        Parameters
        ----------
        terms : str or list of str, optional
            Numeric columns of the table. By default, those left of the bar that have more than
            two values.
        quantiles : list of float
            Between 0 and 1. They are those of all the rows, also with `by`.
        by, difference, time, horizon, level
            As in `effects`.

        Returns
        -------
        DataFrame
            As from `effects`, with `quantile` in place of `term` and `contrast`.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> fit = kdr("LBM ~ Wt + Ht | Sex", datasets.load("ais"), d=1)
        >>> (fit.joint_effects()["estimate"] > 0).tolist()
        [False, False, True, True]
        """
        return joint_table(self._averages(by, time, horizon, difference), terms, quantiles, level)

    @usage("Write fit.contributions(), or fit.contributions(['lead', 'tin']).")
    @long_work
    def contributions(
        self,
        terms: Any = None,
        *,
        by: Any = None,
        time: float | None = None,
        horizon: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each term's part of the joint effect from the lower to the upper quartiles.

        The terms rise together in small steps, and each is credited with the changes that its own
        steps make. So the parts sum to the joint effect, and an interaction is shared.

        Parameters
        ----------
        terms
            As in `joint_effects`.
        by, time, horizon, level
            As in `effects`.

        Returns
        -------
        DataFrame
            As from `effects`, with `share`: each part over their sum. If parts have opposite
            signs, a share can be negative or exceed 1.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> fit = kdr("LBM ~ Wt + Ht | Sex", datasets.load("ais"), d=1)
        >>> fit.contributions().set_index("term")["share"].idxmax()
        'Wt'
        """
        return contribution_table(self._averages(by, time, horizon), terms, level)
