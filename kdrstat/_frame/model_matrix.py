"""Terms as the columns of R's model matrix, without its intercept."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._frame.variables import Variable

# For each variable of a term: its position, and how many leading columns it omits.
Coding = list[tuple[int, int]]


def code_terms(terms: Sequence[tuple[int, ...]], variables: Sequence[Variable]) -> list[Coding]:
    """A factor omits its first level when the rest of its term lies in an earlier one, as in R."""
    earlier: defaultdict[int, set[int]] = defaultdict(set)  # the terms that hold each variable

    def omitted(term: tuple[int, ...], position: int) -> int:
        if len(variables[position].levels or ()) < 2:
            return 0
        holders = [earlier[other] for other in term if other != position]
        return int(not holders or bool(set.intersection(*holders)))

    codings = []
    for number, term in enumerate(terms):
        codings.append([(position, omitted(term, position)) for position in term])
        for position in term:
            earlier[position].add(number)
    return codings


def _columns(coding: Coding, variables: Sequence[Variable]) -> list[list[tuple[Variable, int]]]:
    """The factors of each column. The first variable varies fastest."""
    choices = [
        [(variables[i], j) for j in range(omit, len(variables[i].column_names))]
        for i, omit in coding
    ]
    return [list(reversed(chosen)) for chosen in product(*reversed(choices))]


def widths(codings: Sequence[Coding], variables: Sequence[Variable]) -> list[int]:
    return [
        math.prod(len(variables[i].column_names) - omit for i, omit in coding) for coding in codings
    ]


def model_matrix(codings: Sequence[Coding], variables: Sequence[Variable]) -> np.ndarray:
    n_rows, n_columns = len(variables[0].values), sum(widths(codings, variables))
    refuse_beyond_memory(
        f"A model matrix of {n_rows:,} rows and {n_columns:,} columns",
        n_rows * n_columns,
        "Use fewer rows, interactions or factor levels.",
    )
    transposed = np.ones((n_columns, n_rows))
    columns = (factors for coding in codings for factors in _columns(coding, variables))
    for column, factors in zip(transposed, columns, strict=True):
        for variable, j in factors:
            column *= variable.values[:, j] if variable.levels is None else variable.values == j
    return transposed.T


def column_names(codings: Sequence[Coding], variables: Sequence[Variable]) -> list[str]:
    """R's names, with a suffix where a level makes a name that is already taken."""
    seen: Counter[str] = Counter()
    names = []
    for coding in codings:
        for factors in _columns(coding, variables):
            name = ":".join(variable.column_names[j] for variable, j in factors)
            names.append(f"{name}.{seen[name]}" if seen[name] else name)
            seen[name] += 1
    return names
