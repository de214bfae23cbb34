"""The result of a test."""

from dataclasses import dataclass

from kdrstat._report.document import Document, Printable


@dataclass(frozen=True, repr=False)
class TestResult(Printable):
    """A test's `statistic` and `pvalue` on `n_obs` rows, with `null` naming its null law."""

    __test__ = False  # pytest would take the name for a class of tests

    statistic: float
    pvalue: float
    n_obs: int
    null: str
    _report: Document

    def summary(self) -> "TestResult":
        """The result itself, which prints as a test does in R."""
        return self

    def _document(self) -> Document:
        return self._report
