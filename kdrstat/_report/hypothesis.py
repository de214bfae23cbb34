"""A test, printed as R prints one."""

from collections.abc import Sequence

from kdrstat._design.problem import Problem
from kdrstat._inference.sufficiency import SufficiencyResult
from kdrstat._report.document import Document


def hypothesis_document(
    title: str,
    data: str,
    statistic: tuple[str, float],
    n_obs: int,
    pvalue: float,
    alternative: str,
    details: Sequence[str],
    notes: Sequence[str],
) -> Document:
    shown = "< 2.2e-16" if pvalue < 2.2e-16 else f"= {pvalue:.4g}"
    lines = [
        f"data: {data}",
        f"{statistic[0]} = {statistic[1]:.4g}, n = {n_obs:,}, p-value {shown}",
        f"alternative hypothesis: {alternative}",
        *details,
    ]
    return Document(title, lines, notes=notes)


def sufficiency_document(
    problem: Problem, d: int, found: SufficiencyResult, n_obs: int
) -> Document:
    return hypothesis_document(
        "Test that the fitted directions are sufficient",
        f"{problem.formula}, d = {d}",
        ("T", found.statistic),
        n_obs,
        found.pvalue,
        f"{problem.response.label} depends on the predictors beyond these directions",
        [f"null: {found.null}, allowing for the estimated directions"],
        [f"Computed on a subsample of {found.subsample:,} rows."] if found.subsample else [],
    )
