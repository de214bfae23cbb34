"""A test that the response is independent of the predictors, given the fitted directions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kdrstat._inference.products import N_RESAMPLES, Component, matched_permutation_test
from kdrstat._inference.sparsity import is_sparse
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats, row_products
from kdrstat._numerics.chisquare import mean_zero_test
from kdrstat._numerics.moments import centred, standard_deviations
from kdrstat._numerics.subspace import complement, orthonormal
from kdrstat._numerics.whitening import principal_axes, whitening
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.predictability import broad_targets
from kdrstat._smoothing.predictor import regression_on_scores, tuned_kernel
from kdrstat.exceptions import KdrstatError

MOST_ROWS, _SEED = 20_000, 0
_RESPONSE_FEATURES = 3
_MOST_CROSSED = 15


def _unit_total(block: Floats, weights: Floats) -> Floats:
    """Scaled so that every kind of departure brings about the same noise to the statistic."""
    squares = weights @ block**2 / weights.sum()
    return block / ((squares @ squares) ** 0.25 + 1e-100)


def _bounded(columns: Floats, weights: Floats) -> Floats:
    return np.tanh(columns / (2 * standard_deviations(columns, weights) + 1e-100))


class SufficiencyResult(NamedTuple):
    statistic: float
    pvalue: float
    subsample: int | None  # how many rows were used, if not all
    seed: int | None = None  # of the permutations, if any had to confirm the result

    @property
    def null(self) -> str:
        return "three-moment chi-square" + ("" if self.seed is None else " and permutation")


class Sufficiency:
    """Residuals of response features against functions of the rest of x.

    Tilting the subspace changes a residual by its slope times the rest of x. Those changes are
    regressed out of both sides, so the error of the fitted directions has no first-order effect.
    """

    def __init__(self, data: Observations, model: Model) -> None:
        self.is_sparse, data = is_sparse(data, data.x), model.regression_rows(data)
        self.design = data.design
        self.weights = weights = data.weights
        (n, p), d = data.x.shape, model.basis.shape[1]
        if 3 * (d + 1) * (p - d) > 2 * n:
            raise KdrstatError(
                f"{n} distinct rows are too few to test {d} directions among {p} predictors. "
                f"About {2 * (d + 1) * (p - d)} are needed."
            )
        features = broad_targets(data)[:, :_RESPONSE_FEATURES]
        regression = regression_on_scores(data, model.basis)
        self.scores, kernel = regression.x, None
        if d:
            kernels = model.smoother(data)
            regression, kernel = kernels.regression(data), kernels.kernel
            features = np.hstack([_strongest(regression.targets, weights), features])
        regression = replace(regression, targets=features)
        self.ridge = regression.ridge(kernel or tuned_kernel(regression))
        self.slopes = self.ridge.slopes()[:, :, :d]
        residuals = self.ridge.residualize(features)
        self.predicted = (features - residuals)[:, 0]
        self.residuals = residuals / (standard_deviations(residuals, weights) + 1e-100)
        # The later features carry the finer detail, which is less often where a departure lies.
        self.residuals *= np.append(np.ones(min(d, 1)), 0.75 ** np.arange(_RESPONSE_FEATURES))[
            : features.shape[1]
        ]
        white = whitening(data.x, weights)(data.x)
        outside = complement(orthonormal(white.T @ (weights[:, None] * self.scores)))
        self.rest = self.ridge.residualize(white @ outside)

    def _probes(self, rest: Floats) -> Floats:
        """Functions that show a linear effect, one that varies with the scores, or a curved one."""
        weights = self.weights
        linear = _bounded(rest, weights)
        near, few = _bounded(self.scores, weights), linear[:, :_MOST_CROSSED]
        rows, columns = np.triu_indices(few.shape[1])
        curved = few[:, rows] * few[:, columns] * np.where(rows == columns, 1, np.sqrt(2))
        modifiers = centred(np.hstack([near, near**2]), weights)
        blocks = [linear, row_products(linear, _bounded(modifiers, weights)), curved]
        return np.hstack(
            [_unit_total(self.ridge.residualize(b), weights) for b in blocks if b.size]
        )

    def _untilted(self, rest: Floats) -> tuple[list[Floats], Floats]:
        """For each residual, it and the probes without what a tilt explains; and the leverages."""
        probes, roots = self._probes(rest), np.sqrt(self.weights)[:, None]
        blocks, leverages = [], []
        for residual, slopes in zip(self.residuals.T, self.slopes.transpose(1, 0, 2), strict=True):
            both = np.column_stack([residual, probes])
            tangents = orthonormal(row_products(slopes, rest) * roots)
            blocks.append(both - tangents @ (tangents.T @ (both * roots)) / roots)
            leverages.append((tangents**2).sum(axis=1))
        return blocks, 1 - (1 - self.ridge.leverages) * (1 - np.mean(leverages, axis=0))

    def _test(self, rest: Floats) -> tuple[float, float]:
        if not rest.size:
            return 0.0, 1.0
        blocks, leverages = self._untilted(rest)
        products = np.hstack([both[:, :1] * both[:, 1:] for both in blocks])
        return mean_zero_test(*self.design.units(products), self.design.unit_leverages(leverages))

    def test(self) -> tuple[float, float]:
        """The statistic, whose mean is about 1 under the null, and the p-value."""
        statistic, pvalue = self._test(self.rest)
        if self.is_sparse and self.rest.size:
            # Rare events that fail to coincide leave tiny products of one sign, which random
            # signs take for dependence. Permutations must confirm it.
            blocks, leverages = self._untilted(self.rest)
            components = [Component(both[:, 1:], both[:, :1], 1.0) for both in blocks]
            found = matched_permutation_test(
                components, self.design.rowwise, leverages, [self.predicted], N_RESAMPLES, _SEED
            )
            pvalue = max(pvalue, found.pvalue)
        return statistic, pvalue

    def shuffled_statistic(self, seed: Any) -> float:
        return self._test(self.rest[self.design.permutation(np.random.default_rng(seed))])[0]


def _strongest(targets: Floats, weights: Floats) -> Floats:
    return targets @ principal_axes(targets, weights, np.ones(targets.shape[1]))[1][:, -1:]


def sufficiency_test(
    data: Observations, model: Model, max_rows: int = MOST_ROWS
) -> SufficiencyResult:
    part = data.validation_sample(max_rows)
    subsample = len(part) if part.design.is_subsample else None
    check = Sufficiency(part, model)
    return SufficiencyResult(*check.test(), subsample, _SEED if check.is_sparse else None)
