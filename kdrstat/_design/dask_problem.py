"""A formula read against a Dask table: a sample in memory, and rules for every partition."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import seed_from
from kdrstat._design.binding import Binding, bind_formula
from kdrstat._design.blueprint import read_again
from kdrstat._design.dask_sample import SAMPLE_ROWS, draw_sample
from kdrstat._design.dask_table import DaskTable, Reader, with_columns_of
from kdrstat._design.frame import model_frame
from kdrstat._design.problem import Problem, problem_of
from kdrstat._design.table import Table, caller_scope
from kdrstat._numerics.moments import mean
from kdrstat._sample.independent import Independent
from kdrstat.exceptions import KdrstatError


def refusal(what: str, remedy: str = "Leave it out") -> KdrstatError:
    return KdrstatError(
        f"{what} cannot be used with a Dask table. {remedy}, or fit a sample in pandas."
    )


def _bound(formula: str, table: Any, weights: Any, group: Any, **others: Any) -> Binding:
    """What partitions cannot give is refused before any is read."""
    from dask.dataframe.utils import make_meta

    for name in (name for name, value in others.items() if value is not None):
        remedy = "Filter the table, as in table[table['age'] > 30]"
        raise refusal(name, remedy) if name == "subset" else refusal(name)
    for name, value in {"weights": weights, "group": group}.items():
        if not isinstance(value, str | None):
            raise refusal(f"A vector as {name}", "Name a column")
    bound = bind_formula(formula, Table(make_meta(table), caller_scope()), weights, group)
    if bound.surv:
        raise refusal("A censored response", "Use compute() if the table fits in memory")
    return bound


def read_dask_problem(
    formula: str, table: Any, rng: Any, standardize: bool, missing: str, **rows: Any
) -> Problem:
    seed, bound = seed_from(rng), _bound(formula, table, **rows)
    table = with_columns_of(table, bound.needed)
    sample = draw_sample(table, bound)
    frame = model_frame(formula, sample.rows, missing=missing, **rows)
    for expression in frame.binding.needed:
        read_again(expression, Table(sample.rows[:0], {}))
    problem = problem_of(formula, frame, seed, "auto", standardize)
    responses = [(each.expression, each.levels) for each in frame.response.variables]
    if sum(levels is not None for _, levels in responses) > 1:
        raise refusal("A response of several factors", "Write interaction(a, b)")
    if len(responses) == 1:
        # A number with two values is read as classes.
        responses = [(responses[0][0], problem.response.levels)]
    design = problem.data.design
    assert isinstance(design, Independent)
    weights = frame.weights * (sample.share / sample.chances[frame.positions])
    corrections = np.bincount(problem.positions, weights) / design.counts
    design = replace(design, corrections=corrections, share=sample.share)
    reader = Reader(frame.binding, problem.blueprint, responses, missing)
    return replace(
        problem, data=replace(problem.data, design=design), table=DaskTable(table, reader)
    )


def with_few_rows(problem: Problem) -> Problem:
    """The rows that a fit goes on holding, and a census of the table unless they are all of it."""
    data = problem.data.subsample(SAMPLE_ROWS)
    if not data.design.is_subsample:
        return problem
    assert problem.table is not None
    census, n_dropped = problem.table.census(mean(data.x, data.weights))
    places = {"positions": np.arange(len(data)), "index": pd.RangeIndex(len(data))}
    return replace(problem, data=data, n_dropped=n_dropped, census=census, **places)
