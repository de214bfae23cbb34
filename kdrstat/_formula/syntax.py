"""R's expression grammar, parsed into plain tuples and printed back as R prints it.

Python's grammar will not do: `^`, `&`, `!` and dotted names all mean something else there.
"""

import re
from collections.abc import Iterator
from typing import Any

from kdrstat.exceptions import KdrstatError

# ("name", text), ("number", text), ("text", value), ("symbol", "." or "..."), ("group", inner),
# ("unary", operator, operand), ("binary", operator, left, right),
# ("sum", ((sign, operand), ...)) or ("call", function, ((keyword or "", argument), ...)).
Node = tuple[Any, ...]

_NAME = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)L?|(?P<name>{_NAME})
    |`(?P<quoted>[^`]+)`|(?P<text>"[^"]*"|'[^']*')
    |(?P<mark>\.\.\.|%in%|%/%|%%|\*\*|[<>=!]=|[-+*/^:~|&!<>=(),.\[\]]))""",
    re.VERBOSE,
)
_PRECEDENCE = {"~": 1, "|": 2, "&": 3, "+": 6, "-": 6, "*": 7, "/": 7, ":": 9, "^": 11}
_PRECEDENCE |= dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 5)
_PRECEDENCE |= dict.fromkeys(["%in%", "%%", "%/%"], 8)
_PREFIX_PRECEDENCE = {"!": 4, "+": 10, "-": 10}
_MAX_DEPTH = 100  # of brackets
_MAX_HEIGHT = 200  # of the tree, which a chain of operators also raises
_LONGEST_QUOTE = 200


def random_effect(written: str, unit: str) -> KdrstatError:
    largest = re.split("[/:]", unit)[0]
    return KdrstatError(
        f"{written} is a random effect, which KDR does not have. Leave it out and pass "
        f"cluster={largest!r}, which allows for any dependence within each. For a logical 'or', "
        "write I(a | b)."
    )


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.position, self.depth = source.strip(), 0, 0
        self.tokens: list[tuple[str, str]] = []
        offset = 0
        while offset < len(self.source):
            match = _TOKEN.match(self.source, offset)
            if match is None or match.lastgroup is None:
                raise self.error(f"unexpected {self.source[offset:].lstrip()[0]!r}")
            kind, text = match.lastgroup, match[match.lastgroup]
            self.tokens.append((kind, "^" if (kind, text) == ("mark", "**") else text))
            offset = match.end()
        self.tokens += [("end", "")] * 2

    def error(self, fault: str) -> KdrstatError:
        quote = self.source[:_LONGEST_QUOTE] + (" ..." if self.source[_LONGEST_QUOTE:] else "")
        return KdrstatError(
            f"Cannot read {quote!r}: {fault}. Write it as in R, such as 'y ~ x1 + log(x2)', "
            "with backticks around names that hold spaces or symbols."
        )

    def unexpected(self) -> KdrstatError:
        kind, text = self.tokens[self.position]
        if self.mark(-1) == self.mark() == "|":
            return random_effect("A term with '||'", self.tokens[self.position + 1][1])
        return self.error("it ends too early" if kind == "end" else f"unexpected {text!r}")

    def mark(self, ahead: int = 0) -> str:
        kind, text = self.tokens[self.position + ahead]
        return text if kind == "mark" else ""

    def skip(self, mark: str) -> None:
        if self.mark() != mark:
            raise self.unexpected()
        self.position += 1

    def expression(self, floor: int = 0) -> Node:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise self.error("it is nested too deeply")
        left = self.operand()
        while (precedence := _PRECEDENCE.get(operator := self.mark(), 0)) > floor:
            if operator in "+-":
                left = self.sum_from(left)
            else:
                self.position += 1
                left = ("binary", operator, left, self.expression(precedence - (operator == "^")))
        self.depth -= 1
        return left

    def sum_from(self, first: Node) -> Node:
        parts = [("+", first)]
        while (sign := self.mark()) in ("+", "-"):
            self.position += 1
            parts.append((sign, self.expression(_PRECEDENCE[sign])))
        return ("sum", tuple(parts))

    def operand(self) -> Node:
        (kind, text), mark = self.tokens[self.position], self.mark()
        if kind == "end" or mark not in ("", ".", "...", "(", "[", *_PREFIX_PRECEDENCE):
            raise self.unexpected()
        self.position += 1
        if mark in _PREFIX_PRECEDENCE:
            return ("unary", mark, self.expression(_PREFIX_PRECEDENCE[mark]))
        if mark == "(":
            inner = self.expression()
            self.skip(")")
            return ("group", inner)
        if mark == "[":
            return ("call", "c", self.arguments("]"))
        if kind == "name" and self.mark() == "(":
            self.position += 1
            return ("call", text, self.arguments(")"))
        if kind == "text":
            return ("text", text[1:-1])
        return ({"mark": "symbol", "quoted": "name"}.get(kind, kind), text)

    def arguments(self, closing: str) -> tuple[tuple[str, Node], ...]:
        found: list[tuple[str, Node]] = []
        while self.mark() != closing:
            if found:
                self.skip(",")
            keyword = ""
            if self.tokens[self.position][0] == "name" and self.mark(1) == "=":
                keyword = self.tokens[self.position][1]
                self.position += 2
            found.append((keyword, self.expression()))
        self.position += 1
        return tuple(found)


def parse(source: str) -> Node:
    parser = _Parser(source)
    tree = parser.expression()
    if parser.tokens[parser.position][0] != "end":
        raise parser.unexpected()
    generation = [tree]
    for _ in range(_MAX_HEIGHT):
        if not (generation := [child for node in generation for child in _children(node)]):
            return tree
    raise parser.error(f"it chains more than {_MAX_HEIGHT} operators, and is nested too deeply")


def _children(node: Node) -> list[Node]:
    if node[0] == "spectrum":
        return []
    if node[0] in ("sum", "call"):
        return [child for _, child in node[-1]]
    return [part for part in node[1:] if isinstance(part, tuple)]


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in _children(node):
        yield from walk(child)


def names_in(node: Node) -> list[str]:
    """The variables that an expression reads, without the functions that it calls."""
    return list(dict.fromkeys(part[1] for part in walk(node) if part[0] == "name"))


def deparse(node: Node) -> str:
    match node:
        case ("name", name):
            return name if re.fullmatch(_NAME, name) else f"`{name}`"
        case ("text", text):
            return f'"{text}"'
        case ("group", inner):
            return f"({deparse(inner)})"
        case ("unary", operator, operand):
            return operator + deparse(operand)
        case ("binary", operator, left, right):
            gap = "" if operator in ("^", ":", "/", "%%", "%/%") else " "
            return f"{deparse(left)}{gap}{operator}{gap}{deparse(right)}"
        case ("sum", parts):
            return " ".join(f"{sign} {deparse(part)}" for sign, part in parts)[2:]
        case ("call", function, arguments):
            listed = (
                f"{key} = {deparse(part)}" if key else deparse(part) for key, part in arguments
            )
            return f"{function}({', '.join(listed)})"
    return node[1]


def label(node: Node) -> str:
    """A column's name as it is written in the table, or an expression as R prints it."""
    return node[1] if node[0] == "name" else deparse(node)
