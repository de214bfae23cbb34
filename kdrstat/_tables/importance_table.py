"""Each variable's share of the held-out skill, as a table."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import proportion, warn
from kdrstat._frame.blueprint import Blueprint
from kdrstat._frame.counterfactuals.inputs import Inputs
from kdrstat._frame.problem import Problem
from kdrstat._inference.effects.importance import Removal, lost_skill
from kdrstat._inference.solution import Solution
from kdrstat._phrases import UNSEEN_LEVELS
from kdrstat._row_caps import LARGE_CROSS_FIT_ROWS
from kdrstat._runtime.parallel import checked_jobs
from kdrstat._tables.effect_tables import named_variables
from kdrstat._tables.estimate_tables import estimate_columns


def _marked(blueprint: Blueprint | None, names: list[str]) -> list[np.ndarray]:
    """For each of the table's columns, the used columns of the terms that have it."""
    if blueprint is None:
        return [np.empty(0, dtype=bool)] * len(names)
    terms = blueprint.terms_by_column
    return [np.isin(blueprint.terms.of_column, terms.get(name, [])) for name in names]


def importance_table(
    problem: Problem, solution: Solution, terms: Any, level: Any, seed: int, n_jobs: Any
) -> pd.DataFrame:
    blueprint, level = problem.blueprint, proportion("level", level)
    names = list(named_variables(Inputs(problem, np.arange(0), np.ones(0)), terms))
    given = blueprint.given.blueprint if blueprint.given else None
    groups = [bool(blueprint.group and name in blueprint.group[0].columns) for name in names]
    removals = list(map(Removal, _marked(blueprint, names), _marked(given, names), groups))
    cross_fit = solution.cross_fits.on(LARGE_CROSS_FIT_ROWS, seed)
    if cross_fit.data.design.is_subsample:
        warn(
            f"This uses a sample of {len(cross_fit.data):,} of the table's {problem.n_obs:,} rows."
        )
    found = lost_skill(cross_fit, solution.d, removals, checked_jobs(n_jobs))
    if cross_fit.unseen:
        warn(UNSEEN_LEVELS)
    elif np.isnan(found.values).any():
        warn(
            "The fit predicts held-out rows no better than their mean, so it has no skill to share."
        )
    columns = estimate_columns(found, found.ends(level))
    columns["pvalue"] = np.where(found.errors == 0, 1.0 * (found.values == 0), columns["pvalue"])
    return pd.DataFrame({"term": names} | columns)
