"""The computations behind a summary."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from kdrstat._inference.bootstrap import Bootstrap, bootstrap
from kdrstat._inference.dimension.criteria import DimensionChoice, choose_dimension
from kdrstat._inference.performance.held_out_measures import COMPARED
from kdrstat._inference.performance.rivals import Rivals, rivals_of
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.curve_shapes import Bends, bends
from kdrstat._inference.terms.loading_tests import loading_estimates
from kdrstat._inference.terms.missed_curves import MissedCurves, missed_curves
from kdrstat._inference.terms.term_tests import pvalues_of, tests_of_terms
from kdrstat._numerics.arrays import Floats
from kdrstat._row_caps import CROSS_FIT_ROWS, LARGE_CROSS_FIT_ROWS
from kdrstat._runtime.parallel import checked_jobs
from kdrstat.exceptions import KdrstatError

# A summary's default numbers of resamples. Few are taken if they keep the tuning. Otherwise the
# standard errors come from them, which needs more.
QUICK_RESAMPLES, _WHOLE_RESAMPLES = 50, 200


@dataclass
class Analysis:
    """Each part is None if it was not asked for, or if the rows cannot support it."""

    bootstrap: Bootstrap | None = None
    term_pvalues: Floats | None = None
    bends: Bends | None = None
    missed_curves: MissedCurves | None = None
    dimension: DimensionChoice | None = None
    rivals: Rivals | None = None
    subsample: int | None = None  # the rows that were held out or resampled, if they are only some
    has_unseen_levels: bool = False
    failures: dict[str, str] = field(default_factory=dict)  # the reason, by part

    @contextmanager
    def attempting(self, part: str) -> Iterator[None]:
        try:
            yield
        except KdrstatError as error:
            self.failures[part] = str(error)


def loading_errors(solution: Solution, found: Analysis, seed: int) -> Floats | None:
    if solution.model.kernels:
        return loading_estimates(solution, seed).errors
    return found.bootstrap.standard_errors if found.bootstrap else None


def _held_out_rows(solution: Solution, choice: DimensionChoice | None) -> int:
    """The cap on the rows on which d was chosen, so that one set of folds gives every figure."""
    part = solution.data.validation_sample(CROSS_FIT_ROWS)
    is_small = not (choice and part.design.is_subsample) or choice.subsample == len(part)
    return CROSS_FIT_ROWS if is_small else LARGE_CROSS_FIT_ROWS


def analyse(
    solution: Solution,
    chosen: DimensionChoice | None,
    *,
    n_resamples: int | None,
    dimension: bool,
    compare: bool,
    seed: int,
    n_jobs: Any,
) -> Analysis:
    """`chosen` is the fit's own choice of d, if it was made with this seed."""
    found, data, n_jobs = Analysis(), solution.data, checked_jobs(n_jobs)
    # The choice of a fit from an earlier release lacks the measure.
    chosen = chosen if chosen and {*COMPARED} & {*chosen.columns} else None
    if dimension:
        with found.attempting("dimension"):
            found.dimension = chosen or choose_dimension(
                solution.cross_fits,
                seed,
                max_rows=CROSS_FIT_ROWS,
                n_jobs=n_jobs,
                at_least=max(solution.d + 1, 2),
            )
    if solution.d and n_resamples != 0:
        is_quick = n_resamples is None and solution.model.kernels is not None
        count = n_resamples or (QUICK_RESAMPLES if is_quick else _WHOLE_RESAMPLES)
        with found.attempting("bootstrap"):
            found.bootstrap = bootstrap(solution, count, seed, n_jobs, CROSS_FIT_ROWS, is_quick)
    if solution.d:
        with suppress(KdrstatError):
            found.term_pvalues = pvalues_of(tests_of_terms(solution, quick=True))
        if data.terms.curves:
            with found.attempting("test of the curves"):
                found.bends = bends(solution)
    rows = _held_out_rows(solution, chosen)
    if compare or dimension:
        with found.attempting("comparison") if compare else suppress(KdrstatError):
            cross_fit = solution.cross_fits.on(rows, seed)
            found.has_unseen_levels = bool(cross_fit.unseen)
            if compare and solution.d:
                found.rivals = rivals_of(solution, cross_fit, n_jobs)
            if compare:
                found.missed_curves = missed_curves(cross_fit, solution.d, n_jobs)
    part = data.validation_sample(rows)
    if part.design.is_subsample and (found.bootstrap or found.dimension or found.rivals):
        found.subsample = len(part)
    return found
