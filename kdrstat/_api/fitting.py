"""The steps that kdr() and sdr() share: read a table of any kind, fit it, and warn."""

from dataclasses import replace
from typing import Any

from narwhals.dependencies import is_dask_dataframe

from kdrstat import _checks
from kdrstat._api.arguments import checked_d, is_auto, suited
from kdrstat._frame.dask.dask_problem import read_dask_problem, refusal, with_few_rows
from kdrstat._frame.problem import Problem, read_problem
from kdrstat._inference.dimension.criteria import solve_by_choice
from kdrstat._inference.effects.average_treatment_effect import adjusted
from kdrstat._inference.solution import on_whole_table
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.kernels import is_automatic
from kdrstat._results.fit import Fit


def fit_problem(problem: Problem, estimator: Estimator, d: Any, n_jobs: Any) -> Fit:
    given = None if is_auto(d) else checked_d(d, problem, "'auto' or ")
    estimator = suited(estimator, problem)
    estimator.refuse_spectrum(problem.data)
    if name := problem.response.treatment:
        estimator.check(problem.data, given or 1)
        arms = problem.response.arms or []
        problem = replace(problem, data=adjusted(problem.data, name, arms, problem.seed, n_jobs))
    data = problem.data
    solution, dimension = solve_by_choice(estimator, data, given, problem.seed, n_jobs)
    if (table := problem.table) and (census := problem.census):
        problem = with_few_rows(problem)
        solution = on_whole_table(solution, problem.data, table, census)
    is_dense = estimator.method.takes_wide_tables and solution.model.kept is None
    is_dense &= not data.terms.spectra
    if is_dense and (p := data.terms.n_linear) >= (n := data.design.n_rows):
        _checks.warn(
            f"There are {p} predictors and only {n:g} rows, so some directions fit "
            "any response. Trust only held-out figures."
        )
    if not solution.model.converged:
        reason = solution.model.facts.get("stop_reason", "")
        remedy = "lower d" if solution.d > 1 else "use fewer terms"
        remedy = f"raise max_iter, or {remedy}" if "max_iter" in reason else remedy
        remedy = "try another d" if problem.census else remedy
        _checks.warn(
            f"{estimator.method.label} did not converge{reason and ': '}{reason}. "
            f"{remedy.capitalize()}."
        )
    return Fit(problem, solution, dimension)


def problem_for(
    estimator: Estimator,
    formula: str,
    data: Any,
    rng: Any,
    response_kernel: Any = "auto",
    standardize: bool = True,
    **rows: Any,
) -> Problem:
    if not is_dask_dataframe(data):
        return read_problem(formula, data, rng, response_kernel, standardize, **rows)
    if estimator.method.on_table is None:
        raise refusal(estimator.method.label, "Use KDR, SIR, SAVE or pHd")
    if not is_automatic(response_kernel):
        raise refusal("response_kernel")
    if estimator.options.get("response_bandwidth"):
        raise refusal("response_bandwidth")
    if estimator.options.get("solver") == "exact":
        raise refusal("solver='exact'")
    return read_dask_problem(formula, data, rng, standardize, **rows)
