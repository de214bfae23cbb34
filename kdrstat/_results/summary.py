"""One screen about a fit: its directions, their stability, their number, and other methods."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from kdrstat._inference.errors import MOST_ROWS, Sandwich
from kdrstat._inference.parallel import checked_jobs
from kdrstat._report.document import Document, Printable, Section
from kdrstat._results import wording
from kdrstat._results.contest import DEFAULT_METHODS, MAX_ROWS, estimators_named, hold_contest
from kdrstat._results.dimension import Dimension, choose_dimension
from kdrstat._results.loadings import loadings_section, loadings_table, sandwich_errors
from kdrstat._results.problem import Solution
from kdrstat._results.stability import Stability, measure_stability
from kdrstat._results.sufficiency import check_sufficiency
from kdrstat.exceptions import KdrstatError


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Printable):
    """Prints as a report. Its tables are DataFrames, or None for a part that was left out."""

    _report: Document
    _tables: dict[str, pd.DataFrame]

    def _table(self, name: str) -> pd.DataFrame | None:
        return self._tables[name].copy() if name in self._tables else None

    @property
    def directions(self) -> pd.DataFrame | None:
        return self._table("directions")

    @property
    def stability(self) -> pd.DataFrame | None:
        return self._table("stability")

    @property
    def dimension(self) -> pd.DataFrame | None:
        return self._table("dimension")

    @property
    def comparison(self) -> pd.DataFrame | None:
        return self._table("comparison")

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._report.notes)

    def _document(self) -> Document:
        return self._report


@dataclass
class _Builder:
    """Each `add_` method contributes a table, its printed section and its notes."""

    solution: Solution
    seed: int
    n_jobs: Any
    stability: Stability | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    sections: dict[str, Section] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def _add(self, name: str, table: pd.DataFrame, printed: Section, notes: list[str]) -> None:
        self.tables[name], self.sections[name] = table, printed
        self.notes += notes

    def add_stability(self, n_resamples: int) -> None:
        self.stability = measure_stability(
            self.solution, n_resamples, self.seed, self.n_jobs, MAX_ROWS
        )
        notes = wording.stability_notes(self.stability)
        self._add("stability", self.stability.table, self.stability._section(), notes)

    def add_directions(self, sandwich: Sandwich | None) -> None:
        solution, errors, notes = self.solution, None, []
        caption = "Loadings in own units"
        if sandwich is not None:
            errors, notes = (
                sandwich_errors(solution, sandwich)[0],
                wording.support_notes(sandwich, solution.d),
            )
            caption += " with sandwich standard errors"
        elif self.stability is not None:
            errors = self.stability._errors()
            caption += " with bootstrap standard errors"
        table = loadings_table(solution, errors, sandwich)
        self._add("directions", table, loadings_section(solution, table, caption), notes)

    def add_dimension(self, known: Dimension | None) -> None:
        solution, test = self.solution, None
        dimension = known or choose_dimension(
            solution.problem,
            solution.estimator,
            self.seed,
            max_rows=MAX_ROWS,
            n_jobs=self.n_jobs,
            at_least=solution.d + 1,
        )
        with suppress(KdrstatError):
            test = check_sufficiency(solution, MAX_ROWS)
        notes = wording.dimension_notes(dimension, solution.d, test)
        self._add("dimension", dimension.table, dimension._section(), notes)

    def add_comparison(self) -> None:
        solution = self.solution
        estimators = estimators_named(DEFAULT_METHODS, solution.estimator)
        contest = hold_contest(
            solution.problem, estimators, solution.d, 0, self.seed, self.n_jobs, solution
        )
        table = contest.table.drop(columns=["median_angle", "seconds"])
        self._add("comparison", table, contest.section("Other methods"), contest.notes)

    def finish(self, d_was_chosen: bool) -> Summary:
        solution, n_rows = self.solution, len(self.solution.problem.data)
        notes = wording.fit_notes(solution) + self.notes
        if n_rows > MAX_ROWS and self.tables.keys() - {"directions"}:
            notes.append(
                f"For speed, resampling, held-out scores and the sufficiency test use a subsample "
                f"of {MAX_ROWS:,} rows, with stable angles scaled to the full data. A faint "
                "direction can be missed: bootstrap() and select_dimension() use more rows."
            )
        if n_rows > MOST_ROWS and solution.estimator.is_kdr and solution.d:
            notes.append(f"Standard errors are scaled from a subsample of {MOST_ROWS:,} rows.")
        order = ("directions", "stability", "dimension", "comparison")
        sections = [self.sections[name] for name in order if name in self.sections]
        header = wording.header(solution, d_was_chosen)
        return Summary(Document(solution.title, header, sections, notes), self.tables)


def summarize(
    solution: Solution,
    sandwich: Sandwich | None,
    chosen: Dimension | None,
    n_resamples: int,
    dimension: bool,
    compare: bool,
    seed: int,
    n_jobs: Any,
) -> Summary:
    """A part that these rows cannot support gives way to a note that says why."""
    builder = _Builder(solution, seed, checked_jobs(n_jobs))
    steps: list[tuple[str, Any, Callable[[], None]]] = [
        ("bootstrap", solution.d and n_resamples, lambda: builder.add_stability(n_resamples)),
        ("directions", solution.d, lambda: builder.add_directions(sandwich)),
        ("choice of d", dimension, lambda: builder.add_dimension(chosen)),
        ("comparison", solution.d and compare, builder.add_comparison),
    ]
    for name, wanted, step in steps:
        try:
            if wanted:
                step()
        except KdrstatError as error:
            builder.notes.append(f"No {name}. {error}")
    return builder.finish(chosen is not None)
