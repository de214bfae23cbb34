"""How far the directions move when the rows are resampled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from kdrstat._checks import proportion
from kdrstat._frame.problem import Problem
from kdrstat._inference.bootstrap import Bootstrap, quantile
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.loading_tests import loading_estimates
from kdrstat._numerics.arrays import Floats
from kdrstat._plots.resampling_plots import angles_plot
from kdrstat._report.document import Document, Printable
from kdrstat._report.loading_report import interval_table, long_table
from kdrstat._report.notes import fit_title
from kdrstat._report.selection_report import by_term
from kdrstat._report.stability_report import movements_by_name, stability_section, stability_table
from kdrstat._stored import Stored


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Printable, Stored):
    """The bootstrap distribution of a fit's directions.

    Angles and correlations compare scores, so they do not depend on units. Distances compare
    projectors in the predictors' own units, as `subspace_distance` does.

    Attributes
    ----------
    table, angles : DataFrame
    distances : array
    selection_frequencies : Series
    n_resamples, n_degenerate : int

    Examples
    --------
    >>> from kdrstat import datasets, sdr
    >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
    >>> fit.bootstrap(20).table.index.tolist()
    ['Dir1', 'Dir1-2']
    """

    _problem: Problem
    _solution: Solution
    _bootstrap: Bootstrap

    @property
    def n_resamples(self) -> int:
        """The resamples that gave directions."""
        return len(self._bootstrap.bases)

    @property
    def n_degenerate(self) -> int:
        """The resamples that could not be fitted."""
        return self._bootstrap.n_degenerate

    @property
    def distances(self) -> Floats:
        """The Frobenius distance between each resample's projector and the fit's."""
        return self._bootstrap.movements[-1].distances.copy()

    @property
    def angles(self) -> pd.DataFrame:
        """The largest principal angle in degrees, by resample and leading subspace."""
        named = movements_by_name(self._bootstrap)
        return pd.DataFrame({name: np.degrees(each.angles[:, 0]) for name, each in named.items()})

    def radius(self, level: float = 0.95) -> float:
        """The distance from the fit within which the true subspace lies, at this confidence.

        Parameters
        ----------
        level : float
            The confidence level.

        Returns
        -------
        float

        Examples
        --------
        >>> from kdrstat import datasets, sdr
        >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
        >>> resamples = fit.bootstrap(50)
        >>> resamples.radius(0.5) < resamples.radius(0.95)
        True
        """
        return float(quantile(self.distances, proportion("level", level)))

    @property
    def table(self) -> pd.DataFrame:
        """A row for Dir1, Dir1-2, ...: angles, distances, and mean correlations of the scores."""
        return stability_table(self._bootstrap)

    @property
    def selection_frequencies(self) -> pd.Series:
        """For each term, the share of the resamples that keep it, with the selection redone."""
        return by_term(self._problem, self._bootstrap.frequencies.copy(), "frequency")

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Intervals of the loadings, after turning each resample's basis towards the fit's.

        They are symmetric, from a quantile of the absolute deviations. Plain percentiles miss a
        dominant loading, which every resample shortens. For KDR they are at least as wide as the
        normal intervals from the linearised fit.

        Parameters
        ----------
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            The columns `lower` and `upper`, by direction and term.

        Examples
        --------
        >>> from kdrstat import datasets, sdr
        >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
        >>> fit.bootstrap(50).conf_int().shape
        (26, 2)
        """
        basis = self._solution.basis
        margins = quantile(np.abs(self._bootstrap.deviations), proportion("level", level))
        if self._solution.model.kernels:
            # Resamples repeat the shrinkage, and so hide the doubt about a small loading.
            errors = loading_estimates(self._solution, self._problem.seed).errors
            margins = np.maximum(margins, scipy.special.ndtri((1 + level) / 2) * errors)
        margins[~self._solution.kept_columns] = np.nan
        return interval_table(
            long_table(self._problem.blueprint, basis, lower=basis - margins, upper=basis + margins)
        )

    def plot(self, ax: Any = None) -> Any:
        """The distribution of the angles, for each leading subspace.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes

        Examples
        --------
        >>> from kdrstat import datasets, sdr
        >>> fit = sdr("Cultivar ~ .", datasets.load("wine"), d=2, method="sir")
        >>> fit.bootstrap(20).plot().get_xlabel()
        'Angle to the fitted subspace (degrees)'
        """
        return angles_plot(self.angles, ax)

    def _document(self) -> Document:
        title = fit_title(self._problem, self._solution)
        return Document(title, sections=[stability_section(self._bootstrap)])
