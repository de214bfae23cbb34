"""Each variable's share of the held-out skill, as a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import proportion, warn
from kdrstat._frame.blueprint import Blueprint
from kdrstat._frame.counterfactuals.inputs import Inputs
from kdrstat._frame.problem import Problem
from kdrstat._inference.effects.importance import Removal, lost_skill
from kdrstat._inference.solution import Solution
from kdrstat._phrases import UNSEEN_LEVELS, listed
from kdrstat._row_caps import LARGE_CROSS_FIT_ROWS
from kdrstat._runtime.parallel import checked_jobs
from kdrstat._tables.estimate_tables import estimate_columns
from kdrstat.exceptions import KdrstatError


def _marked(blueprint: Blueprint | None, names: list[str]) -> list[np.ndarray]:
    """For each of the table's columns, the used columns of the terms that have it."""
    if blueprint is None:
        return [np.empty(0, dtype=bool)] * len(names)
    terms = blueprint.terms_by_column | {blueprint.term_labels[j]: [j] for j in blueprint.spectra}
    return [np.isin(blueprint.terms.of_column, terms.get(name, [])) for name in names]


def _names(problem: Problem, terms: Any) -> list[str]:
    """A spectrum counts as one variable."""
    inputs, blueprint = Inputs(problem, np.arange(0), np.ones(0)), problem.blueprint
    spectra = [blueprint.term_labels[j] for j in blueprint.spectra]
    if terms is None:
        return spectra + inputs.ordinary_variables
    asked = list(terms) if np.ndim(terms) or isinstance(terms, Mapping) else [terms]
    for name in asked:
        if name not in spectra and inputs.checked(name) not in inputs.ordinary_variables:
            raise KdrstatError(f"{name!r} is one channel. Name its spectrum: {listed(spectra)}.")
    if not asked:
        raise KdrstatError("terms is empty. Name some variables, or leave it out for them all.")
    return list(dict.fromkeys(asked))


def importance_table(
    problem: Problem, solution: Solution, terms: Any, level: Any, seed: int, n_jobs: Any
) -> pd.DataFrame:
    blueprint, level = problem.blueprint, proportion("level", level)
    names = _names(problem, terms)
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
