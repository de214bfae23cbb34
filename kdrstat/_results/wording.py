"""The sentences of a summary: what was fitted, and what to make of it."""

import numpy as np

from kdrstat._design.variables import level_name
from kdrstat._inference.errors import Sandwich
from kdrstat._results.dimension import Dimension
from kdrstat._results.problem import Problem, Solution
from kdrstat._results.significance import Significance
from kdrstat._results.stability import UNSTABLE_ANGLE, Stability

NO_DEPENDENCE = "No dependence was found: no direction predicts held-out rows better than none."
WEAK_SIGNAL = (
    "The signal is weak, so the standard errors are only a rough guide. "
    "drop1() tests the terms without them."
)


def _counted(count: int, noun: str = "direction") -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + ", ..." * (len(names) > 8)


def _response(problem: Problem) -> str:
    response = problem.response
    if problem.data.features is not None:
        return f"{response.label}, seen through its kernel"
    kinds = ["numeric"] * bool(response.numeric_names)
    if response.levels:
        names = [level_name(level) for level in response.levels]
        kinds.append(f"{len(names)} classes ({_listed(names)})")
    return f"{response.label}, {' and '.join(kinds)}"


def header(solution: Solution, d_was_chosen: bool) -> list[str]:
    problem, estimate = solution.problem, solution.estimate
    rows = f"Rows: {len(problem.index):,} used, {problem.n_dropped:,} dropped for missing values"
    if problem.data.size != len(problem.index):
        rows += f"; total weight {problem.data.size:,.10g}"
    lines = [rows, f"Response: {_response(problem)}"]
    if problem.blueprint.group is not None:
        expression, levels = problem.blueprint.group
        lines.append(f"Conditioned on: {expression.label}, {len(levels or ())} groups")
    origin = "chosen by cross-validation" if d_was_chosen else "given"
    lines.append(f"d = {solution.d} ({origin}) of {_counted(problem.data.x.shape[1], 'predictor')}")
    lines += estimate.description.splitlines()
    if estimate.contrast is not None:
        lines[-1] += f"; contrast {estimate.contrast:.4g}" + "; converged" * estimate.converged
    if estimate.eigenvalues is not None:
        values = estimate.eigenvalues
        values = np.where(abs(values) < 1e-12 * abs(values).max(), 0, values)
        lines.append(f"Eigenvalues: {_listed([f'{value:.3g}' for value in values])}")
    return lines


def fit_notes(solution: Solution) -> list[str]:
    problem, notes = solution.problem, []
    blueprint, response = problem.blueprint, problem.response
    if solution.d == 0:
        notes.append(NO_DEPENDENCE)
    if not solution.estimate.converged:
        notes.append("The fit did not converge, so the directions may not be the best ones.")
    if not blueprint.used.all():
        names = [n for n, used in zip(blueprint.names, blueprint.used, strict=True) if not used]
        notes.append(f"Left out as constant or collinear: {_listed(names)}.")
    if problem.data.x.shape[1] >= problem.data.size:
        notes.append("There are no more rows than predictors: trust only the held-out figures.")
    if response.few_values:
        notes.append(
            f"{response.label} takes only {response.few_values} whole values and is treated as a "
            f"number. Write factor({response.label}) if they are classes."
        )
    return notes


def support_notes(sandwich: Sandwich, d: int) -> list[str]:
    if sandwich.is_weak:
        return [WEAK_SIGNAL]
    if (supported := sandwich.supported) >= d:
        return []
    idle = f"Dir{d} adds" if supported == d - 1 else f"Dir{supported + 1} to Dir{d} add"
    return [f"{idle} too little to the fit for the standard errors there to be trusted."]


def stability_notes(stability: Stability) -> list[str]:
    table = stability.table
    angles = table["angle_95"].to_numpy()
    steady = max((k + 1 for k, angle in enumerate(angles) if angle < UNSTABLE_ANGLE), default=0)
    notes = []
    if steady:
        name, angle = table.index[steady - 1], angles[steady - 1]
        order = ", though the order within it is not" * bool(
            angles[:steady].max() >= UNSTABLE_ANGLE
        )
        verdict = "stable" if angle < UNSTABLE_ANGLE * 2 / 3 else "roughly determined"
        notes.append(
            f"{name} is {verdict}{order}: 95% of resamples are within {angle:.2g} degrees."
        )
    for k in range(steady, len(angles)):
        turn = f"resamples turn it by up to {angles[k]:.0f} degrees"
        notes.append(
            f"Dir{k + 1} is unstable in the subsample: {turn}. It may be stable in the whole table."
            if stability._shrinkage < 1
            else f"Dir{k + 1} is unstable: {turn}, so its loadings should not be interpreted."
        )
    return notes


def dimension_notes(dimension: Dimension, d: int, test: Significance | None) -> list[str]:
    chosen, notes = dimension.d, []
    rejected = test is not None and test.pvalue < 0.05
    if 0 == chosen < d and (rejected or dimension._subsample):
        notes.append("Any dependence is faint: no direction predicts clearly better than none.")
    elif 0 == chosen < d:
        notes.append(NO_DEPENDENCE)
    elif chosen < d:
        verb = "predicts" if chosen == 1 else "predict"
        notes.append(f"{_counted(chosen)} {verb} held-out rows as well as {d}.")
    elif chosen > d:
        notes.append(f"{_counted(chosen)} predict held-out rows better than {d}.")
    if test is not None:
        verdict = "finds dependence" if rejected else "finds no dependence"
        pvalue = "< 0.0001" if test.pvalue < 1e-4 else f"= {test.pvalue:.2g}"
        notes.append(f"The sufficiency test {verdict} left beyond {_counted(d)} (p {pvalue}).")
    return notes
