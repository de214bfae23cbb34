"""The model frame: a formula's variables on the rows that it can use."""

import inspect
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import one_of
from kdrstat._design import slips
from kdrstat._design.expressions import Expression
from kdrstat._design.matrix import Coding, code_terms
from kdrstat._design.reading import Reading
from kdrstat._design.sampling import (
    checked_weights,
    cluster_codes,
    require_complete,
    sampling_weights,
    time_ranks,
)
from kdrstat._design.survival import surv_arguments
from kdrstat._design.syntax import Node, label, names_in, parse, walk
from kdrstat._design.table import Table, caller_scope
from kdrstat._design.terms import Terms, expand_terms, split_formula
from kdrstat._design.variables import Variable, read_variable
from kdrstat._design.vectors import is_logical, truth
from kdrstat._sample.study import Sampling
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
    positions: np.ndarray  # of the rows in the user's table
    index: pd.Index
    n_table_rows: int
    n_dropped: int  # for missing values
    sampling: Sampling
    sampling_labels: dict[str, str]  # by argument
    surv_label: str | None  # if the response's variables are the arguments of Surv

    def row_name(self, row: int) -> str:
        return str(self.index[row])


def _option(name: str, value: Any, table: Table) -> Expression | None:
    """Such as `weights` or `cluster`: a column, an expression as in a formula, or a vector."""
    if value is None:
        return None
    if not isinstance(value, str):
        table.add_vector(name := f"{name}=", value)
        return Expression.bind(("name", name), table)
    return Expression.bind(("name", value) if table.has(value) else parse(value.lstrip("~")), table)


def _is_condition(subset: Any, table: Table) -> bool:
    """False for the row numbers that R would take."""
    if isinstance(subset, str):
        return table.has(subset) or bool(names_in(parse(subset.lstrip("~"))))
    return np.asarray(subset).dtype.kind not in "iu"


def _chosen_rows(given: Any, table: Table) -> np.ndarray:
    if given is not None and not _is_condition(given, table):
        raise KdrstatError(_NOT_A_CONDITION)
    if (subset := _option("subset", given, table)) is None:
        return np.ones(len(table), dtype=bool)
    everywhere = np.ones(len(table), dtype=bool)
    chosen, missing, _ = subset.evaluate(table, everywhere)
    if chosen.ndim != 1 or not (is_logical(chosen) or missing.all()):
        raise KdrstatError(_NOT_A_CONDITION)
    slips.warn_of_respelt_columns([subset], table, everywhere)
    return truth(chosen) == 1


def _refuse_overlap(own: list[Expression], others: list[Expression], role: str) -> None:
    users = defaultdict(list)
    for other in others:
        for name in other.columns:
            users[name].append(other)
    for first in own:
        for second in users.get(first.columns[0], ()):
            if set(first.columns) <= set(second.columns):
                place = "" if first.label == second.label else f" in {second.label!r}"
                raise KdrstatError(
                    f"{first.label!r} is {role}, and the formula uses it again{place}. "
                    "Remove one of the two."
                )


def _complete_rows(readings: list[Reading], chosen: np.ndarray, missing: str) -> np.ndarray:
    rows = chosen.copy()
    for reading in readings:
        rows &= ~reading.missing
    if rows.sum() < chosen.sum() and (missing == "raise" or not rows.any()):
        name, lacking = max(slips.gaps(readings, chosen).items(), key=lambda gap: gap[1].sum())
        remedy = (
            "Fill it in, or use missing='drop'."
            if rows.any()
            else "No complete row is left. Fill it in, or drop that column from the table."
        )
        raise KdrstatError(
            f"{name!r} is missing in {lacking.sum():,} of {chosen.sum():,} rows, first in row "
            f"{readings[0].table.row_name(int(lacking.argmax()))}. {remedy}"
        )
    return rows


def _read_sampling(
    declared: dict[str, Expression], table: Table, rows: np.ndarray
) -> tuple[np.ndarray, Sampling]:
    """The rows that have a sampling weight, and how those were drawn."""
    readings = {name: Reading(each, table, learn=True) for name, each in declared.items()}
    for name, reading in readings.items():
        require_complete(name, reading, rows)
    clusters = times = weights = None
    if "sampling_weights" in readings:
        weights = sampling_weights(readings["sampling_weights"], rows)
        rows = weights > 0
        weights = weights[rows]
    if "cluster" in readings and rows.any():
        clusters = cluster_codes(readings["cluster"], rows)
    if "order_by" in readings and rows.any():
        times = time_ranks(readings["order_by"], rows, clusters)
    return rows, Sampling(clusters, times, weights)


def _surv_call(responses: list[Node], table: Table) -> Node | None:
    """The caller's own function of that name comes first, as always."""
    calls = [node for node in responses if node[:2] == ("call", "Surv")]
    if not calls or inspect.isfunction(table.scope.get("Surv")):
        return None
    if len(responses) > 1:
        raise KdrstatError("Surv must be the whole response. Fit the other responses apart.")
    return calls[0]


def model_frame(
    formula: str,
    data: Any,
    *,
    missing: str = "drop",
    weights: Any = None,
    subset: Any = None,
    group: Any = None,
    opaque: tuple[bool, bool, bool] = (False, False, False),
    one_sided: bool = False,
    **design: Any,
) -> ModelFrame:
    """`opaque` marks the sides (response, predictors, given) that a user's kernel reads.

    With `one_sided` the formula may lack a response, whose side is then empty. `design` holds
    cluster, order_by and sampling_weights.
    """
    one_of("missing", missing, ("drop", "raise"))
    sides, table = split_formula(formula, one_sided), Table(data, caller_scope())
    bound: dict[Node, Expression] = {}

    def bind(nodes: list[Node]) -> list[Expression]:
        bound.update({node: Expression.bind(node, table) for node in nodes if node not in bound})
        return [bound[node] for node in nodes]

    def unused() -> list[str]:
        used = {name for each in [*bound.values(), *options] for name in each.columns}
        return [name for name in table.names if name not in used]

    def expand(side: Node) -> tuple[Terms, list[Expression]]:
        terms = expand_terms(side, unused())
        bind(terms.mentioned)
        in_use = {node for term in terms.terms for node in term}
        return terms, [bound[node] for node in terms.mentioned if node in in_use]

    weighting, grouping = _option("weights", weights, table), _option("group", group, table)
    declared = {k: each for k, v in design.items() if (each := _option(k, v, table))}
    options = [*filter(None, (weighting, grouping)), *declared.values()]
    surv = _surv_call(sides.responses, table)
    responses = bind(surv_arguments(surv) if surv else list(dict.fromkeys(sides.responses)))
    given_terms, given = None, list[Expression]()
    # The side with a '.' comes last, so that it can leave out what the other one uses.
    if sides.given is not None and ("symbol", ".") not in walk(sides.given):
        given_terms, given = expand(sides.given)
    terms, predictors = expand(sides.right)
    if sides.given is not None and given_terms is None:
        given_terms, given = expand(sides.given)
    _refuse_overlap(responses, predictors + given, "the response")
    _refuse_overlap(predictors, given, "left of the bar")
    _refuse_overlap([grouping] if grouping else [], responses + predictors, "the group")

    chosen = _chosen_rows(subset, table)
    readings = {each.tree: Reading(each, table, learn=True) for each in bound.values()}
    by_weight = Reading(weighting, table, learn=True) if weighting else None
    by_group = Reading(grouping, table, learn=True) if grouping else None
    everything = [*readings.values(), *filter(None, (by_weight, by_group))]
    complete = _complete_rows(everything, chosen, missing)
    counts = checked_weights(by_weight, complete, "weights must be finite counts of at least 0")
    kept, sampling = _read_sampling(declared, table, counts > 0)
    if not kept.any():
        raise KdrstatError("There are no rows to use. Check the data, subset and weights.")
    slips.warn_of_lost_rows(everything, chosen, complete)

    def read(side: list[Expression], terms: Terms | None, role: str, is_opaque: bool) -> Side:
        role = "opaque" if is_opaque else role
        variables = [read_variable(readings[each.tree], kept, role) for each in side]
        where = {each.tree: position for position, each in enumerate(side)}
        listed = terms.terms if terms else [(each.tree,) for each in side]
        return Side(variables, code_terms([tuple(where[n] for n in t) for t in listed], variables))

    frame = ModelFrame(
        response=read(responses, None, "response", opaque[0]),
        predictors=read(predictors, terms, "predictor", opaque[1]),
        given=read(given, given_terms, "predictor", opaque[2]) if given else None,
        group=read_variable(by_group, kept, "group") if by_group else None,
        weights=counts[kept],
        positions=np.flatnonzero(kept),
        index=table.index if kept.all() else table.index[kept],
        n_table_rows=len(table),
        n_dropped=int(chosen.sum() - complete.sum()),
        sampling=sampling,
        sampling_labels={name: each.label for name, each in declared.items()},
        surv_label=label(surv) if surv else None,
    )
    _warn_of_slips(frame, table, kept, terms.unnamed | (given_terms or terms).unnamed)
    return frame


def _warn_of_slips(frame: ModelFrame, table: Table, kept: np.ndarray, unnamed: set[Node]) -> None:
    sides = filter(None, (frame.response, frame.predictors, frame.given))
    variables = [variable for side in sides for variable in side.variables]
    slips.warn_of_respellings([*variables, *filter(None, [frame.group])], table, kept)
    slips.warn_of_identifiers([v for v in variables if v.expression.tree in unnamed], table)
    if frame.group:
        slips.warn_of_a_continuous_group(frame.group, table)
