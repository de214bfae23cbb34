"""The result of a test."""

from dataclasses import dataclass

from kdrstat._report.document import Document, Printable


@dataclass(frozen=True, repr=False)
class Significance(Printable):
    """A test's `statistic` and `pvalue` on `n_obs` rows, with `null` naming its null law."""

    statistic: float
    pvalue: float
    n_obs: int
    null: str
    _title: str
    _data: str
    _statistic_name: str
    _alternative: str
    _details: tuple[str, ...] = ()
    _notes: tuple[str, ...] = ()

    def summary(self) -> "Significance":
        """The result itself, which prints as a test does in R."""
        return self

    def _document(self) -> Document:
        pvalue = "< 2.2e-16" if self.pvalue < 2.2e-16 else f"= {self.pvalue:.4g}"
        lines = [
            f"data: {self._data}",
            f"{self._statistic_name} = {self.statistic:.4g}, n = {self.n_obs:,}, p-value {pvalue}",
            f"alternative hypothesis: {self._alternative}",
            *self._details,
        ]
        return Document(self._title, lines, notes=self._notes)
