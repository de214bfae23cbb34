"""Text that is really numbers, and labels that are one label spelt in several ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"\s*[-+−]?[$€£]?\s*(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£]?\s*")  # noqa: RUF001
_ACCENTS_AND_INVISIBLES = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff]")
_GAPS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])|\s+")
_LONGEST_CODE = 2  # letters: case tells short codes apart, as in the genotypes AA, Aa and aa
_RARE_SPELLING = 0.1  # of the commonest one's rows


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
    """Without width, accents, spacing, quotes or a closing stop. Case stays."""
    bare = _ACCENTS_AND_INVISIBLES.sub("", unicodedata.normalize("NFKD", label))
    return _GAPS.sub("", bare).strip("\"'").rstrip(".,;") or bare.strip()


def respellings(levels: Sequence[Any], counts: np.ndarray) -> list[list[int]]:
    """The sets of levels that look like one label, each with its commonest first."""
    alike: defaultdict[str, list[int]] = defaultdict(list)
    for position in np.argsort(-counts, kind="stable").tolist():
        if isinstance(levels[position], str):
            plain = _plain_spelling(levels[position])
            commonest = alike[plain.casefold()][:1]
            is_code = len(plain) <= _LONGEST_CODE and any(
                counts[position] > _RARE_SPELLING * counts[other]
                and plain != _plain_spelling(levels[other])
                for other in commonest
            )
            if not is_code:
                alike[plain.casefold()].append(position)
    return [positions for positions in alike.values() if len(positions) > 1]
