"""Text that is really numbers, and labels that are one label spelt in several ways."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula.precision import as_floats

_NUMBER = re.compile(r"\s*[-+−]?[$€£]?\s*(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£]?\s*")  # noqa: RUF001
_RANGE = re.compile(r"\d+ ?(\+|or (more|less|fewer)|(-|to|and|or) ?\d+)|[<>]=? ?\d+")
_MOST_RANGES = 12
# Terminal colours, HTML tags, and the escapes in which Excel writes control characters.
_MARKUP = re.compile(r"(?i)\x1b\[[\d;]*m|</?[a-z]+\d?(\s+[\w-]+=[^<>]*)? ?/?>|_x00[01][\da-f]_")
# Accents, variation selectors, and the fillers that print as a blank but count as letters.
_ACCENTS_AND_BLANKS = re.compile(r"[\u0300-\u036f\ufe00-\ufe0f\u115f\u1160\u2800\ufffc\ufffd]")
_PLAIN_MARKS = str.maketrans(
    dict.fromkeys("\u2010\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
)
_GAPS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])|\s+")
_WRAPPED = re.compile(r"""(["'`*_]+)(.*[^"'`*_])\1""")
_GENOTYPE = re.compile(r"(?i)([a-z])\1")  # AA, Aa and aa differ by their case alone
_RARE_SPELLING = 0.1  # a single letter this rare, relative to its other case, is a typing error


def _visible(text: str) -> str:
    """The text as a reader sees it, without width variants, accents or markup."""
    bare = _MARKUP.sub("", unicodedata.normalize("NFKD", html.unescape(text)))
    if not bare.isprintable():
        bare = "".join(each for each in bare if unicodedata.category(each) not in ("Cc", "Cf"))
    return _ACCENTS_AND_BLANKS.sub("", bare).translate(_PLAIN_MARKS)


def looks_numeric(text: str) -> bool:
    return _NUMBER.fullmatch(_visible(text)) is not None


def _are_ranges(distinct: Collection[Any]) -> bool:
    """Whether they are a few whole numbers and ranges of them, such as 0, 1, 2-4 and 5+."""
    others = [text for value in distinct if not (text := str(value).strip()).isdigit()]
    return len(distinct) <= _MOST_RANGES and bool(others) and all(map(_RANGE.fullmatch, others))


def are_mostly_numbers(distinct: Collection[Any]) -> bool:
    if _are_ranges(distinct):
        return False
    return 2 * sum(looks_numeric(str(value)) for value in distinct) > len(distinct)


def is_partly_labelled(categories: Collection[Any]) -> bool:
    """Numbers with labels in place of a few, as Stata's and SPSS's files give them."""
    count = sum(isinstance(level, Real) for level in categories)
    return 2 * count > len(categories) and any(isinstance(level, str) for level in categories)


def stray_in(values: Any) -> tuple[Any, int] | None:
    """The value that best shows why a column is not numeric, and its first position."""
    if values.ndim != 1 or as_floats(values).dtype.kind in "fb":
        return None
    cells = pd.Series(np.asarray(values, dtype=object), dtype=object).dropna()
    texts = cells.map(str).drop_duplicates()
    unreadable = texts[pd.to_numeric(texts, errors="coerce").isna()]
    for suspects in (unreadable[~unreadable.map(looks_numeric).astype(bool)], unreadable, texts):
        if len(suspects):
            return cells[suspects.index[0]], int(suspects.index[0])
    return None


def _plain_spelling(label: str) -> str:
    """The label without width, accents, markup, spacing, quotes or a final stop. Case stays."""
    bare = _GAPS.sub("", _visible(label))
    wrapped = _WRAPPED.fullmatch(bare)
    return (wrapped[2] if wrapped else bare).rstrip(".,;") or label.strip()


def respellings(levels: Sequence[Any], counts: np.ndarray) -> list[list[int]]:
    """The sets of levels that look like one label, each with its commonest first."""
    alike: defaultdict[str, list[int]] = defaultdict(list)
    for position in np.argsort(-counts, kind="stable").tolist():
        if not isinstance(levels[position], str):
            continue
        plain = _plain_spelling(levels[position])
        earlier = alike.get(plain.swapcase()) if len(plain) == 1 else None
        if earlier and counts[position] <= _RARE_SPELLING * counts[earlier[0]]:
            plain = plain.swapcase()
        case_matters = len(plain) == 1 or _GENOTYPE.fullmatch(plain)
        alike[plain if case_matters else plain.casefold()].append(position)
    return [positions for positions in alike.values() if len(positions) > 1]
