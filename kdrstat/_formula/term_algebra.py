"""A formula's sides as lists of terms, by R's algebra."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import combinations
from typing import Any, NamedTuple

from kdrstat._formula.syntax import Node, deparse, names_in, parse, random_effect, walk
from kdrstat.exceptions import KdrstatError

Term = tuple[Node, ...]
MAX_TERMS = 20_000
_MAX_PAIRS = 50 * MAX_TERMS  # tried in one crossing, where many may give the same term
_VARIABLE_IN_BRACKETS = ("<", "<=", ">", ">=", "==", "!=", "&", "!", "%%", "%/%")


class Form(IntEnum):
    """How a term was written. If it was written in several ways, the greatest value holds."""

    DOT = 0
    CURVED_DOT = 1  # s(.)
    PLAIN = 2
    CURVE = 3  # s(x)

    @property
    def is_curved(self) -> bool:
        return self in (Form.CURVED_DOT, Form.CURVE)


# An ordered set of terms. A term is the set of its variables' numbers.
_TermSet = dict[frozenset[int], Form]


class Sides(NamedTuple):
    responses: list[Node]
    right: Node
    given: Node | None


class ExpandedTerms(NamedTuple):
    terms: list[Term]  # main effects first, as in R
    mentioned: list[Node]  # every variable, including those that are subtracted
    unnamed: set[Node]  # the variables that only '.' brings in
    curved: dict[Node, Form]  # the main effects that are written in s()


def split_formula(formula: Any, one_sided: bool = False) -> Sides:
    """Split 'y ~ x | z' into its sides. With `one_sided`, y may be absent, as in '~ a + b'."""
    if not isinstance(formula, str):
        raise KdrstatError(
            f"The formula must be text such as 'y ~ x1 + x2', not {type(formula).__name__}."
        )
    lacks_left = formula.lstrip().startswith("~")
    left, right = None, parse(formula.lstrip()[1:] if lacks_left else formula)
    if not lacks_left and right[:2] == ("binary", "~"):
        _, _, left, right = right
    if (left is None and not (lacks_left and one_sided)) or (left or right)[:2] == ("binary", "~"):
        raise KdrstatError(
            f"The formula {formula!r} needs a response, one '~' and predictors, as in 'y ~ .'."
        )
    responses = [] if left is None else _responses(left)
    if right[:2] == ("binary", "|"):
        return Sides(responses, right[2], right[3])
    return Sides(responses, right, None)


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


def _crosses_variables(operator: str, *sides: Node) -> bool:
    """Whether the operator crosses terms. In 1/x it does not: the 1 is no intercept."""
    return operator in (":", "*", "/", "%in%") and all(
        any(part[0] in ("name", "call", "symbol") for part in walk(side)) for side in sides
    )


def _too_many(count: int) -> KdrstatError:
    return KdrstatError(
        f"The formula expands to {count:,} or more terms, and the limit is {MAX_TERMS:,}. "
        "Use fewer variables or interactions."
    )


def _crossed(left: _TermSet, right: Iterable[frozenset[int]]) -> _TermSet:
    """Each term on the left joined with each on the right."""
    others, joined = list(right), _TermSet()
    if len(left) * len(others) > _MAX_PAIRS:
        raise KdrstatError(
            f"The formula crosses {len(left):,} with {len(others):,} terms, and the limit is "
            f"{MAX_TERMS:,} in all. Use fewer variables or interactions."
        )
    for term in left:
        joined.update(dict.fromkeys((term | other for other in others), Form.PLAIN))
        if len(joined) > MAX_TERMS:
            raise _too_many(len(joined))
    return joined


def _power(base: _TermSet, order: int) -> _TermSet:
    terms = base
    for _ in range(min(order - 1, len(base))):
        terms = _crossed(base, terms)
    return terms


def _combined(operator: str, left: _TermSet, right: _TermSet) -> _TermSet:
    match operator:
        case ":":
            return _crossed(left, right)
        case "*":
            return left | right | _crossed(left, right)
        case "%in%":
            return _crossed(left, [frozenset().union(*right)])
    return left | _crossed(right, [frozenset().union(*left)])


class _Algebra:
    """Expands a side, and numbers its variables in the order in which they appear."""

    def __init__(self, dot: Sequence[str], has_curves: bool) -> None:
        self.has_curves = has_curves
        self.dot = [("name", name) for name in dot]
        self.numbers: dict[Node, int] = {}
        self.named: set[Node] = set()

    def main_effects(self, nodes: Sequence[Node], form: Form = Form.PLAIN) -> _TermSet:
        numbers = (self.numbers.setdefault(node, len(self.numbers)) for node in nodes)
        return {frozenset([number]): form for number in numbers}

    def curves(self, call: Node) -> _TermSet:
        match call[2]:
            case [("", ("symbol", ".") as dot)]:
                return dict.fromkeys(self.expand(dot), Form.CURVED_DOT)
            case [("", ("name", _) | ("call", _, _) as inner)] if inner[:2] != ("call", "s"):
                return dict.fromkeys(self.expand(inner), Form.CURVE)
        raise KdrstatError(
            f"Cannot read {deparse(call)}: s() takes one variable or '.', and has nothing to tune. "
            "Write s(a) + s(b) for two curves, s(I(a + b)) for arithmetic, and s(.) - a to leave "
            "a column out."
        )

    def expand_without_curves(self, side: Node, crossing: Node) -> _TermSet:
        terms = self.expand(side)
        if any(form.is_curved for form in terms.values()):
            raise KdrstatError(
                f"A curve cannot be crossed, as in {deparse(crossing)!r}. The link already lets "
                "terms interact. For a product as well, write s(x) + g + x:g."
            )
        return terms

    def expand(self, node: Node) -> _TermSet:
        match node:
            case ("call", "s", _) if self.has_curves:
                return self.curves(node)
            case ("name", _) | ("call", _, _) | ("spectrum", _, _):
                self.named.add(node)
                return self.main_effects([node])
            case ("symbol", "."):
                if not self.dot:
                    raise KdrstatError("'.' stands for no column here: the table has no others.")
                return self.main_effects(self.dot, Form.DOT)
            case ("group", ("binary", "|", _, unit)):
                raise random_effect(deparse(node), deparse(unit))
            case ("group", inner) if inner[0] != "name" and inner[1] in _VARIABLE_IN_BRACKETS:
                return self.main_effects([inner])
            case ("group", inner):
                return self.expand(inner)
            case ("number", "0" | "1") | ("unary", "-" | "+", ("number", "0" | "1")):
                # Directions do not depend on an intercept, so one is always assumed.
                return {}
            case ("sum", parts):
                terms = _TermSet()
                for sign, part in _fill_ellipses(parts):
                    for term, form in self.expand(part).items():
                        if sign == "+":
                            terms[term] = max(form, terms.get(term, form))
                        else:
                            terms.pop(term, None)
                return terms
            case ("binary", "^", base, ("number", power)) if power.isdigit() and int(power):
                if base[0] in ("name", "call") and int(power) > 1:
                    raise KdrstatError(
                        f"In a formula, {deparse(node)} crosses {deparse(base)} with itself and "
                        f"is no power. Write I({deparse(node)})."
                    )
                return _power(self.expand_without_curves(base, node), int(power))
            case ("binary", operator, left, right) if _crosses_variables(operator, left, right):
                first, second = (
                    self.expand_without_curves(left, node),
                    self.expand_without_curves(right, node),
                )
                if operator == "/" and not first:
                    raise KdrstatError(
                        f"Cannot expand {deparse(node)!r} into terms: {deparse(left)} leaves "
                        "nothing to nest in. Name a column there."
                    )
                return _combined(operator, first, second)
        raise KdrstatError(
            f"{deparse(node)!r} is not a term. Put arithmetic inside I(), as in I(2 * x), and "
            "backticks around a column named with a number or symbols, as in `0`."
        )


def expand_terms(side: Node, dot: Sequence[str], has_curves: bool = True) -> ExpandedTerms:
    """The terms of one side, where '.' stands for the columns in `dot`.

    A curve s(x) is the main effect x with a mark, unless s is a function of the caller's.
    """
    algebra = _Algebra(dot, has_curves)
    forms = algebra.expand(side)
    numbered = sorted(forms, key=len)
    if len(numbered) > MAX_TERMS:
        raise _too_many(len(numbered))
    if not numbered:
        raise KdrstatError(f"{deparse(side)!r} leaves no predictors. Name at least one column.")
    mentioned = list(algebra.numbers)
    terms = [tuple(mentioned[i] for i in sorted(term)) for term in numbered]
    curved = {mentioned[min(term)]: form for term, form in forms.items() if form.is_curved}
    return ExpandedTerms(terms, mentioned, set(algebra.dot) - algebra.named, curved)


def margins(terms: Sequence[frozenset[int]]) -> list[list[int]]:
    """For each term, the positions of the terms whose variables are a proper subset of its own."""
    where = {term: position for position, term in enumerate(terms)}

    def within(term: frozenset[int]) -> list[int]:
        # Search the term's subsets or the list of terms, whichever is shorter.
        if 2 ** len(term) > len(terms):
            return [position for position, other in enumerate(terms) if other < term]
        subsets = (frozenset(s) for size in range(1, len(term)) for s in combinations(term, size))
        return sorted(where[subset] for subset in subsets if subset in where)

    return [within(term) for term in terms]
