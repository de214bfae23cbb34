"""The result of a test."""

from dataclasses import dataclass

from kdrstat._report.document import Document, Printable
from kdrstat._stored import Stored


@dataclass(frozen=True, repr=False)
class TestResult(Printable, Stored):
    """The result of a test. It prints as one does in R.

    Attributes
    ----------
    statistic, pvalue : float
    n_obs : int
        The rows that were used.
    null : str
        How the null distribution was found.

    Examples
    --------
    >>> from kdrstat import datasets, independence_test
    >>> test = independence_test("Ht ~ Wt", datasets.load("ais"))
    >>> test.pvalue < 0.01, test.n_obs
    (True, 202)
    """

    __test__ = False  # pytest would take the name for a class of tests

    statistic: float
    pvalue: float
    n_obs: int
    null: str
    _report: Document

    def summary(self) -> "TestResult":
        """The result itself, which prints as a test does in R.

        Returns
        -------
        TestResult

        Examples
        --------
        >>> from kdrstat import datasets, independence_test
        >>> test = independence_test("Ht ~ Wt", datasets.load("ais"))
        >>> test.summary() is test
        True
        """
        return self

    def _document(self) -> Document:
        return self._report
