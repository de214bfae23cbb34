"""A formula's expressions, with each name settled against a table's columns. No row is read."""

import inspect
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from kdrstat._design.expressions import Expression
from kdrstat._design.survival import surv_arguments
from kdrstat._design.syntax import Node, parse, walk
from kdrstat._design.table import Table
from kdrstat._design.terms import Terms, expand_terms, split_formula
from kdrstat._design.variables import several_variables
from kdrstat.exceptions import KdrstatError


@dataclass(frozen=True)
class Binding:
    responses: list[Expression]
    predictors: list[Expression]
    terms: Terms
    given: list[Expression]
    given_terms: Terms | None
    mentioned: list[Expression]  # all of those, and any that the formula subtracts
    weighting: Expression | None
    grouping: Expression | None
    declared: dict[str, Expression]  # of cluster, order_by and sampling_weights
    surv: Node | None

    @property
    def needed(self) -> list[Expression]:
        """A row that lacks one of these is dropped."""
        return [*self.mentioned, *filter(None, (self.weighting, self.grouping))]


def bind_option(name: str, value: Any, table: Table) -> Expression | None:
    """Such as `weights` or `cluster`: a column, an expression as in a formula, or a vector."""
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
    """To R, 'a + b' and 'a * b' name two factors. As arithmetic they would merge their cells."""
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
    """The caller's own function of that name comes first, as always."""
    calls = [node for node in responses if node[:2] == ("call", "Surv")]
    if not calls or inspect.isfunction(table.scope.get("Surv")):
        return None
    if len(responses) > 1:
        raise KdrstatError("Surv must be the whole response. Fit the other responses apart.")
    return calls[0]


def bind_formula(
    formula: str, table: Table, weights: Any, group: Any, one_sided: bool = False, **design: Any
) -> Binding:
    sides = split_formula(formula, one_sided)
    bound: dict[Node, Expression] = {}

    def bind(nodes: list[Node]) -> list[Expression]:
        bound.update({node: Expression.bind(node, table) for node in nodes if node not in bound})
        return [bound[node] for node in nodes]

    def unused() -> list[str]:
        used = {name for each in [*bound.values(), *options] for name in each.columns}
        return [name for name in table.names if name not in used]

    def expand(side: Node) -> tuple[Terms, list[Expression]]:
        terms = expand_terms(side, unused(), not callable(table.scope.get("s")))
        bind(terms.mentioned)
        in_use = {node for term in terms.terms for node in term}
        return terms, [bound[node] for node in terms.mentioned if node in in_use]

    weighting, grouping = bind_option("weights", weights, table), bind_option("group", group, table)
    declared = {k: each for k, v in design.items() if (each := bind_option(k, v, table))}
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
    if given_terms and given_terms.curved:
        raise KdrstatError(
            "s() has no meaning right of the bar, where KDR already adjusts by a smooth function. "
            "Write the covariates alone."
        )
    _refuse_overlap(responses, predictors + given, "the response")
    _refuse_overlap(predictors, given, "left of the bar")
    _refuse_overlap([grouping] if grouping else [], responses + predictors, "the group")
    right = predictors, terms, given, given_terms
    return Binding(responses, *right, list(bound.values()), weighting, grouping, declared, surv)
