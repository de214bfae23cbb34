"""What a fit holds, and the attributes that need no further work."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import refuse_beyond_memory, seed_from
from kdrstat._frame.problem import Problem
from kdrstat._inference.dimension.criteria import DimensionChoice
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.subspace import projector
from kdrstat._phrases import direction_names
from kdrstat._report.document import Printable
from kdrstat._report.loading_report import by_predictor
from kdrstat._report.selection_report import kept_terms
from kdrstat._tables.predictions import residuals_of, scores_of


@dataclass(frozen=True, repr=False, eq=False)
class FitAttributes(Printable):
    _problem: Problem
    _solution: Solution
    _chosen: DimensionChoice | None = None  # when d was chosen from the data

    @property
    def d(self) -> int:
        """The number of directions."""
        return self._solution.d

    @property
    def n_obs(self) -> int:
        """The rows of the table that were used."""
        return self._problem.n_obs

    @property
    def method(self) -> str:
        """Its name in `sdr`, such as "kdr" or "sir"."""
        return self._solution.estimator.name

    @property
    def converged(self) -> bool:
        """Whether an iterative method settled: for KDR, whether its subspace stopped turning."""
        return self._solution.model.converged

    @property
    def stop_reason(self) -> str | None:
        """Why KDR's iteration stopped, in words; None for other methods."""
        return self._solution.model.facts.get("stop_reason")

    @property
    def contrast(self) -> float | None:
        """KDR's Tr[G_Y (G + n eps I)^-1] at the directions; None for other methods.

        The directions minimise it only if `bandwidth` is fixed.
        """
        return self._solution.model.contrast

    @property
    def tuning(self) -> Mapping[str, float]:
        """The settings that the fit used, whether tuned or given, as a read-only mapping.

        KDR has "bandwidth" (with "bandwidth_2" and so on for further axes),
        "regularization" and "shrinkage", and "selection_level" if terms were kept by a test.
        A tuned "shrinkage" is the mean weight of the terms' priors.
        """
        return MappingProxyType(dict(self._solution.model.tuning))

    @property
    def selected(self) -> list[str]:
        """The names of the terms that have loadings: all that are usable, unless it is sparse."""
        return kept_terms(self._problem, self._solution)

    @property
    def eigenvalues(self) -> Floats | None:
        """Of the candidate matrix, for a method that has one."""
        values = self._solution.model.eigenvalues
        return None if values is None else values.copy()

    @property
    def directions(self) -> pd.DataFrame:
        """Columns of length 1 in the predictors' own units, with uncorrelated scores."""
        return by_predictor(self._problem.blueprint, self._solution.basis)

    @property
    def standardized_directions(self) -> pd.DataFrame:
        """The loadings per standard deviation of each predictor, in columns of length 1.

        With three levels or more, a level has its effect less the factor's mean effect, times the
        root of its share of the rows. The baseline, which has no row, counts in the length. A
        curve's columns count in it together, by the standard deviation of their sum.
        """
        return by_predictor(self._problem.blueprint, self._solution.standardized)

    @property
    def shares(self) -> pd.Series:
        """Each direction's share of the signal. They sum to 1, and KDR's come largest first.

        They are Sobol's total indices of the scores in the fitted link, scaled to that sum. A
        method that has `eigenvalues` has their shares.
        """
        return pd.Series(self._solution.shares, direction_names(self.d), name="share", copy=True)

    @property
    def projection(self) -> pd.DataFrame:
        """The p x p orthogonal projector onto the directions."""
        directions = self.directions
        refuse_beyond_memory("The projector", 2 * len(directions) ** 2, "Use the directions.")
        return pd.DataFrame(projector(directions.to_numpy()), directions.index, directions.index)

    @property
    def scores(self) -> pd.DataFrame:
        """The centred predictors times the directions, on the table's own index."""
        return scores_of(self._problem, self._solution, None)

    @property
    def correlations(self) -> pd.DataFrame:
        """Of each predictor with each score. Collinearity blurs loadings, and not these."""
        found = self._solution.geometry.correlations(self._solution.basis)
        return by_predictor(self._problem.blueprint, found, np.nan)

    @property
    def residuals(self) -> pd.Series | pd.DataFrame:
        """On the table's index: y less `predict()`, each class's indicator less its probability,
        or for a censored response the martingale residuals."""
        return residuals_of(self._problem, self._solution)

    def _seed(self, rng: Any) -> int:
        return self._problem.seed if rng is None else seed_from(rng)
