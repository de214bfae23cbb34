"""Methods side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.subspace import projector_distance
from kdrstat._report.document import Document, Printable, section
from kdrstat._report.scatter import aligned_scores, side_by_side
from kdrstat._results.contest import MAX_ROWS, Contest
from kdrstat._results.problem import Problem
from kdrstat.exceptions import KdrstatError

if TYPE_CHECKING:
    from kdrstat._results.fit import Fit


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """Several methods fitted to the same rows, each known by its name in `methods`."""

    _problem: Problem
    _contest: Contest
    _fits: Mapping[str, "Fit"]

    @property
    def fits(self) -> dict[str, "Fit"]:
        """The fit of each method that has one."""
        return dict(self._fits)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method: its `d`, held-out `score` and `se`, `angle` to the first method,
        bootstrap `median_angle`, `seconds`, and a `note` if it could not do as asked."""
        return self._contest.table.copy()

    def _pairwise(self, measure: Callable[[Floats, Floats], Any]) -> pd.DataFrame:
        bases = {name: each.estimate.basis for name, each in self._contest.solutions.items()}
        values = [
            [float(measure(a, b)) * (a is not b) for a in bases.values()] for b in bases.values()
        ]
        return pd.DataFrame(values, list(bases), list(bases))

    @property
    def distances(self) -> pd.DataFrame:
        """Frobenius distances between the methods' projectors, as `subspace_distance` gives."""
        return self._pairwise(projector_distance)

    @property
    def angles(self) -> pd.DataFrame:
        """The largest principal angles between the methods' scores, in degrees."""
        return self._pairwise(self._problem.geometry.angle)

    def plot(self, ax: Any = None) -> Any:
        """Each method's scores, standardised and turned to match the first method's."""
        if not self._fits:
            raise KdrstatError(
                "No method could be fitted, so there is nothing to plot. See .table."
            )
        x, outcome = self._problem.plotted()
        solutions = self._contest.solutions.values()
        scores = {each.estimator.method.label: x @ each.estimate.basis for each in solutions}
        return side_by_side(aligned_scores(scores, next(iter(scores.values()))), outcome, ax)

    def _document(self) -> Document:
        labels = [each.estimator.method.label for each in self._contest.solutions.values()]
        angles = self.angles.set_axis(labels).set_axis(labels, axis=1)
        caption = "The largest principal angle between two methods' scores, in degrees."
        pairs = section("Angles", caption, angles, {label: (label, ".1f") for label in labels})
        notes = self._contest.notes
        if len(self._problem.data) > MAX_ROWS:
            notes.append(f"Scores and stability come from a subsample of {MAX_ROWS:,} rows.")
        title = f"Comparison of methods: {self._problem.formula}"
        return Document(title, [], [self._contest.section("Methods"), pairs], notes)
