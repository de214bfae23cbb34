"""The computations behind a summary and a table of loadings."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from kdrstat._families.measures import Measure
from kdrstat._inference.bootstrap import Bootstrap, bootstrap
from kdrstat._inference.dimension.criteria import DimensionChoice, choose_dimension
from kdrstat._inference.dimension.sufficiency import SufficiencyResult, sufficiency_test
from kdrstat._inference.performance.baselines import baselines
from kdrstat._inference.performance.held_out_measures import performance
from kdrstat._inference.performance.method_comparison import (
    MethodResult,
    compare_methods,
    estimators_named,
)
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.curve_shapes import Bends, bends
from kdrstat._inference.terms.loading_tests import loading_estimates
from kdrstat._inference.terms.missed_curves import MissedCurves, missed_curves
from kdrstat._inference.terms.term_tests import pvalues_of, tests_of_terms
from kdrstat._methods.registry import DEFAULT_METHODS
from kdrstat._numerics.arrays import Floats
from kdrstat._row_caps import CROSS_FIT_ROWS
from kdrstat._runtime.parallel import checked_jobs
from kdrstat.exceptions import KdrstatError

# A summary's default numbers of resamples. Few are taken if they keep the tuning. Otherwise the
# standard errors come from them, which needs more.
QUICK_RESAMPLES, _WHOLE_RESAMPLES = 50, 200


@dataclass
class Analysis:
    """Each part is None if it was not asked for, or if the rows cannot support it."""

    bootstrap: Bootstrap | None = None
    errors: Floats | None = None  # of the loadings
    term_pvalues: Floats | None = None
    bends: Bends | None = None
    missed_curves: MissedCurves | None = None
    dimension: DimensionChoice | None = None
    sufficiency: SufficiencyResult | None = None
    performance: list[Measure] | None = None
    baselines: dict[str, list[Measure]] = field(default_factory=dict)
    comparison: list[MethodResult] | None = None
    has_unseen_levels: bool = False
    failures: dict[str, str] = field(default_factory=dict)  # the reason, by part

    @contextmanager
    def attempting(self, part: str) -> Iterator[None]:
        try:
            yield
        except KdrstatError as error:
            self.failures[part] = str(error)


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
    found, data, n_jobs = Analysis(), solution.data, checked_jobs(n_jobs)
    if solution.d and n_resamples != 0:
        is_quick = n_resamples is None and solution.model.kernels is not None
        count = n_resamples or (QUICK_RESAMPLES if is_quick else _WHOLE_RESAMPLES)
        with found.attempting("bootstrap"):
            found.bootstrap = bootstrap(solution, count, seed, n_jobs, CROSS_FIT_ROWS, is_quick)
            found.errors = found.bootstrap.standard_errors
    if solution.model.kernels:
        found.errors = loading_estimates(solution, seed).errors
    if solution.d:
        with suppress(KdrstatError):
            found.term_pvalues = pvalues_of(tests_of_terms(solution, quick=True))
        if data.terms.curves:
            with found.attempting("test of the curves"):
                found.bends = bends(solution)
    if compare or dimension:
        with suppress(KdrstatError):
            found.has_unseen_levels = bool(solution.cross_fits.on(CROSS_FIT_ROWS, seed).unseen)
    if compare:
        with suppress(KdrstatError):
            cross_fit = solution.cross_fits.on(CROSS_FIT_ROWS, seed)
            found.missed_curves = missed_curves(cross_fit, solution.d, n_jobs)
    if dimension:
        with found.attempting("dimension"):
            found.dimension = chosen or choose_dimension(
                solution.cross_fits,
                seed,
                max_rows=CROSS_FIT_ROWS,
                n_jobs=n_jobs,
                at_least=max(solution.d + 1, 2),
            )
        with suppress(KdrstatError):
            found.sufficiency = sufficiency_test(data, solution.model, CROSS_FIT_ROWS)
    if solution.d and compare:
        with found.attempting("comparison"):
            estimators = estimators_named(DEFAULT_METHODS, data, solution.estimator)
            found.comparison = compare_methods(
                data, estimators, solution.d, 0, seed, n_jobs, solution
            )
        with suppress(KdrstatError):
            cross_fit = solution.cross_fits.on(CROSS_FIT_ROWS, seed)
            found.performance = performance(cross_fit.held_out(solution.d, n_jobs, means_only=True))
            solved = (each.solution for each in found.comparison or () if each.solution)
            known = (each.cross_fits.on(CROSS_FIT_ROWS, seed) for each in solved)
            found.baselines = baselines(cross_fit, known)
    return found
