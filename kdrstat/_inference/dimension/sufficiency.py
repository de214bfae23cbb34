"""A test that the response is independent of the predictors, given the fitted directions."""

from typing import Any, NamedTuple

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.kinds import kind_of
from kdrstat._independence.design_effects import without_design_effects
from kdrstat._independence.products import N_RESAMPLES, Component, matched_permutation_test
from kdrstat._inference.rare_events import has_rare_events
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats, row_products
from kdrstat._numerics.chisquare import least_pvalue_tail, mean_zero_test
from kdrstat._numerics.moments import centred, standard_deviations
from kdrstat._numerics.subspace import orthonormal
from kdrstat._numerics.whitening import principal_axes
from kdrstat._row_caps import TEST_ROWS
from kdrstat._smoothing.kernel_regression import Regression
from kdrstat._smoothing.likelihood import Rows
from kdrstat._smoothing.link import ScoredRows
from kdrstat._smoothing.smooth import bounded_working
from kdrstat.exceptions import KdrstatError

_SEED = 0
# At d = 0, the share of the level that is spent on a linear effect on the leading feature.
_LINEAR_SHARE = 0.75
# Principal components with less variance than this are downweighted, as by a ridge.
_FAINT_VARIANCE = 0.3
_RESPONSE_FEATURES = 3
_MOST_COMPONENTS, _MOST_CROSSED = 200, 15


def _unit_total(block: Floats, weights: Floats) -> Floats:
    """The block, scaled so that its covariance has a Frobenius norm of 1.

    Every kind of departure then adds about the same noise to the statistic.
    """
    products = block.T * weights @ block / weights.sum()
    return block / (np.vdot(products, products) ** 0.25 + 1e-100)


def _bounded(columns: Floats, weights: Floats) -> Floats:
    """Outlying rows are shrunk along their radius, which is invariant to rotation."""
    radii = np.linalg.norm(columns, axis=1, keepdims=True) + 1e-100
    reach = 2 * np.sqrt(weights @ radii**2 / weights.sum())
    return columns * (np.tanh(radii / reach) * reach / radii)


class SufficiencyResult(NamedTuple):
    statistic: float
    pvalue: float
    subsample: int | None = None  # how many rows were used, if not all
    seed: int | None = None  # of the permutations, if any had to confirm the result

    @property
    def null(self) -> str:
        return "three-moment chi-square" + ("" if self.seed is None else " and permutation")


def _link(data: Observations, model: Model) -> tuple[Rows, Regression, Floats]:
    """The rows, the regression on the fitted scores, and its working responses.

    If the family learns its features, the best predicted one comes first.
    """
    family, scoring = kind_of(data.response).probes(data), model.scoring(data)
    rows, kernel = family.rows(data), model.kernels.kernel if model.kernels else None
    scored = ScoredRows(data, scoring, scoring(data.x), kernel, data)
    link = scored.smooth(rows, family)
    score, information = bounded_working(link.likelihood, rows.y, link.eta)
    # Several causes share one weight, under which each target's residual is still its score.
    information = information.mean(axis=1, keepdims=True)
    targets, weights = link.eta + score / information, rows.weights * information[:, 0]
    components = principal_axes(targets, weights, np.ones(targets.shape[1]))[1][:, ::-1]
    targets = targets @ components[:, :_RESPONSE_FEATURES]
    if model.d and (learned := family.learned(rows, link.regression)) is not family:
        link = scored.smooth(rows, learned)
        targets = np.hstack([learned.contrast_targets(rows.y)[:, :1], targets])
    regression = link.regression
    if regression.weights.shape[1] > 1:
        regression = Regression(regression.features, weights[:, None])
    return rows, regression, targets


def _rest_of_x(data: Observations, model: Model) -> Floats:
    """The whitened principal components of the predictors' residuals on the scores.

    With the terms standardised, they do not depend on a factor's baseline.
    """
    (n, p), d = data.x.shape, model.d
    x = data.terms.standardization(data.x, data.weights)(data.x)
    scores, roots = model.scoring(data)(data.x), np.sqrt(data.weights)[:, None]
    x -= scores @ np.linalg.lstsq(scores * roots, x * roots)[0]
    variances, axes = principal_axes(x, data.weights, np.ones(p))
    count = min(p - d, 2 * n // 3) if d else min(p, _MOST_COMPONENTS, 2 * n // 3)
    leading = np.argsort(-variances)[:count]
    leading = leading[variances[leading] > 1e-10]
    ridge = 0 if d else _FAINT_VARIANCE
    return x @ (axes[:, leading] / np.sqrt(variances[leading] + ridge))


class Sufficiency:
    """Residuals of response features against functions of the rest of x.

    An error in the basis changes a residual by its slope times the rest of x. Those changes are
    regressed out of both sides, so the error of the fitted directions has no first-order effect.
    """

    def __init__(self, data: Observations, model: Model) -> None:
        (n, p), d = data.x.shape, model.d
        if d and 3 * (d + 1) * (p - d) > 2 * n:
            raise KdrstatError(
                f"{n} distinct rows are too few to test {d} directions among {p} predictors. "
                f"About {2 * (d + 1) * (p - d)} are needed."
            )
        rows, self.regression, targets = _link(data, model)
        self.has_rare_events, self.design = has_rare_events(data, slice(None)), rows.design
        self.weights = self.regression.weights[:, 0]
        features = self.regression.features
        surface = features.surface(self.regression.coefficients(targets))
        fitted, self.slopes = surface.with_slopes(features.points, d)
        self.scores, self.predicted = features.points[:, :d], fitted[:, 0]
        residuals = targets - fitted
        # The later features carry the finer detail, which is less often where a departure lies.
        emphasis = 0.75 ** (np.arange(targets.shape[1]) - bool(d)).clip(0)
        spreads = standard_deviations(residuals, self.weights) + 1e-100
        self.residuals = residuals * emphasis / spreads
        rest = self.regression.residualize(_rest_of_x(data, model)[rows.subjects])
        leading = self.residuals[:, :1] * (self.weights / self.design.weights)[:, None]
        self.rest = without_design_effects(rest, leading, self.design)

    def _probes(self, rest: Floats) -> Floats:
        """Functions that show a linear effect, one that varies with the scores, or a curved one."""
        weights, linear = self.weights, _bounded(rest, self.weights)
        near, few = _bounded(self.scores, weights), _bounded(rest[:, :_MOST_CROSSED], weights)
        quadratic = centred(np.hstack([near, _squares(near) / 2]), weights)
        blocks = linear, row_products(linear, quadratic), _squares(few)
        residuals = (self.regression.residualize(block) for block in blocks if block.size)
        return np.hstack([_unit_total(each, weights) for each in residuals])

    def _orthogonalized(self, rest: Floats) -> tuple[list[Component], Floats]:
        """Each residual and the probes, less their fit on slopes times `rest`; and leverages."""
        probes, roots = self._probes(rest), np.sqrt(self.weights)[:, None]
        components, leverages = [], []
        for residual, slopes in zip(self.residuals.T, self.slopes.transpose(1, 0, 2), strict=True):
            both = np.column_stack([residual, probes])
            tangents = orthonormal(row_products(slopes, rest) * roots)
            both -= tangents @ (tangents.T @ (both * roots)) / roots
            weighted = both[:, :1] * roots**2 / self.design.weights[:, None]
            components.append(Component(both[:, 1:], weighted, 1.0))
            leverages.append((tangents**2).sum(axis=1))
        of_link, of_directions = self.regression.leverages[:, 0], np.mean(leverages, axis=0)
        return components, 1 - (1 - of_link) * (1 - of_directions)

    def _test(self, rest: Floats) -> tuple[float, float]:
        if not rest.size:
            return 0.0, 1.0
        components, leverages = self._orthogonalized(rest)
        products = np.hstack([probes * residual for probes, residual, _ in components])
        leverages = self.design.unit_leverages(leverages)
        # A linear effect on the leading feature is the commonest departure, so at d = 0 it has its
        # own test. If d > 0, it has been regressed out as an error in the basis.
        parts = [products] if self.scores.size else np.hsplit(products, [rest.shape[1]])
        found = np.array([mean_zero_test(*self.design.units(each), leverages) for each in parts])
        shares = np.array([1.0] if self.scores.size else [_LINEAR_SHARE, 1 - _LINEAR_SHARE])
        best = (found[:, 1] / shares).argmin()
        return found[best, 0], least_pvalue_tail(found[best, 1] / shares[best], shares)

    def test(self) -> SufficiencyResult:
        """The statistic has a mean of about 1 under the null."""
        statistic, pvalue = self._test(self.rest)
        if not (self.has_rare_events and self.rest.size):
            return SufficiencyResult(float(statistic), pvalue)
        # Rare events that fail to coincide leave tiny products of one sign, which random
        # signs take for dependence. Permutations must confirm it.
        components, leverages = self._orthogonalized(self.rest)
        if not self.scores.size:
            probes, residual, _ = components[0]
            weight = len(components) * _LINEAR_SHARE / (1 - _LINEAR_SHARE)
            components.append(Component(probes[:, : self.rest.shape[1]], residual, weight))
        found = matched_permutation_test(
            components, self.design.rowwise, leverages, [self.predicted], N_RESAMPLES, _SEED
        )
        return SufficiencyResult(float(statistic), max(pvalue, found.pvalue), seed=_SEED)

    def shuffled_pvalue(self, seed: Any) -> float:
        return self._test(self.rest[self.design.permutation(np.random.default_rng(seed))])[1]


def _squares(columns: Floats) -> Floats:
    """The products of every two columns, whose inner products a rotation does not change."""
    first, second = np.triu_indices(columns.shape[1])
    return columns[:, first] * columns[:, second] * np.where(first == second, 1, np.sqrt(2))


def sufficiency_test(
    data: Observations, model: Model, max_rows: int = TEST_ROWS
) -> SufficiencyResult:
    part = data.validation_sample(max_rows)
    result = Sufficiency(part, model).test()
    return result._replace(subsample=len(part) if part.design.is_subsample else None)
