"""A formula's expressions, with each name looked up in a table's columns. No row is read."""

import inspect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from kdrstat._formula.spectra import with_spectra
from kdrstat._formula.syntax import Node, deparse, parse, walk
from kdrstat._formula.term_algebra import ExpandedTerms, Sides, expand_terms, split_formula
from kdrstat._frame.expressions import Expression
from kdrstat._frame.surv import surv_arguments
from kdrstat._frame.table import Table
from kdrstat._frame.variables import several_variables
from kdrstat.exceptions import KdrstatError


class ModelArguments(NamedTuple):
    """The arguments that change what is modelled, as the user gave them."""

    family: Any = None
    treatment: Any = None
    propensity: Any = None


_PLAIN = ModelArguments()


@dataclass(frozen=True)
class BoundFormula:
    responses: list[Expression]
    predictors: list[Expression]
    terms: ExpandedTerms
    given: list[Expression]
    given_terms: ExpandedTerms | None
    mentioned: list[Expression]  # all the variables above, and any that the formula subtracts
    weighting: Expression | None
    grouping: Expression | None
    declared: dict[str, Expression]  # the sampling design's arguments, such as cluster, by name
    surv: Node | None
    beside: dict[str, Expression]  # the offset, the treatment and its propensity, by name

    @property
    def needed(self) -> list[Expression]:
        """The expressions that a row must have values for, or it is dropped."""
        return [
            *self.mentioned,
            *filter(None, (self.weighting, self.grouping)),
            *self.beside.values(),
        ]


def bind_option(name: str, value: Any, table: Table) -> Expression | None:
    """Bind an argument such as `weights`: a column, a formula's expression, or a vector."""
    if value is None:
        return None
    if not isinstance(value, str):
        table.add_vector(name := f"{name}=", value)
        return Expression.bind(("name", name), table)
    tree = ("name", value) if table.has(value) else parse(value.lstrip("~"))
    bound = Expression.bind(tree, table)
    if name in ("group", "cluster") and len(bound.columns) > 1 and _lists_variables(name, tree):
        raise several_variables(name, bound.label)
    return bound


def _lists_variables(argument: str, tree: Node) -> bool:
    """Whether R would read several factors, as in 'a + b'. Arithmetic would merge their cells."""
    if tree[0] == "group":
        return _lists_variables(argument, tree[1])
    if tree[0] == "binary" and argument == "group":  # a condition makes two groups
        return tree[1] in ("*", ":", "/", "^")
    return tree[0] in ("sum", "binary")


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


def _surv_call(responses: list[Node], table: Table) -> Node | None:
    """The response's call of Surv. None if there is none, or the caller defines its own Surv."""
    calls = [node for node in responses if node[:2] == ("call", "Surv")]
    if not calls or inspect.isfunction(table.scope.get("Surv")):
        return None
    if len(responses) > 1:
        raise KdrstatError("Surv must be the whole response. Fit the other responses apart.")
    return calls[0]


def _offsets(side: Node | None) -> tuple[Node | None, list[Node]]:
    """The side without its offsets, and their arguments."""
    if side is None:
        return None, []
    parts = side[1] if side[0] == "sum" else (("+", side),)
    calls = [part for part in parts if part[0] == "+" and part[1][:2] == ("call", "offset")]
    if not calls:
        return side, []
    rest = tuple(part for part in parts if part not in calls)
    return ("sum", rest) if rest else None, [value for _, call in calls for _, value in call[2]]


def _without_offset(sides: Sides, table: Table, family: Any) -> tuple[Sides, Expression | None]:
    if inspect.isfunction(table.scope.get("offset")):
        return sides, None
    (right, first), (given, second) = _offsets(sides.right), _offsets(sides.given)
    if not (parts := first + second):
        return sides, None
    tree = parts[0] if len(parts) == 1 else ("sum", tuple(("+", part) for part in parts))
    if family is None:
        raise KdrstatError(
            f"offset({deparse(tree)}) needs a family. For counts or rates, call kdr() with "
            f"family='poisson'. Otherwise adjust for it, as in 'y ~ x | {deparse(tree)}', or take "
            "it from the response."
        )
    if right is None:
        raise KdrstatError("The formula has an offset and no predictors. Name at least one column.")
    return Sides(sides.responses, right, given), Expression.bind(tree, table)


def bind_formula(
    formula: str,
    table: Table,
    weights: Any,
    group: Any,
    one_sided: bool = False,
    model: ModelArguments = _PLAIN,
    **design: Any,
) -> BoundFormula:
    sides, offset = _without_offset(split_formula(formula, one_sided), table, model.family)
    bound: dict[Node, Expression] = {}

    def bind(nodes: list[Node]) -> list[Expression]:
        bound.update({node: Expression.bind(node, table) for node in nodes if node not in bound})
        return [bound[node] for node in nodes]

    def unused() -> list[str]:
        used = {name for each in [*bound.values(), *options] for name in each.columns}
        return [name for name in table.names if name not in used]

    def expand(side: Node) -> tuple[ExpandedTerms, list[Expression]]:
        if side is sides.right and not callable(table.scope.get("spectrum")):
            side = with_spectra(side, table.names, unused())
            bind([node for node in walk(side) if node[0] == "spectrum"])
        terms = expand_terms(side, unused(), not callable(table.scope.get("s")))
        bind(terms.mentioned)
        in_use = {node for term in terms.terms for node in term}
        return terms, [bound[node] for node in terms.mentioned if node in in_use]

    weighting, grouping = bind_option("weights", weights, table), bind_option("group", group, table)
    declared = {k: each for k, v in design.items() if (each := bind_option(k, v, table))}
    named = {"offset": offset, "treatment": bind_option("treatment", model.treatment, table)}
    if not isinstance(model.propensity, Real | Mapping):
        named["propensity"] = bind_option("propensity", model.propensity, table)
    beside = {name: each for name, each in named.items() if each}
    options = [*filter(None, (weighting, grouping)), *declared.values(), *beside.values()]
    surv = _surv_call(sides.responses, table)
    responses = bind(surv_arguments(surv) if surv else list(dict.fromkeys(sides.responses)))
    given_terms, given = None, list[Expression]()
    # The side with a '.' comes last, so that it can leave out what the other one uses.
    if sides.given is not None and ("symbol", ".") not in walk(sides.given):
        given_terms, given = expand(sides.given)
    terms, predictors = expand(sides.right)
    if sides.given is not None and given_terms is None:
        given_terms, given = expand(sides.given)
    if given_terms and given_terms.curved:
        raise KdrstatError(
            "s() has no meaning right of the bar, where KDR already adjusts by a smooth function. "
            "Write the covariates alone."
        )
    _refuse_overlap(responses, predictors + given, "the response")
    _refuse_overlap(predictors, given, "left of the bar")
    _refuse_overlap([grouping] if grouping else [], responses + predictors, "the group")
    if treatment := beside.get("treatment"):
        others = responses + predictors + given + ([grouping] if grouping else [])
        _refuse_overlap([treatment], others, "the treatment")
    right = predictors, terms, given, given_terms
    return BoundFormula(
        responses, *right, list(bound.values()), weighting, grouping, declared, surv, beside
    )
