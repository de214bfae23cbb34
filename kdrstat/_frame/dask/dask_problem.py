"""A formula read against a Dask table: a sample in memory, and rules for every partition."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import one_of, seed_from
from kdrstat._data.observations import Observations
from kdrstat._frame.blueprint import read_again
from kdrstat._frame.bound_formula import BoundFormula, bind_formula
from kdrstat._frame.dask.column_summaries import learn_from
from kdrstat._frame.dask.dask_table import DaskTable, Reader, with_columns_of
from kdrstat._frame.dask.row_sample import RowSample, count_rows, draw_sample, fits_in_memory
from kdrstat._frame.model_frame import ModelFrame, model_frame
from kdrstat._frame.problem import Problem, problem_of
from kdrstat._frame.table import Table, caller_scope
from kdrstat._numerics.moments import mean
from kdrstat._row_caps import SAMPLE_ROWS
from kdrstat._sampling.independent import Independent
from kdrstat.exceptions import KdrstatError


def refusal(what: str, remedy: str = "Leave it out") -> KdrstatError:
    return KdrstatError(
        f"{what} cannot be used with a Dask table. {remedy}, or fit a sample in pandas."
    )


def _bind_dask_formula(
    formula: str, table: Any, weights: Any, group: Any, **others: Any
) -> BoundFormula:
    """Bind the formula to the columns. Unsupported arguments are refused before any read."""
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


def _reader(problem: Problem, frame: ModelFrame) -> Reader:
    responses = [(each.expression, each.levels) for each in frame.response.variables]
    if sum(levels is not None for _, levels in responses) > 1:
        raise refusal("A response of several factors", "Write interaction(a, b)")
    is_numeric = all(levels is None for _, levels in responses)
    two_values = problem.response.levels if is_numeric else None
    return Reader(frame.binding, problem.blueprint, responses, two_values)


def _weighted_sample(problem: Problem, frame: ModelFrame, sample: RowSample) -> Observations:
    """The sample's rows, each weighted by (an ordinary row's chance) / (its own chance)."""
    design = problem.data.design
    assert isinstance(design, Independent)
    weights = frame.weights * (sample.share / sample.chances[frame.positions])
    corrections = np.bincount(problem.positions, weights) / design.counts
    design = replace(design, corrections=corrections, share=sample.share)
    return replace(problem.data, design=design)


def read_dask_problem(
    formula: str, table: Any, rng: Any, standardize: bool, missing: str, **rows: Any
) -> Problem:
    seed, bound = seed_from(rng), _bind_dask_formula(formula, table, **rows)
    one_of("missing", missing, ("drop", "raise"))
    table = with_columns_of(table, bound.needed)
    learn_from(table, bound.needed)
    survey = count_rows(table, bound)
    if fits_in_memory(table, (gaps := survey.gaps).n_rows):
        sample = RowSample(table.compute(), np.ones(gaps.n_rows), 1.0)
        frame = model_frame(formula, sample.rows, missing=missing, **rows)
    else:
        gaps.report(table, bound, missing)
        sample = draw_sample(table, bound, survey)
        frame = model_frame(formula, sample.rows, sampled=(bound, 1 / sample.chances))
    for expression in frame.binding.needed:
        read_again(expression, Table(sample.rows[:0], {}))
    problem = problem_of(formula, frame, seed, "auto", standardize)
    data, whole = (
        _weighted_sample(problem, frame, sample),
        DaskTable(table, _reader(problem, frame)),
    )
    held, census = data.subsample(SAMPLE_ROWS), None
    if held.design.is_subsample:
        census = whole.census(survey.n_used, mean(held.x, held.weights))
    n_dropped = gaps.n_rows - gaps.n_complete
    return replace(problem, data=data, n_dropped=n_dropped, census=census, table=whole)


def with_few_rows(problem: Problem) -> Problem:
    """The problem with only the subsample of rows that the finished fit keeps."""
    draw = problem.data.design.subsample(SAMPLE_ROWS)
    data, first = problem.data.drawn(draw), np.unique(problem.positions, return_index=True)[1]
    inputs, rows = problem.inputs, first[draw.rows] if draw else first
    return replace(
        problem,
        data=data,
        positions=np.arange(len(data)),
        index=pd.RangeIndex(len(data)),
        inputs=None if inputs is None else inputs.iloc[rows].reset_index(drop=True),
        counts=None,
    )
