"""Tests of every term after a selection, and the control of false discoveries among them."""

from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._methods.model import TermEvidence, TestRow
from kdrstat._methods.registry import term_evidence
from kdrstat._numerics.arrays import Floats

# Without a given d, the search adds informative directions up to this number.
MOST_DIRECTIONS = 3


class Discoveries(NamedTuple):
    evidence: TermEvidence
    adjusted: Floats
    fdr: float

    @property
    def selected(self) -> np.ndarray:
        return self.adjusted <= self.fdr


def discover(data: Observations, d: int | None, fdr: float) -> Discoveries:
    """Test every term, and adjust the p-values by Benjamini and Hochberg's rule."""
    evidence = term_evidence(data, d or MOST_DIRECTIONS)
    tested = np.isfinite(evidence.tests.pvalue)
    adjusted = np.where(tested, 1.0, np.nan)
    adjusted[tested] = scipy.stats.false_discovery_control(evidence.tests.pvalue[tested])
    return Discoveries(evidence, adjusted, fdr)


def selective_pvalues(evidence: TermEvidence) -> Floats:
    """A significant term's p-value is conditional on its having been under the level."""
    pvalues = evidence.tests.pvalue.copy()
    pvalues[evidence.significant] = np.minimum(pvalues[evidence.significant] / evidence.level, 1)
    return pvalues


def selective_tests(evidence: TermEvidence) -> list[TestRow]:
    columns = evidence.tests.statistic, evidence.tests.df, selective_pvalues(evidence)
    return [
        {"statistic": statistic, "df": df, "pvalue": pvalue}
        for statistic, df, pvalue in zip(*columns, strict=True)
    ]


def thresholds(evidence: TermEvidence, terms: np.ndarray, statistics: Floats) -> Floats:
    """For each loading of these terms, the least t statistic at which its term is kept."""
    degrees, pvalues = evidence.tests.df[terms], np.maximum(evidence.tests.pvalue[terms], 1e-300)
    whole = scipy.special.chdtri(degrees, pvalues)[:, None]
    spare = whole - scipy.special.chdtri(degrees, evidence.level)[:, None]
    # A loading near 1 in a direction of length 1 has a t statistic far beyond its term's test.
    return np.sqrt(np.maximum(np.minimum(statistics**2, whole) - spare.clip(0), 0))
