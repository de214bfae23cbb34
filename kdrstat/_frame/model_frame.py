"""The model frame: a formula's variables on the rows that it can use."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import one_of
from kdrstat._formula.syntax import Node, label, names_in, parse
from kdrstat._formula.term_algebra import ExpandedTerms
from kdrstat._formula.vectors import is_logical, truth
from kdrstat._frame import data_warnings
from kdrstat._frame.bound_formula import BoundFormula, ModelArguments, bind_formula, bind_option
from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.expressions import Expression
from kdrstat._frame.model_matrix import Coding, code_terms
from kdrstat._frame.surv import event_levels
from kdrstat._frame.survey import read_survey
from kdrstat._frame.table import Table, caller_scope
from kdrstat._frame.trials import copies_and_trials
from kdrstat._frame.variables import Variable, read_variable
from kdrstat._frame.weights import (
    frequencies,
    require_complete,
    sampling_weights,
    table_copies,
    time_ranks,
)
from kdrstat._sampling.study import SamplingLabels
from kdrstat.exceptions import KdrstatError

_NOT_A_CONDITION = (
    "subset must be True or False for each row, or a condition such as 'age > 30'. "
    "To choose rows by number, pass data.iloc[rows]."
)


@dataclass(frozen=True)
class Side:
    variables: list[Variable]
    codings: list[Coding]

    @property
    def term_labels(self) -> list[str]:
        return [":".join(self.variables[i].label for i, _ in coding) for coding in self.codings]


@dataclass(frozen=True)
class ModelFrame:
    response: Side
    predictors: Side
    given: Side | None
    group: Variable | None
    weights: np.ndarray
    trials: np.ndarray | None  # of grouped binary data
    positions: np.ndarray  # of the rows in the user's table
    index: pd.Index
    n_table_rows: int
    n_dropped: int  # for missing values
    sampling: SamplingLabels
    sampling_labels: dict[str, str]  # by argument
    surv_label: str | None  # if the response's variables are the arguments of Surv
    event_codes: np.ndarray  # of Surv's event in the whole table; otherwise empty
    binding: BoundFormula
    table: Table
    modelling: ModelArguments
    beside: dict[str, ExpressionValues]  # the offset, the treatment and its propensity
    event_levels: list[Any] | None  # all the levels of Surv's event, if it is a factor
    stands_for: np.ndarray | None  # in a sample of a larger table, the rows that each represents

    @property
    def kept(self) -> np.ndarray:
        """Marks the table's rows that are used."""
        return np.bincount(self.positions, minlength=self.n_table_rows) > 0

    def row_name(self, row: int) -> str:
        return str(self.index[row])


def _is_condition(subset: Any, table: Table) -> bool:
    """Whether `subset` is a condition, and not the row numbers that R would also take."""
    if isinstance(subset, str):
        return table.has(subset) or bool(names_in(parse(subset.lstrip("~"))))
    return np.asarray(subset).dtype.kind not in "iu"


def _chosen_rows(given: Any, table: Table) -> np.ndarray:
    if given is not None and not _is_condition(given, table):
        raise KdrstatError(_NOT_A_CONDITION)
    if (subset := bind_option("subset", given, table)) is None:
        return np.ones(len(table), dtype=bool)
    everywhere = np.ones(len(table), dtype=bool)
    chosen, missing, _ = subset.evaluate(table, everywhere)
    if chosen.ndim != 1 or not (is_logical(chosen) or missing.all()):
        raise KdrstatError(_NOT_A_CONDITION)
    data_warnings.warn_of_respelt_columns([subset], table, everywhere)
    return truth(chosen) == 1


def incomplete(name: str, count: int, total: int, first: str, any_left: Any) -> KdrstatError:
    remedy = (
        "Fill it in, or use missing='drop'."
        if any_left
        else "No complete row is left. Fill it in, or drop that column from the table."
    )
    return KdrstatError(
        f"{name!r} is missing in {count:,} of {total:,} rows, first in row {first}. {remedy}"
    )


def complete_rows(readings: list[ExpressionValues], chosen: np.ndarray, missing: str) -> np.ndarray:
    rows = chosen.copy()
    for reading in readings:
        rows &= ~reading.missing
    if rows.sum() < chosen.sum() and (missing == "raise" or not rows.any()):
        name, lacking = max(
            data_warnings.gaps(readings, chosen).items(), key=lambda gap: gap[1].sum()
        )
        first = readings[0].table.row_name(int(lacking.argmax()))
        raise incomplete(name, lacking.sum(), chosen.sum(), first, rows.any())
    return rows


def _read_sampling(
    declared: dict[str, Expression],
    table: Table,
    rows: np.ndarray,
    by_weight: ExpressionValues | None,
) -> tuple[np.ndarray, SamplingLabels]:
    """The marked rows less those of sampling weight 0, and the labels of their design."""
    readings = {name: ExpressionValues(each, table, learn=True) for name, each in declared.items()}
    for name, reading in readings.items():
        require_complete(name, reading, rows)
    weights = None
    if "sampling_weights" in readings:
        weights = sampling_weights(readings["sampling_weights"], rows)
        rows = weights > 0
        weights = weights[rows]
    if not (readings and rows.any()):
        return rows, SamplingLabels()
    if (
        "order_by" in readings
        and "cluster" not in readings
        and {"strata", "population"} & {*readings}
    ):
        raise KdrstatError(
            "One series is not a sample from strata or from a finite population. Name the series "
            "that were drawn with cluster=, or leave out order_by."
        )
    sampling = read_survey(readings, rows, table_copies(by_weight, len(table)))
    if "order_by" in readings:
        sampling = sampling._replace(
            times=time_ranks(readings["order_by"], rows, sampling.clusters)
        )
    return rows, sampling if weights is None else sampling._replace(weights=weights)


def model_frame(
    formula: str,
    data: Any,
    *,
    missing: str = "drop",
    weights: Any = None,
    subset: Any = None,
    group: Any = None,
    family: Any = None,
    treatment: Any = None,
    propensity: Any = None,
    opaque: tuple[bool, bool, bool] = (False, False, False),
    one_sided: bool = False,
    sampled: tuple[BoundFormula, np.ndarray] | None = None,
    **design: Any,
) -> ModelFrame:
    """`opaque` marks the sides (response, predictors, given) that a user's kernel reads.

    With `one_sided` the formula may lack a response, whose side is then empty. `design` holds
    cluster, strata and the like. Data that are `sampled` from a larger table come with the formula
    as it was learnt there, and the number of its rows that each one stands for.
    """
    one_of("missing", missing, ("drop", "raise"))
    table = Table(data, caller_scope())
    if isinstance(population := design.get("population"), Real):
        design["population"] = np.full(len(table), population)
    modelling = ModelArguments(family, treatment, propensity)
    bound = (
        sampled[0]
        if sampled
        else bind_formula(formula, table, weights, group, one_sided, modelling, **design)
    )
    chosen = _chosen_rows(subset, table)
    readings = {each.tree: ExpressionValues(each, table, learn=True) for each in bound.mentioned}
    by_weight = ExpressionValues(bound.weighting, table, learn=True) if bound.weighting else None
    by_group = ExpressionValues(bound.grouping, table, learn=True) if bound.grouping else None
    beside = {
        name: ExpressionValues(each, table, learn=True) for name, each in bound.beside.items()
    }
    everything = [*readings.values(), *filter(None, (by_weight, by_group)), *beside.values()]
    complete = complete_rows(everything, chosen, missing)
    counts, trials = frequencies(by_weight, complete), None
    if family == "binomial" and not bound.surv:
        responses = [readings[each.tree] for each in bound.responses]
        counts, trials, by_weight = copies_and_trials(responses, counts, by_weight)
    kept, sampling = _read_sampling(bound.declared, table, counts > 0, by_weight)
    if not kept.any():
        raise KdrstatError("There are no rows to use. Check the data, subset and weights.")
    if not sampled:
        data_warnings.warn_of_lost_rows(everything, chosen, complete)

    def read(
        side: list[Expression], terms: ExpandedTerms | None, role: str, is_opaque: bool
    ) -> Side:
        role = "opaque" if is_opaque else role
        variables = [read_variable(readings[each.tree], kept, role) for each in side]
        where = {each.tree: position for position, each in enumerate(side)}
        listed = terms.terms if terms else [(each.tree,) for each in side]
        return Side(variables, code_terms([tuple(where[n] for n in t) for t in listed], variables))

    frame = ModelFrame(
        response=read(bound.responses, None, "surv" if bound.surv else "response", opaque[0]),
        predictors=read(bound.predictors, bound.terms, "predictor", opaque[1]),
        given=read(bound.given, bound.given_terms, "predictor", opaque[2]) if bound.given else None,
        group=read_variable(by_group, kept, "group") if by_group else None,
        weights=counts[kept],
        trials=None if trials is None else trials[kept],
        positions=np.flatnonzero(kept),
        index=table.index if kept.all() else table.index[kept],
        n_table_rows=len(table),
        n_dropped=int(chosen.sum() - complete.sum()),
        sampling=sampling,
        sampling_labels={name: each.label for name, each in bound.declared.items()},
        surv_label=label(bound.surv) if bound.surv else None,
        event_codes=np.unique(readings[bound.responses[-1].tree].numbers() if bound.surv else []),
        binding=bound,
        table=table,
        modelling=modelling,
        beside=beside,
        event_levels=event_levels(readings[bound.responses[-1].tree], kept) if bound.surv else None,
        stands_for=sampled[1][kept] if sampled else None,
    )
    unnamed = bound.terms.unnamed | (bound.given_terms or bound.terms).unnamed
    _warn_of_likely_mistakes(frame, table, kept, unnamed)
    return frame


def _warn_of_likely_mistakes(
    frame: ModelFrame, table: Table, kept: np.ndarray, unnamed: set[Node]
) -> None:
    sides = filter(None, (frame.response, frame.predictors, frame.given))
    variables = [variable for side in sides for variable in side.variables]
    data_warnings.warn_of_respellings([*variables, *filter(None, [frame.group])], table, kept)
    units = [each for name, each in frame.binding.declared.items() if name in ("cluster", "strata")]
    data_warnings.warn_of_respelt_columns(units, table, kept)
    data_warnings.warn_of_identifiers([v for v in variables if v.expression.tree in unnamed], table)
    if frame.group:
        data_warnings.warn_of_a_continuous_group(frame.group, table)
