"""A formula's sides as lists of terms. formulaic does the algebra, on safe aliases."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from formulaic import Formula
from formulaic.errors import FormulaicError

from kdrstat._design.syntax import Node, deparse, names_in, parse, walk
from kdrstat.exceptions import KdrstatError

Term = tuple[Node, ...]
MAX_TERMS = 20_000


class Sides(NamedTuple):
    responses: list[Node]
    right: Node
    given: Node | None


class Terms(NamedTuple):
    terms: list[Term]  # main effects first, as in R
    mentioned: list[Node]  # the subtracted ones too


def split_formula(formula: Any) -> Sides:
    if not isinstance(formula, str):
        raise KdrstatError(
            f"The formula must be text such as 'y ~ x1 + x2', not {type(formula).__name__}."
        )
    tree = None if formula.lstrip().startswith("~") else parse(formula)
    if tree is None or tree[:2] != ("binary", "~") or tree[2][:2] == ("binary", "~"):
        raise KdrstatError(
            f"The formula {formula!r} needs a response, one '~' and predictors, as in 'y ~ .'."
        )
    _, _, left, right = tree
    if right[:2] == ("binary", "|"):
        return Sides(_responses(left), right[2], right[3])
    return Sides(_responses(left), right, None)


def _responses(left: Node) -> list[Node]:
    if left[:2] == ("call", "cbind") and left[2]:
        return [argument for _, argument in left[2]]
    if left[0] == "sum":
        parts = _fill_ellipses(left[1])
        if all(sign == "+" and names_in(part) for sign, part in parts):
            return [part for _, part in parts]
    return [left]


def _fill_ellipses(parts: Sequence[tuple[str, Node]]) -> list[tuple[str, Node]]:
    filled: list[tuple[str, Node]] = []
    for position, (sign, part) in enumerate(parts):
        if part != ("symbol", "..."):
            filled.append((sign, part))
            continue
        ends = [end for _, end in parts[max(position - 1, 0) : position + 2 : 2]]
        first, last, *_ = [
            re.fullmatch(r"(.*?)(\d+)", end[1]) if end[0] == "name" else None for end in ends
        ] + [None, None]
        if not (first and last and first[1] == last[1]) or not (
            0 < int(last[2]) - int(first[2]) <= MAX_TERMS
        ):
            raise KdrstatError(
                "'...' must stand between two names that differ only in a rising number, "
                "as in 'x1 + ... + x6'."
            )
        numbers = range(int(first[2]) + 1, int(last[2]))
        filled += [(sign, ("name", f"{first[1]}{i:0{len(first[2])}}")) for i in numbers]
    return filled


def _balanced_sum(aliases: Sequence[str]) -> str:
    """Nested in halves, because formulaic's work on a flat sum grows with its square."""
    if len(aliases) < 16:
        return f"({' + '.join(aliases)})"
    half = len(aliases) // 2
    return f"({_balanced_sum(aliases[:half])} + {_balanced_sum(aliases[half:])})"


def _crosses_variables(operator: str, *sides: Node) -> bool:
    """False for arithmetic such as 1/x, where the 1 would pass for an intercept."""
    return operator in (":", "*", "/", "%in%") and all(
        any(part[0] in ("name", "call", "symbol") for part in walk(side)) for side in sides
    )


class _Aliases:
    """Rewrites a side with v0, v1, ... for its variables, and bounds its number of terms."""

    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.numbers: dict[Node, int] = {}

    def of(self, node: Node) -> str:
        return f"v{self.numbers.setdefault(node, len(self.numbers))}"

    def rewrite(self, node: Node) -> tuple[str, float]:
        match node:
            case ("name", _) | ("call", _, _):
                return self.of(node), 1
            case ("symbol", "."):
                if not self.dot:
                    raise KdrstatError("'.' stands for no column here: the table has no others.")
                return _balanced_sum([self.of(("name", name)) for name in self.dot]), len(self.dot)
            case ("group", inner):
                text, count = self.rewrite(inner)
                return f"({text})", count
            case ("number", "0" | "1") | ("unary", "-" | "+", ("number", "0" | "1")):
                # Directions do not depend on an intercept, so one is always assumed.
                return "1", 1
            case ("sum", parts):
                pieces = [(sign, *self.rewrite(part)) for sign, part in _fill_ellipses(parts)]
                text = " ".join(f"{sign} {piece}" for sign, piece, _ in pieces)[2:]
                return text, sum(count for _, _, count in pieces)
            case ("binary", "^", base, ("number", power)) if power.isdigit() and int(power):
                text, count = self.rewrite(base)
                if base[0] in ("name", "call") and int(power) > 1:
                    raise KdrstatError(
                        f"In a formula, {deparse(node)} crosses {deparse(base)} with itself and "
                        f"is no power. Write I({deparse(node)})."
                    )
                order = min(int(power), int(count), 30)
                return f"{text}**{order}", float(count) ** order / 2
            case ("binary", operator, left, right) if _crosses_variables(operator, left, right):
                (a, a_count), (b, b_count) = self.rewrite(left), self.rewrite(right)
                spelled = ":" if operator == "%in%" else operator
                return f"({a} {spelled} {b})", (a_count + 1) * (b_count + 1) - 1
        raise KdrstatError(
            f"{deparse(node)!r} is not a term. Put arithmetic inside I(), as in I(2 * x), and "
            "backticks around a column named with a number or symbols, as in `0`."
        )


@lru_cache(maxsize=256)
def _expand(aliased: str) -> tuple[tuple[int, ...], ...]:
    terms = (
        tuple(sorted(int(f.expr[1:]) for f in term.factors if f.expr.startswith("v")))
        for term in Formula(aliased)
    )
    return tuple(dict.fromkeys(term for term in terms if term))


def expand_terms(side: Node, dot: Sequence[str]) -> Terms:
    """The terms of one side, where '.' stands for the columns in `dot`."""
    aliases = _Aliases(dot)
    aliased, count = aliases.rewrite(side)
    if count > MAX_TERMS:
        raise KdrstatError(
            f"The formula expands to about {count:,.0f} terms, and the limit is {MAX_TERMS:,}. "
            "Use fewer variables or interactions."
        )
    try:
        numbered = _expand(aliased)
    except (FormulaicError, RecursionError, TypeError) as error:
        raise KdrstatError(
            f"Cannot expand {deparse(side)!r} into terms. Simplify it, or use '.'."
        ) from error
    if not numbered:
        raise KdrstatError(f"{deparse(side)!r} leaves no predictors. Name at least one column.")
    mentioned = list(aliases.numbers)
    return Terms([tuple(mentioned[i] for i in term) for term in numbered], mentioned)
