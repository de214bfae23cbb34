"""The model frame: a formula's variables on the rows that it can use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import one_of
from kdrstat._design.expressions import Expression
from kdrstat._design.matrix import Coding, code_terms
from kdrstat._design.syntax import Node, names_in, parse, walk
from kdrstat._design.table import Table, caller_scope
from kdrstat._design.terms import Terms, expand_terms, split_formula
from kdrstat._design.variables import Variable, read_variable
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

    def row_name(self, row: int) -> str:
        return str(self.index[row])


def _option(name: str, value: Any, table: Table) -> Expression | None:
    """`weights`, `subset` or `group`: a column, an expression as in a formula, or a vector."""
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
    rows = table.complete(subset.columns)
    chosen = subset.evaluate(table, rows)
    if chosen.dtype != bool or chosen.ndim != 1:
        raise KdrstatError(_NOT_A_CONDITION)
    rows[rows] = chosen
    return rows


def _weights(expression: Expression | None, table: Table, rows: np.ndarray) -> np.ndarray:
    weights = rows.astype(float)
    if expression is not None and rows.any():
        given = expression.evaluate(table, rows)
        if (
            given.dtype not in (float, bool)
            or given.ndim != 1
            or not np.all((given >= 0) & (given < 1e15))
        ):
            raise KdrstatError("weights must be finite counts of at least 0, one for each row.")
        weights[rows] = given
    return weights


def _refuse_overlap(own: list[Expression], others: list[Expression], role: str) -> None:
    for first in own:
        for second in others:
            if set(first.columns) <= set(second.columns):
                raise KdrstatError(
                    f"{first.label!r} is {role}, and the formula uses it again"
                    + f" in {second.label!r}" * (first.label != second.label)
                    + ". Remove one of the two."
                )


def _complete_rows(
    table: Table, expressions: list[Expression], chosen: np.ndarray, missing: str
) -> np.ndarray:
    names = list(dict.fromkeys(name for each in expressions for name in each.columns))
    rows = chosen & table.complete(names)
    if rows.sum() < chosen.sum() and (missing == "raise" or not rows.any()):
        worst = max(names, key=lambda name: table.missing(name)[chosen].sum())
        lacking = np.flatnonzero(table.missing(worst) & chosen)
        raise KdrstatError(
            f"{worst!r} is missing in {len(lacking):,} of {chosen.sum():,} rows, first in row "
            f"{table.row_name(lacking[0])}. "
            + ("Fill it in, or use missing='drop'." if rows.any() else "No complete row is left.")
        )
    return rows


def model_frame(
    formula: str,
    data: Any,
    *,
    missing: str = "drop",
    weights: Any = None,
    subset: Any = None,
    group: Any = None,
    opaque: tuple[bool, bool, bool] = (False, False, False),
) -> ModelFrame:
    """`opaque` marks the sides (response, predictors, given) that a user's kernel reads."""
    one_of("missing", missing, ("drop", "raise"))
    sides, table = split_formula(formula), Table(data, caller_scope())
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
    options = [option for option in (weighting, grouping) if option]
    responses = bind(list(dict.fromkeys(sides.responses)))
    given_terms, given = None, list[Expression]()
    # The side with a '.' comes last, so that it can leave out what the other one uses.
    if sides.given is not None and ("symbol", ".") not in walk(sides.given):
        given_terms, given = expand(sides.given)
    terms, predictors = expand(sides.right)
    if sides.given is not None and given_terms is None:
        given_terms, given = expand(sides.given)
    _refuse_overlap(responses, predictors + given, "the response")
    _refuse_overlap(predictors, given, "a tested variable")
    _refuse_overlap([grouping] if grouping else [], responses + predictors, "the group")

    chosen = _chosen_rows(subset, table)
    complete = _complete_rows(table, [*bound.values(), *options], chosen, missing)
    counts = _weights(weighting, table, complete)
    kept = counts > 0
    if not kept.any():
        raise KdrstatError("There are no rows to use. Check the data, subset and weights.")

    def read(side: list[Expression], terms: Terms | None, role: str, is_opaque: bool) -> Side:
        variables = [read_variable(e, table, kept, "opaque" if is_opaque else role) for e in side]
        where = {each.tree: position for position, each in enumerate(side)}
        listed = terms.terms if terms else [(each.tree,) for each in side]
        return Side(variables, code_terms([tuple(where[n] for n in t) for t in listed], variables))

    return ModelFrame(
        response=read(responses, None, "response", opaque[0]),
        predictors=read(predictors, terms, "predictor", opaque[1]),
        given=read(given, given_terms, "predictor", opaque[2]) if given else None,
        group=read_variable(grouping, table, kept, "group") if grouping else None,
        weights=counts[kept],
        positions=np.flatnonzero(kept),
        index=table.frame.index if kept.all() else table.frame.index[kept],
        n_table_rows=len(table),
        n_dropped=int(chosen.sum() - complete.sum()),
    )
