"""Which regression a conditioning set gets: the means of its cells, or a stepwise search."""

from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._checks import refuse_beyond_memory
from kdrstat._independence.adjustment.forward_selection import TermPursuit
from kdrstat._independence.residual_features import ResidualSide, standardized
from kdrstat._numerics.arrays import Floats, Ints, one_hot
from kdrstat._numerics.least_squares.span import NEGLIGIBLE, Span
from kdrstat._numerics.row_keys import cells_of, row_keys
from kdrstat._row_caps import TERM_SEARCH_ROWS
from kdrstat._sampling.design import SamplingDesign

# Fitting a mean for each cell of z then costs at most a fifth of the rows.
_ROWS_PER_CELL = 5
_LACK_OF_FIT_LEVEL = 0.01
# This bounds the work.
MOST_LEVELS = 50


class Conditions(NamedTuple):
    numbers: Floats
    factors: list[Ints]

    def cells(self) -> Ints:
        cells = cells_of(np.unique(row_keys(self.numbers), return_inverse=True)[1])
        for codes in self.factors:
            cells = cells_of(cells, codes)
        return cells

    def regressors(self, weights: Floats) -> tuple[Floats, Ints]:
        """Standardised columns, and the strata of a factor with too many levels for indicators."""
        factors = sorted(map(cells_of, self.factors), key=lambda codes: int(codes.max()))
        strata: Ints = np.zeros(len(weights), dtype=np.intp)
        if factors and factors[-1].max() >= min(MOST_LEVELS, len(weights) / (2 * _ROWS_PER_CELL)):
            strata = factors.pop()
        levels = sum(int(codes.max()) + 1 for codes in factors)
        refuse_beyond_memory(
            f"Conditioning on {levels:,} levels",
            4 * levels * (len(weights) + levels),
            "Merge rare levels, or condition on fewer factors.",
        )
        indicators = (one_hot(codes)[:, int(codes.max() == 1) :] for codes in factors)
        z = standardized(np.hstack([self.numbers, *indicators]), weights)
        return z[:, z.any(axis=0)], strata


def _targets(sides: list[ResidualSide]) -> Floats:
    return np.hstack([side.targets for side in sides])


def _span(design: SamplingDesign, strata: Ints) -> Span:
    if design.is_exchangeable:
        return Span(design.weights, strata)
    return Span(design.weights, strata, lambda v: design.units(v / design.weights[:, None])[0])


class Adjustment:
    """The regression of the sides on standardised columns z and an intercept for each stratum.

    It also chooses each side's scale. `columns` are those of z that may get nonlinear terms.
    """

    def __init__(
        self, z: Floats, strata: Ints, design: SamplingDesign, sides: list[ResidualSide]
    ) -> None:
        self.z, self.columns, self.span = z, z, _span(design, strata)
        self.is_exact = not z.size  # z consists of the strata alone
        self._search: TermPursuit | None = None
        self._rows: Ints | slice = slice(None)
        self._applied = 0
        if z.size:
            span = self.span
            # A subsample would break up the strata.
            if not strata.any() and (draw := design.subsample(TERM_SEARCH_ROWS)):
                self._rows, span = draw.rows, _span(draw.design, strata[draw.rows])
            efficiency = design.size / design.n_rows
            self._search = TermPursuit(z[self._rows], span, _targets(sides)[self._rows], efficiency)
            self.columns = z[:, self._search.columns]
            self._apply(self._search)
        for side in sides:
            side.choose_scale(self.span)
        self.extend(_targets(sides))

    def _apply(self, search: TermPursuit) -> None:
        """Fit to all the rows what was chosen on a subsample."""
        if search.span is not self.span:
            needed = 2 * len(self.z) * search.span.basis.shape[1]
            refuse_beyond_memory("The regression on z", needed, "Use fewer rows.")
            for term in search.terms[self._applied :]:
                self.span.add(self.span.new_axes(term(self.z)))
            self._applied = len(search.terms)

    def extend(self, targets: Floats) -> None:
        """Add whatever terms these targets need."""
        if self._search is not None and targets.size:
            self._search.explain(targets[self._rows])
            self._apply(self._search)


def _lacks_fit(span: Span, of_cells: Span, targets: Floats) -> bool:
    """The F test of a regression against the spread among rows with the same z."""
    within, between = of_cells.residual_df, span.residual_df - of_cells.residual_df
    if between <= 0 or within < len(targets) / _ROWS_PER_CELL:
        return between <= 0 < within
    total, pure = ((each.remainder(targets) ** 2).sum(axis=0) for each in (span, of_cells))
    ratio = np.max((total - pure) / between / (pure / within + NEGLIGIBLE))
    return bool(scipy.special.fdtrc(between, within, ratio) < _LACK_OF_FIT_LEVEL / len(total))


def adjust(sides: list[ResidualSide], given: Conditions, design: SamplingDesign) -> Adjustment:
    """Regress the sides on z, by a stepwise search or by the means of the cells of z.

    The means are used if z is one factor, if the cells are large, or if the search lacks fit.
    """
    cells = given.cells()
    is_one_factor = len(given.factors) == 1 and not given.numbers.size
    n_units = len(design.unit_leverages(np.zeros(len(cells))))
    if not is_one_factor and _ROWS_PER_CELL * (cells.max() + 1) > n_units:
        found = Adjustment(*given.regressors(design.weights), design, sides)
        # Among clustered rows, a lack of fit may be no more than the clusters' own effects.
        if n_units < len(cells) or not _lacks_fit(
            found.span, _span(design, cells), _targets(sides)
        ):
            return found
    return Adjustment(given.numbers[:, :0], cells, design, sides)
