"""A report of headings, tables and notes, as text, HTML or LaTeX. Every string stays text."""

import html
import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

_WIDTH, _LONGEST_LABEL, _LONGEST_CELL = 96, 26, 36
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "_": r"\textunderscore{}"}
    | {"`": r"\textasciigrave{}", "-": "-{}", "\n": " "}
)


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    cells: list[list[str]]  # the header, then the rows; each starts with its label


def shortened(name: str, width: int) -> str:
    """The name cut to this width. Its middle goes, as a factor's columns differ at their ends."""
    return name if len(name) <= width else f"{name[: width // 2 - 1]}..{name[1 - width // 2 :]}"


def significant(value: float, figures: int) -> str:
    """The format with so many figures. It has an exponent only if the zeros are too many."""
    decimals = figures - 1 - math.floor(math.log10(abs(value))) if 0 < abs(value) < math.inf else 0
    return f",.{max(decimals, 0)}f" if -9 < decimals < 9 else f".{figures - 1}e"


def number(value: Any, style: str) -> str:
    """`style` is a format specification, "p" for a p-value, or four "figures".

    After a "+", a positive value that would be rounded to 0 is shown as a bound.
    """
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "-"
    if style == "p":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if style.endswith("+"):
        text = number(value, style[:-1])
        return f"<{text[:-1]}1" if value > 0 == float(text.replace(",", "")) else text
    if style == "figures":
        style = significant(value, 4)
    text = format(value, style)
    return text.removeprefix("-") if float(text.replace(",", "")) == 0 else text


def section(
    title: str, caption: str, table: pd.DataFrame, columns: Mapping[str, tuple[str, str]]
) -> Section:
    """`columns` gives a heading and a style for each column to show, if the table has it."""
    shown = {name: look for name, look in columns.items() if name in table}
    styled = [[number(v, style) for v in table[name]] for name, (_, style) in shown.items()]
    header = [str(table.index.name or ""), *(heading for heading, _ in shown.values())]
    rows = [list(row) for row in zip(map(str, table.index), *styled, strict=True)]
    return Section(title, caption, [header, *rows])


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
    )


def _aligned(cells: list[list[str]]) -> list[str]:
    labels = [shortened(row[0], _LONGEST_LABEL) for row in cells]
    # Names that differ only in their middles are told apart by their rows' numbers.
    labels = [f"{each} ({k})" if labels.count(each) > 1 else each for k, each in enumerate(labels)]
    cells = [
        [label, *(shortened(each, _LONGEST_CELL) for each in row[1:])]
        for label, row in zip(labels, cells, strict=True)
    ]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join(["", label.ljust(first), *map(str.rjust, row, widths)]).rstrip()
        for label, *row in cells
    ]


def _bullets(title: str, items: Sequence[str]) -> list[list[str]]:
    return [[title, *(_wrapped(item, "  - ", "    ") for item in items)]] if items else []


@dataclass(frozen=True)
class Document:
    title: str
    lines: Sequence[str] = ()
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()
    findings: Sequence[str] = ()  # like the notes, but before the tables

    def text(self) -> str:
        blocks = [[_wrapped(line, later="  ") for line in (self.title, *self.lines)]]
        blocks += _bullets("Findings", self.findings)
        for part in self.sections:
            heading = _wrapped(part.title, later="  "), _wrapped(part.caption, "  ", "  ")
            blocks.append([*heading, *_aligned(part.cells)])
        blocks += _bullets("Notes", self.notes)
        return "\n\n".join("\n".join(filter(None, block)) for block in blocks)

    def html(self) -> str:
        def tag(name: str, text: str) -> str:
            return f"<{name}>{html.escape(text)}</{name}>"

        def bullets(title: str, items: Sequence[str]) -> list[str]:
            return [tag("h4", title), "<ul>", *(tag("li", each) for each in items), "</ul>"] * bool(
                items
            )

        parts = [tag("h3", self.title), f"<p>{'<br>'.join(map(html.escape, self.lines))}</p>"]
        parts += bullets("Findings", self.findings)
        for part in self.sections:
            header, *rows = part.cells
            parts += [tag("h4", part.title), tag("p", part.caption), "<table>"]
            parts.append(f"<thead><tr>{''.join(tag('th', cell) for cell in header)}</tr></thead>")
            for label, *row in rows:
                parts.append(f"<tr>{tag('th', label)}{''.join(tag('td', c) for c in row)}</tr>")
            parts.append("</table>")
        parts += bullets("Notes", self.notes)
        return "\n".join(['<div class="kdrstat">', *parts, "</div>"])

    def latex(self) -> str:
        def paragraph(text: str, style: str = "") -> str:
            return rf"\par\noindent{style}{{{text.translate(_LATEX)}}}"

        def cell(text: str) -> str:
            return f"${text}$" if re.fullmatch(r"-\d+\.\d+", text) else text.translate(_LATEX)

        def bullets(title: str, items: Sequence[str]) -> list[str]:
            listed = [r"\begin{itemize}", *(rf"\item {each.translate(_LATEX)}" for each in items)]
            return [paragraph(title, r"\textbf"), *listed, r"\end{itemize}"] * bool(items)

        parts = [paragraph(self.title, r"\textbf"), *map(paragraph, self.lines)]
        parts += bullets("Findings", self.findings)
        for part in self.sections:
            header, *rows = (" & ".join(map(cell, row)) for row in part.cells)
            parts += [r"\par\medskip", paragraph(part.title, r"\textbf"), paragraph(part.caption)]
            columns = "l" + "r" * (len(part.cells[0]) - 1)
            parts += [rf"\begin{{center}}\small\begin{{tabular}}{{{columns}}}", r"\hline"]
            parts += [rf"{header} \\ \hline", *(rf"{row} \\" for row in rows), r"\hline"]
            parts.append(r"\end{tabular}\end{center}")
        parts += bullets("Notes", self.notes)
        return "\n".join(parts) + "\n"


class Printable:
    """A result that prints well in a terminal and a notebook, and exports."""

    def _document(self) -> Document:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._document().text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """The printed report as an HTML fragment, with all names escaped.

        Returns
        -------
        str

        Examples
        --------
        >>> from kdrstat import datasets, sdr
        >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
        >>> "<table>" in fit.to_html()
        True
        """
        return self._document().html()

    def to_latex(self) -> str:
        """The printed report as a LaTeX fragment that needs no package.

        Returns
        -------
        str

        Examples
        --------
        >>> from kdrstat import datasets, sdr
        >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
        >>> "{tabular}" in fit.to_latex()
        True
        """
        return self._document().latex()
