"""Kernel dimension reduction and kernel dependence analysis with R-style formulas."""

from kdrstat import datasets, operators, simulate
from kdrstat._api.compare import compare
from kdrstat._api.dependence import dependence
from kdrstat._api.independence_test import independence_test
from kdrstat._api.kdr import kdr
from kdrstat._api.pool import pool
from kdrstat._api.sdr import sdr
from kdrstat._api.select_dimension import select_dimension
from kdrstat._api.select_terms import select_terms
from kdrstat._api.subspace_distance import subspace_distance
from kdrstat._results.comparison import Comparison
from kdrstat._results.cross_validation import CrossValidation
from kdrstat._results.dimension import Dimension
from kdrstat._results.fit import Fit
from kdrstat._results.hypothesis import TestResult
from kdrstat._results.pooled import Pooled
from kdrstat._results.selection import TermSelection
from kdrstat._results.stability import Stability
from kdrstat._results.summary import Summary
from kdrstat.exceptions import KdrstatError, KdrstatWarning

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "CrossValidation",
    "Dimension",
    "Fit",
    "KdrstatError",
    "KdrstatWarning",
    "Pooled",
    "Stability",
    "Summary",
    "TermSelection",
    "TestResult",
    "compare",
    "datasets",
    "dependence",
    "independence_test",
    "kdr",
    "operators",
    "pool",
    "sdr",
    "select_dimension",
    "select_terms",
    "simulate",
    "subspace_distance",
]
