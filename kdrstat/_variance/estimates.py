"""Estimates with their standard errors, from which p-values and intervals follow together."""

from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats


class Estimates(NamedTuple):
    """Arrays of one shape.

    The variance of a mean of few events grows with its true value. So, as in Wilson's interval, a
    value that lies t standard errors above the estimate is judged by the variance there,

        error^2 (1 + max(skewness * t, 0)).
    """

    values: Floats
    errors: Floats
    freedom: Floats
    skewness: Floats | float = 0.0

    def pvalues(self, null: Floats | float = 0.0) -> Floats:
        with np.errstate(all="ignore"):
            t = (null - self.values) / self.errors
            widening = np.where(self.skewness * t > 0, np.sqrt(1 + self.skewness * t), 1)
            return 2 * scipy.special.stdtr(self.freedom, -np.abs(t) / widening)

    def ends(self, level: float) -> Floats:
        """The two values whose p-value is 1 - level; (2, ...)."""
        quantile = scipy.special.stdtrit(self.freedom, (1 + level) / 2)
        ends = []
        for side in -1, 1:
            half = quantile * np.maximum(side * self.skewness, 0) / 2
            ends.append(self.values + side * self.errors * quantile * (half + np.hypot(half, 1)))
        return np.array(ends)


class Tests(NamedTuple):
    """An entry for each hypothesis."""

    statistic: Floats
    df: Floats
    df_denominator: Floats
    pvalue: Floats

    def rows(self) -> list[dict[str, float]]:
        rows = (dict(zip(self._fields, row, strict=True)) for row in zip(*self, strict=True))
        return [row | {"df": int(row["df"])} if row["df"] >= 0 else row for row in rows]
