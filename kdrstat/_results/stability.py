"""How far the directions move when the rows are resampled."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import proportion, warn, whole_number
from kdrstat._inference.bootstrap import Resamples, bootstrap, thinned
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.subspace import principal_angles, projector_distance
from kdrstat._report.curves import angles_plot
from kdrstat._report.document import Document, Printable, Section, section
from kdrstat._results.problem import Solution

UNSTABLE_ANGLE = 45.0


def _quantile(values: Floats, level: Any) -> Any:
    # Of B draws, the k-th has k / (B + 1) below it on average; numpy's default has less.
    return np.quantile(values, level, axis=0, method="weibull")


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Printable):
    """The bootstrap distribution of a fit's directions.

    Angles and correlations compare scores, so they do not depend on units. Distances compare
    projectors in the predictors' own units, as `subspace_distance` does.
    """

    _solution: Solution
    _resamples: Resamples
    _shrinkage: float = 1.0  # sqrt(m / n), when m of the n rows were resampled

    @property
    def n_resamples(self) -> int:
        """The resamples that gave directions."""
        return len(self._resamples.bases)

    @property
    def n_degenerate(self) -> int:
        """The resamples that could not be fitted."""
        return self._resamples.n_degenerate

    @cached_property
    def _leading(self) -> dict[str, tuple[Floats, Floats]]:
        """The principal angles and the distances of each leading subspace."""
        as_scores, found = self._solution.problem.geometry.as_scores, {}
        for k in range(1, self._solution.d + 1):
            bases, fitted = self._resamples.bases[:, :, :k], self._solution.estimate.basis[:, :k]
            angles = principal_angles(as_scores(bases), as_scores(fitted))
            # A direction that is not determined does not settle as n grows.
            steady = np.degrees(_quantile(angles, 0.95)) < UNSTABLE_ANGLE
            scale = np.where(steady, self._shrinkage, 1.0)
            distances = projector_distance(bases, fitted) * scale[0]
            found["Dir1" if k == 1 else f"Dir1-{k}"] = angles * scale, distances
        return found

    @property
    def distances(self) -> Floats:
        """The Frobenius distance between each resample's projector and the fit's."""
        return list(self._leading.values())[-1][1].copy()

    @property
    def angles(self) -> pd.DataFrame:
        """The largest principal angle in degrees, by resample and leading subspace."""
        return pd.DataFrame({k: np.degrees(a[:, 0]) for k, (a, _) in self._leading.items()})

    def radius(self, level: float = 0.95) -> float:
        """The distance from the fit within which the true subspace lies, at this confidence."""
        return float(_quantile(self.distances, proportion("level", level)))

    @property
    def table(self) -> pd.DataFrame:
        """A row for Dir1, Dir1-2, ...: angles, distances, and mean correlations of the scores."""
        rows = {
            name: {
                "median_angle": np.degrees(np.median(angles[:, 0])),
                "angle_95": np.degrees(_quantile(angles[:, 0], 0.95)),
                "median_distance": np.median(distances),
                "radius_95": _quantile(distances, 0.95),
                "vector_correlation": np.cos(angles).prod(axis=1).mean(),
                "trace_correlation": np.sqrt((np.cos(angles) ** 2).mean(axis=1)).mean(),
            }
            for name, (angles, distances) in self._leading.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    @cached_property
    def _loadings(self) -> Floats:
        geometry = self._solution.problem.geometry
        return geometry.aligned(self._resamples.bases, self._solution.estimate.basis)

    def _errors(self) -> Floats:
        deviations = self._loadings - self._solution.estimate.basis
        steady = self.table["angle_95"].iloc[-1] < UNSTABLE_ANGLE
        return np.sqrt((deviations**2).mean(axis=0)) * (self._shrinkage if steady else 1)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Intervals of the loadings, after turning each resample's basis towards the fit's.

        They are symmetric, from a quantile of the absolute deviations. Plain percentiles miss a
        dominant loading, which every resample shortens.
        """
        basis = self._solution.estimate.basis
        margins = _quantile(np.abs(self._loadings - basis), proportion("level", level))
        table = self._solution.long_table(lower=basis - margins, upper=basis + margins)
        return table.set_index(["direction", "term"])[["lower", "upper"]]

    def plot(self, ax: Any = None) -> Any:
        """The distribution of the angles, for each leading subspace. Returns the axes."""
        return angles_plot(self.angles, ax)

    def _section(self) -> Section:
        degenerate = f", {self.n_degenerate} more degenerate" * bool(self.n_degenerate)
        return section(
            "Bootstrap stability",
            f"Angle to the fitted scores in degrees, and distance between projectors "
            f"({self.n_resamples} resamples{degenerate}).",
            self.table,
            {
                "median_angle": ("median angle", ".1f"),
                "angle_95": ("95% angle", ".1f"),
                "radius_95": ("95% radius", ".3f"),
                "vector_correlation": ("vector corr.", ".3f"),
                "trace_correlation": ("trace corr.", ".3f"),
            },
        )

    def _document(self) -> Document:
        return Document(self._solution.title, sections=[self._section()])


def measure_stability(
    solution: Solution, n_resamples: int, seed: int, n_jobs: Any, max_rows: int | None = None
) -> Stability:
    """Beyond `max_rows`, a subsample is resampled and its angles are scaled by sqrt(m / n)."""
    solution.require_directions("resample")
    n_resamples = whole_number("n_resamples", n_resamples, 2)
    data, estimator, estimate = solution.problem.data, solution.estimator, solution.estimate
    if max_rows is not None and len(data) > max_rows:
        data, estimate = thinned(estimator, data, estimate, max_rows)
    resamples = bootstrap(estimator, data, estimate, n_resamples, seed, n_jobs)
    if resamples.n_degenerate > n_resamples / 10:
        warn(
            f"{resamples.n_degenerate} of {n_resamples} resamples were degenerate and are left "
            "out, so the stability is overstated. Look for rare levels or too few rows."
        )
    shrinkage = (data.size / solution.problem.data.size) ** 0.5
    return Stability(replace(solution, estimate=estimate), resamples, shrinkage)
