"""Kernel dimension reduction and kernel dependence analysis with R-style formulas."""

from kdrstat import datasets, operators, simulate
from kdrstat._api.compare import compare
from kdrstat._api.dependence import dependence
from kdrstat._api.independence_test import independence_test
from kdrstat._api.kdr import kdr
from kdrstat._api.sdr import sdr
from kdrstat._api.select_dimension import select_dimension
from kdrstat._api.subspace_distance import subspace_distance
from kdrstat.exceptions import KdrstatError, KdrstatWarning

__version__ = "0.1.0"
__all__ = [
    "KdrstatError",
    "KdrstatWarning",
    "compare",
    "datasets",
    "dependence",
    "independence_test",
    "kdr",
    "operators",
    "sdr",
    "select_dimension",
    "simulate",
    "subspace_distance",
]
