"""Text that is really numbers, and labels that are one label spelt in several ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"\s*[-+−]?[$€£]?\s*(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£]?\s*")  # noqa: RUF001
_MARKUP = re.compile(r"\x1b\[[\d;]*m|</?[a-z]+ ?/?>")
_ACCENTS_AND_INVISIBLES = re.compile(r"[\u0300-\u036f\x00-\x1f\xad\u200b-\u200f\u2060\ufeff]")
_GAPS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])|\s+")
_WRAPPED = re.compile(r"""(["'`*_]+)(.*[^"'`*_])\1""")
_GENOTYPE = re.compile(r"(?i)([a-z])\1")  # AA, Aa and aa differ by their case alone
_RARE_SPELLING = 0.1  # of the commoner case's rows, below which a single letter is a slip


def looks_numeric(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def stray_in(values: Any) -> tuple[Any, int] | None:
    """The value that best shows why a column is not numeric, and its first position."""
    if values.ndim != 1 or values.dtype.kind in "fb":
        return None
    cells = pd.Series(np.asarray(values, dtype=object), dtype=object).dropna()
    texts = cells.map(str).drop_duplicates()
    unreadable = texts[pd.to_numeric(texts, errors="coerce").isna()]
    for suspects in (unreadable[~unreadable.map(looks_numeric).astype(bool)], unreadable, texts):
        if len(suspects):
            return cells[suspects.index[0]], int(suspects.index[0])
    return None


def _plain_spelling(label: str) -> str:
    """Without width, accents, markup, spacing, quotes or a closing stop. Case stays."""
    bare = _MARKUP.sub("", unicodedata.normalize("NFKD", label))
    bare = _GAPS.sub("", _ACCENTS_AND_INVISIBLES.sub("", bare))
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
