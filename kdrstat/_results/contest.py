"""Several methods on one problem: their fits, held-out scores and stability."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import one_of, whole_number
from kdrstat._inference.bootstrap import DEGENERATE
from kdrstat._inference.comparison import fold_losses, skill
from kdrstat._inference.folds import N_FOLDS, assign_folds
from kdrstat._inference.parallel import checked_jobs, run_tasks
from kdrstat._methods.rows import informative
from kdrstat._methods.table import METHODS, Estimator
from kdrstat._report.document import Section, section
from kdrstat._results.problem import Problem, Solution
from kdrstat._results.stability import measure_stability
from kdrstat.exceptions import KdrstatError

DEFAULT_METHODS = ("kdr", "sir", "save", "phd")
MAX_ROWS = 2000
_COLUMNS = ["d", "score", "se", "angle", "median_angle", "seconds", "note"]


@dataclass(frozen=True)
class Contest:
    solutions: dict[str, Solution]
    table: pd.DataFrame

    @property
    def notes(self) -> list[str]:
        return [note for note in self.table["note"] if note]

    def section(self, title: str) -> Section:
        first = next((s.estimator.method.label for s in self.solutions.values()), "the first")
        table = self.table.rename(index=lambda name: METHODS[name].label).rename_axis(None)
        return section(
            title,
            "Held-out skill of nearest neighbours in each method's scores: 0 is none, 1 perfect.",
            table.dropna(axis=1, how="all"),
            {
                "d": ("d", ".0f"),
                "score": ("score", ".3f"),
                "se": ("se", ".3f"),
                "angle": (f"angle to {first}", ".1f"),
                "median_angle": ("bootstrap angle", ".1f"),
                "seconds": ("seconds", ".3f"),
            },
        )


def estimators_named(methods: Any, own: Estimator | None = None) -> list[Estimator]:
    """With their default options; a fit's own method comes first and keeps its options."""
    if isinstance(methods, str) or not isinstance(methods, Sequence) or not methods:
        raise KdrstatError("methods must be a list of names, such as ['kdr', 'sir', 'save'].")
    names = dict.fromkeys(one_of("Each method", name, METHODS) for name in methods)
    others = [Estimator(name) for name in names if own is None or name != own.name]
    return others if own is None else [own, *others]


def _enter(problem: Problem, estimator: Estimator, d: int, row: dict[str, Any]) -> Solution:
    most, reason = estimator.most_directions(problem.data)
    if most < d:
        row["note"] = f"{reason}, and is shown with d = {most}."
    start = time.perf_counter()
    solution = problem.solve(estimator, max(1, min(d, most)))
    row["seconds"] = time.perf_counter() - start
    return solution


def hold_contest(
    problem: Problem,
    estimators: list[Estimator],
    d: int,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
    known: Solution | None = None,
) -> Contest:
    """A method that fails keeps its row, with the reason. `known` saves one fit, untimed."""
    n_resamples, n_jobs = whole_number("n_resamples", n_resamples, 0), checked_jobs(n_jobs)
    if n_resamples == 1:
        raise KdrstatError("n_resamples must be at least 2, or 0 to leave stability out.")
    part = informative(problem.data, MAX_ROWS)
    folds = assign_folds(part, seed)
    solutions: dict[str, Solution] = {}
    rows: dict[str, dict[str, Any]] = {}
    for estimator in estimators:
        row = rows[estimator.name] = {"note": ""}
        try:
            is_known = known is not None and estimator is known.estimator
            solution = known if known and is_known else _enter(problem, estimator, d, row)
            solutions[estimator.name] = solution
            first = next(iter(solutions.values())).estimate.basis
            row |= {
                "d": solution.d,
                "angle": problem.geometry.angle(solution.estimate.basis, first),
            }
            if not solution.estimate.converged:
                row["note"] = f"{estimator.method.label} did not converge."
            work = partial(fold_losses, estimator, part, solution.d, folds)
            losses = run_tasks(work, range(N_FOLDS), n_jobs, estimator.method.label)
            row["score"], row["se"] = skill(part, folds, losses)
            if n_resamples:
                stability = measure_stability(solution, n_resamples, seed, n_jobs, MAX_ROWS)
                row["median_angle"] = stability.table["median_angle"].iloc[-1]
        except DEGENERATE as error:
            row["note"] = f"{estimator.method.label} has no score. {error}"
    table = pd.DataFrame(
        [[row.get(c, np.nan) for c in _COLUMNS] for row in rows.values()], columns=_COLUMNS
    )
    table = table.astype(dict.fromkeys(_COLUMNS[1:-1], float) | {"d": "Int64"})
    if known is not None:
        table["seconds"] = np.nan
    return Contest(solutions, table.set_axis(pd.Index(list(rows), name="method")))
