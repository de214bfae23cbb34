"""Kernel dimension reduction and kernel dependence analysis with R-style formulas."""

from kdrstat.exceptions import KdrstatError, KdrstatWarning

__all__ = ["KdrstatError", "KdrstatWarning"]
