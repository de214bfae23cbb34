"""One side of a dependence formula, as columns and as a Gram matrix."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from kdrstat._data.censoring import Censored
from kdrstat._data.responses import KernelFactor, Response, observed_response
from kdrstat._frame.model_frame import ModelFrame, Side
from kdrstat._frame.model_matrix import column_names, model_matrix
from kdrstat._frame.screening import warn_left_out, warn_of_wild_values
from kdrstat._frame.surv import read_times
from kdrstat._numerics.anova import pairwise_interactions, with_main_effects
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.gram import Gram, product_of
from kdrstat._numerics.kernels import Delta, Gaussian, Kernel, gram_of, is_automatic
from kdrstat._numerics.moments import n_events
from kdrstat._numerics.rounding import is_constant, tied_columns
from kdrstat._numerics.row_keys import cells_of
from kdrstat._runtime.caching import cached_property
from kdrstat.exceptions import KdrstatError


def reads_objects(kernel: Any) -> bool:
    """Whether the kernel is the user's function or matrix, for which any values will do."""
    return not isinstance(kernel, str | Kernel | None)


@dataclass(frozen=True)
class KernelSide:
    """Numeric columns and factors; or, for the user's own kernel, only its Gram matrix."""

    label: str
    numbers: Floats
    factors: list[np.ndarray]
    kernel: Any
    own_gram: Gram | None = None
    is_whole: bool = False  # one column of whole numbers, which may be codes

    has_kernel = True
    # In the report of a conditional test: what else it is given, and its regression.
    also_given = ""
    regression = "least squares on {:,} terms, chosen stepwise"

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def is_default(self) -> bool:
        return is_automatic(self.kernel)

    def take(self, rows: np.ndarray) -> "KernelSide":
        factors, own = [codes[rows] for codes in self.factors], self.own_gram
        return replace(
            self, numbers=self.numbers[rows], factors=factors, own_gram=own and own.take(rows)
        )

    @cached_property
    def classes(self) -> np.ndarray | None:
        if not self.factors:
            return None
        start: Ints = np.zeros(len(self), dtype=np.intp)
        return reduce(cells_of, self.factors, start)

    @cached_property
    def gram(self) -> Gram:
        """The kernel on the numbers, times the delta kernel on the factors."""
        if self.own_gram is not None:
            return self.own_gram
        grams = []
        if self.classes is not None:
            count = len(np.unique(self.classes))
            grams.append(replace(gram_of(self.classes, Delta()), n_levels=count))
        if self.numbers.size:
            grams.insert(0, gram_of(self.numbers, Gaussian() if self.is_default else self.kernel))
        return product_of(grams)

    @cached_property
    def test_grams(self) -> list[Gram]:
        """The Gram matrices that a test uses.

        With several columns and the default kernel there are two. The first adds a kernel for each
        column, since many irrelevant columns would hide one that matters. The second holds the
        interactions of every pair of columns.
        """
        if not self.is_default or self.numbers.shape[1] + len(self.factors) < 2:
            return [self.gram]
        columns = self.numbers, self.factors
        return [with_main_effects(self.gram, *columns), pairwise_interactions(*columns)]

    @property
    def n_events(self) -> float:
        """The number of rows that differ from the usual value; infinite for a user's kernel."""
        columns = np.column_stack([self.numbers, *self.factors])
        return float(n_events(columns, np.ones(len(self))).sum()) if columns.size else np.inf

    @property
    def features(self) -> str:
        """The features of this side that the conditional test uses, in words."""
        if not self.is_default:
            return self.gram.description
        parts = ["linear in the residual's location, spread and shape"] * bool(self.numbers.size)
        return " + ".join([*parts, "delta"] if self.factors else parts)

    def as_response(self) -> Response:
        if self.is_default:
            return observed_response(self.numbers, self.classes)
        return KernelFactor.of(self.gram.factor())


@dataclass(frozen=True)
class CensoredSide(KernelSide):
    """The numbers are starts and stops, and the factor marks events."""

    has_kernel = False
    also_given = "the period"
    regression = "Cox's model with {:,} terms"

    def as_response(self) -> Response:
        return Censored(self.numbers, self.factors[0])

    @property
    def n_events(self) -> float:
        return float(self.factors[0].sum())

    @property
    def features(self) -> str:
        return "linear in the martingale residual of each period"


def is_constant_side(side: Side) -> bool:
    return all(is_constant(variable.values).all() for variable in side.variables)


def _own_gram(side: Side, frame: ModelFrame, kernel: Any) -> Gram:
    if np.ndim(kernel) == 0:
        columns = [variable.values for variable in side.variables]
        objects = list(columns[0]) if len(columns) == 1 else list(zip(*columns, strict=True))
        if len(columns) > 1 and all(c.dtype == float and c.ndim == 1 for c in columns):
            objects = list(np.column_stack(columns))
        return gram_of(objects, kernel)
    n = frame.n_table_rows
    if np.shape(kernel) != (n, n):
        raise KdrstatError(
            f"A precomputed Gram matrix must be {n} x {n}, like the table, not {np.shape(kernel)}."
        )
    return gram_of(np.asarray(kernel)[np.ix_(frame.positions, frame.positions)], "precomputed")


def read_kernel_side(side: Side, frame: ModelFrame, kernel: Any, standardize: bool) -> KernelSide:
    if side is frame.response and frame.surv_label:
        if not is_automatic(kernel):
            raise KdrstatError("A censored response has no response kernel. Leave that out.")
        if len(levels := frame.event_levels or []) > 2:
            raise KdrstatError(
                f"{frame.surv_label} has competing risks. Test one cause's hazard at a time, with "
                f"an event such as {side.variables[-1].label} == {levels[1]!r}."
            )
        times, events = read_times(
            side.variables, frame.event_codes, levels, frame.index, frame.table
        )
        return CensoredSide(frame.surv_label, times, [events], kernel)
    if side is not frame.response and frame.binding.terms.curved:
        raise KdrstatError("A kernel already sees curved dependence. Write the terms without s().")
    label, variables = " + ".join(side.term_labels), side.variables
    numbers: Floats = np.empty((len(frame.weights), 0))
    if reads_objects(kernel):
        gram = _own_gram(side, frame, kernel)
        if is_constant(np.append(gram.column(0), gram.diagonal)):
            raise KdrstatError(
                f"The kernel on {label!r} is constant, so it can show no dependence."
            )
        return KernelSide(label, numbers, [], kernel, gram)
    is_factor = [len(c) == 1 and variables[c[0][0]].levels is not None for c in side.codings]
    factors = [
        variables[c[0][0]] for c, alone in zip(side.codings, is_factor, strict=True) if alone
    ]
    codings = [c for c, alone in zip(side.codings, is_factor, strict=True) if not alone]
    numbers = tied_columns(model_matrix(codings, variables))
    names = column_names(codings, variables)
    flat, single = (
        is_constant(numbers),
        np.array([f.values.max() == 0 for f in factors], dtype=bool),
    )
    if flat.all() and single.all():
        raise KdrstatError(f"{label!r} is constant, so it can show no dependence. It must vary.")
    warn_left_out(names + [f.label for f in factors], np.append(flat, single), "constant")
    numbers = numbers[:, ~flat]
    warn_of_wild_values(numbers, [names[j] for j in np.flatnonzero(~flat)], frame.row_name)
    is_whole = numbers.shape[1] == 1 and not factors and bool((numbers == numbers.round()).all())
    is_whole = is_whole and variables[0].expression.tree[:2] != ("call", "as.numeric")
    if standardize:
        numbers = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0, ddof=1)
    return KernelSide(
        label, numbers, [f.values for f in factors if f.values.max() > 0], kernel, None, is_whole
    )
