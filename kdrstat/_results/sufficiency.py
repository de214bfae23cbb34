"""The sufficiency test of a solution, as a result."""

from kdrstat._inference.sufficiency import MOST_ROWS, Sufficiency
from kdrstat._results.problem import Solution
from kdrstat._results.significance import Significance


def check_sufficiency(solution: Solution, max_rows: int = MOST_ROWS) -> Significance:
    problem = solution.problem
    statistic, pvalue = Sufficiency(problem.data, solution.estimate, max_rows).test()
    notes = [f"Computed on a subsample of {max_rows:,} rows."] * (len(problem.data) > max_rows)
    return Significance(
        statistic,
        pvalue,
        min(len(problem.index), max_rows),
        "three-moment chi-square",
        "Test that the fitted directions are sufficient",
        f"{problem.formula}, d = {solution.d}",
        "T",
        f"{problem.response.label} depends on the predictors beyond these directions",
        ("null: three-moment chi-square, allowing for the estimated directions",),
        tuple(notes),
    )
