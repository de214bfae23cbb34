"""The one test of a term: score tests under the fit without it, joined by Simes's rule.

The term's columns are replaced by their regression on the others, and the link is fitted again.
Two probes ask whether the columns then help as a line, or through the link's slopes. A third asks
whether they are a direction of their own: by their squares, by their products with the scores, and
in the outcomes that show the spread. A fit of one direction allows for that only if the term makes
up most of it. Such a term is also probed by waves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints, with_ones
from kdrstat._numerics.whitening import column_scales, principal_axes
from kdrstat._row_caps import REFITTED_ROWS
from kdrstat._runtime.caching import cached_property
from kdrstat._runtime.parallel import run_tasks
from kdrstat._variance.covariance import Covariance, inverse_roots
from kdrstat._variance.derivatives import (
    AverageDerivatives,
    LinkSlopes,
    LoadingEstimator,
    blocks_for,
    information_weights,
)
from kdrstat._variance.estimates import Tests
from kdrstat._variance.linearized_fit import LinearizedFit
from kdrstat._variance.link_fit import FLAT, LinkFit
from kdrstat._variance.prior_variances import RidgeFactors
from kdrstat._variance.regression import JacobianRegression, LinearEstimates

# The two main probes have equal shares of the level. The third has this fraction of theirs.
_LINE, _THROUGH, _OWN_DIRECTION = 1.0, 1.0, 0.25
# The number of refits, and the multiplications that they may take; about a third of a second.
_LEAST_REFITS, _MOST_REFITS, _REFITS_WORK = 3, 30, 1e9
_DECISIVE = 1e-12  # a p-value of Wald's that no refit would overturn
# A term that has less of the scores' variance leaves the prior of the link as it was.
_NEGLIGIBLE_SHARE = 0.005
# Most of a curve lies in its first cosines, so those are also tested without the rest.
_LEADING_COSINES, _FINEST_WAVE = 2, 6
_COMPONENTS = 2, 6, 13


class _Probe(NamedTuple):
    share: float
    tests: Tests


def simes(probes: Sequence[_Probe]) -> Tests:
    """The least p_(i) / (the share of the i smallest p-values).

    The degrees of freedom are those of the last probe that could be made, and the statistic is the
    value that has the joint p-value under Hotelling's law.
    """
    found = np.array([each.tests for each in probes])  # (probes, 4, sets)
    order, sets = np.argsort(found[:, -1], axis=0), np.arange(found.shape[2])
    is_made = np.isfinite(found[:, -1])
    shares = np.cumsum((np.array([[each.share] for each in probes]) * is_made)[order, sets], axis=0)
    adjusted = found[order, -1, sets] * shares[-1] / (shares + 1e-300)
    pvalues = np.nan_to_num(adjusted, nan=1.0).min(axis=0)
    _, k, m, _ = found[-1 - is_made[::-1].argmax(axis=0), :, sets].T
    matching = scipy.special.betaincinv(m / 2, k.clip(1) / 2, pvalues.clip(1e-250))
    matching = (m + k - 1) * (1 / (matching + 1e-300) - 1)
    return Tests(np.where(pvalues > 1e-250, matching, found[:, 0].max(axis=0)), k, m, pvalues)


def _f_tests(
    covariance: Covariance, parts: list[LinearEstimates], m: int, are_scores: bool
) -> Tests:
    """That each of m sets of estimates, summed over the outcomes, has a mean of 0."""
    values = np.sum([each.values for each in parts], axis=0).reshape(m, 1, -1)
    weights = np.array([each.weights.reshape(len(each.weights), m, -1) for each in parts])
    bias = np.hstack([each.bias for each in parts]).reshape(m, values.shape[2], -1)
    matrices, freedom, roughness = covariance.of(weights)
    roots = inverse_roots(matrices + bias @ bias.mT)
    df, whitened = np.count_nonzero(roots.any(axis=1), axis=1), values @ roots
    statistic = (whitened**2).sum(axis=(1, 2))
    along = np.einsum("rnmk,mk->rnm", weights, (whitened @ roots.mT)[:, 0])
    excess = covariance.model.skewness(along) * np.sqrt(statistic)
    if are_scores:
        # A score of rare events has the long tail of a Poisson count with the same skewness, so
        # that count's deviance replaces the square.
        excess = excess.clip(1e-7)
        statistic *= np.where(
            excess > 1e-4, 2 * ((1 + excess) * np.log1p(excess) - excess) / excess**2, 1
        )
    else:
        statistic /= 1 + excess.clip(0)  # as in `Estimates`
    # The inverse of a noisy covariance is too large on average, as in Hotelling's test.
    ratio = statistic / df.clip(1) / (1 + (df - 1) * roughness)
    pvalues = np.where(df > 0, scipy.special.fdtrc(df.clip(1), freedom, ratio), np.nan)
    return Tests(statistic, df, freedom, pvalues)


def _bias(regression: JacobianRegression, weights: Floats) -> Floats:
    """That of scores, from the part of a spectrum's signal that its prior has shrunk away."""
    jacobian = regression.jacobian
    bumps = jacobian.line_columns.start + np.flatnonzero(regression.prior.are_bumps[jacobian.line])
    return weights.T @ regression.columns[:, bumps] * regression.doubts[bumps]


def score_test(regressions: list[JacobianRegression], probes: list[Floats]) -> Tests:
    """Whether m sets of k further columns help, given as (n, m, k) for each regression.

    A set that comes alone is also fitted, so that its own effect is not taken for noise.
    """
    (n, m, k), design = probes[0].shape, regressions[0].design
    residuals, rests, sizes, scales = [], [], np.zeros((m, k, k)), np.zeros((m, 1))
    for each, probe in zip(regressions, probes, strict=True):
        probe = probe * np.sqrt(design.weights * each.precisions / each.dispersion)[:, None, None]
        rest = each.ridge.residuals(probe.reshape(n, -1)).reshape(n, m, k).swapaxes(0, 1)
        sizes += rest.mT @ rest
        scales += (probe**2).sum(axis=(0, 2))[:, None]
        rests.append(rest / np.sqrt(each.dispersion))
        residuals.append(each.residuals(probe[:, 0] if m == 1 else None))
    # Combinations that the regression already has are left out.
    sizes, axes = np.linalg.eigh(sizes)
    axes = axes * (sizes > 1e-8 * scales)[:, None]
    weights = [(rest @ axes).swapaxes(0, 1).reshape(n, -1) for rest in rests]
    pairs = zip(regressions, weights, strict=True)
    parts = [
        LinearEstimates(each.response @ own * (not each.is_exact), own, _bias(each, own))
        for each, own in pairs
    ]
    return _f_tests(Covariance(design, residuals, True), parts, m, are_scores=True)


@dataclass(frozen=True)
class TermTester:
    fit: LinearizedFit

    def _nested(self, sets: Ints) -> list[Ints]:
        """The sets (m, k), and if they hold curves also their leading columns."""
        places, cosines = np.arange(len(self.fit.basis)), self.fit.prior.are_cosines
        orders = (places - np.maximum.accumulate(np.where(cosines, 0, places)))[sets[0]]
        counts = np.unique(np.minimum([0, _LEADING_COSINES, orders.max()], orders.max()))
        return [sets[:, orders <= count] for count in counts if (orders <= count).any()]

    def _values(self, sets: Ints, is_used: np.ndarray) -> list[Floats]:
        """The columns (n, m, k) of each nested test, the fewest first.

        A spectrum has too many bumps to test, so its leading principal components stand for them.
        """
        x, terms = self.fit.points.x, self.fit.data.terms
        if not terms.are_channels[sets].any():
            return [x[:, each] for each in self._nested(sets)]
        (own,), weights = sets, self.fit.design.weights
        plain, bumps = x[:, own[~terms.are_channels[own]]], x[:, own[terms.are_bumps[own]]]
        sizes, axes = principal_axes(self._beyond(bumps, is_used), weights, np.ones(bumps.shape[1]))
        components = bumps @ axes[:, np.argsort(-sizes)]
        components /= column_scales(components, weights)
        counts = np.unique(np.minimum(_COMPONENTS, min(axes.shape[1], len(x) // 4)).clip(1))
        return [np.hstack([plain, components[:, :count]])[:, None] for count in counts]

    def _probes(self, regressions: list[JacobianRegression], sets: Ints) -> list[_Probe]:
        """As a line and through the slopes, under regressions that lack these sets (m, k)."""
        means, probes = [each for each in regressions if each.outcome.is_mean], []
        slopes = [LinkSlopes.of(each).total for each in regressions] if self.fit.basis.size else []
        # A mean that has no share in the sum over the outcomes is probed on its own.
        shares = [each.outcome.share for each in regressions[: len(slopes)]]
        groups = [[k] for k, share in enumerate(shares) if not share]
        groups += [[k for k, share in enumerate(shares) if share]] if slopes else []
        for x in (nested := self._values(sets, regressions[0].prior.is_used)):
            part = 1 / len(nested)
            for each in means:
                probes.append(_Probe(part * _LINE / len(means), score_test([each], [x])))
            for group in groups:
                through = (
                    x[..., None] * slopes[k][:, None, None] * (shares[k] or 1) for k in group
                )
                flat: list[Floats] = [each.reshape(*x.shape[:2], -1) for each in through]
                test = score_test([regressions[k] for k in group], flat)
                probes.append(_Probe(part * _THROUGH / len(groups), test))
        return probes

    def _own_direction(self, without: JacobianRegression, sets: Ints) -> tuple[Floats, Floats]:
        """The third probe's columns, and finer ones. They come from what the other terms do not
        predict of the sets, which cannot stand in for those terms' curves and interactions."""
        x, terms = self._values(sets, without.prior.is_used)[0], self.fit.data.terms
        new = self._beyond(x.reshape(len(x), -1), without.prior.is_used).reshape(x.shape)
        spreads = np.sqrt(np.average(new**2, axis=0, weights=without.design.weights)) + 1e-6
        # They are bounded, or a few outlying rows would decide the test.
        bounded, scores = np.tanh(new / spreads / 2), np.tanh(without.points.scores / 2)
        is_single = np.bincount(terms.of_column, ~terms.are_cosines)[terms.of_column] == 1
        is_single = terms.are_channels[sets].any() or is_single[self._nested(sets)[0]]
        is_number = is_single & ((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0)
        crossed = (bounded * each[:, None, None] for each in scores.T)
        ranks = scipy.special.ndtr(new / spreads)
        waves = [np.cos(np.pi * k * ranks) * is_number for k in range(2, _FINEST_WAVE + 1)]
        finer = [*waves, *(waves[0] * each[:, None, None] for each in scores.T)]
        broad = [x, bounded**2 * is_number, *crossed]
        return np.concatenate(broad, axis=2), np.concatenate(finer, axis=2)

    def _score_tests(
        self, regressions: list[JacobianRegression], sets: Ints, lost_share: float = 0.0
    ) -> Tests:
        """`lost_share` is the most of a score's variance that went with the columns."""
        probes, d = self._probes(regressions, sets), self.fit.basis.shape[1]
        if d != 1 or lost_share > 0.5:
            broad, finer = self._own_direction(regressions[0], sets)
            share = (_LINE + _THROUGH * bool(d)) * _OWN_DIRECTION / len(regressions)
            probes = [_Probe(share, score_test([each], [broad])) for each in regressions] + probes
            if lost_share > 0.5 and finer.any():
                means = [each for each in regressions if each.outcome.is_mean]
                probes = [_Probe(share, score_test([each], [finer])) for each in means] + probes
        return simes(probes)

    @cached_property
    def _sums(self) -> tuple[list[AverageDerivatives], list[AverageDerivatives]]:
        """The derivatives' plain sums in each mean, and their sums through the slopes."""
        fit, loadings = self.fit, LoadingEstimator(self.fit)
        pairs = zip(fit.regressions, loadings.slopes, strict=True)
        plain = [
            AverageDerivatives.of(each, s, information_weights(each))
            for each, s in pairs
            if each.outcome.is_mean
        ]
        if not fit.index.n_informative:
            return plain, []
        sizes, axes = (each[..., : fit.index.n_informative] for each in loadings.axes)
        return plain, loadings.sums(axes[:, sizes >= 1e-9 * sizes[0]])

    @cached_property
    def _covariances(self) -> tuple[list[Covariance], Covariance]:
        design, regressions = self.fit.design, self.fit.regressions
        residuals = [each.residuals() for each in regressions]
        pairs = zip(regressions, residuals, strict=True)
        alone = [Covariance(design, [own], True) for each, own in pairs if each.outcome.is_mean]
        return alone, Covariance(design, residuals, True)

    def _wald_tests(self, sets: Ints) -> Tests:
        """The first two probes in Wald's form, which needs no refit: the average derivatives."""
        (plain, through), (alone, joint), probes = self._sums, self._covariances, []
        for columns in (nested := self._nested(sets)):
            steps = 1.0 * (columns.reshape(-1, 1) == np.arange(len(self.fit.basis)))
            tried = [
                (_LINE / len(plain), own, [each]) for own, each in zip(alone, plain, strict=True)
            ]
            for share, covariance, sums in tried + [(_THROUGH, joint, through)] * bool(through):
                parts = [each.along(steps, self.fit.basis) for each in sums]
                probes.append(
                    _Probe(share / len(nested), _f_tests(covariance, parts, len(sets), False))
                )
        return simes(probes)

    def _beyond(self, values: Floats, is_used: np.ndarray) -> Floats:
        """The values less their regression on the covariates and the used columns of x."""
        points, weights = self.fit.points, self.fit.design.weights
        fixed, roots = with_ones(points.covariates), np.sqrt(weights)[:, None]
        is_flat = np.append(np.ones(fixed.shape[1], bool), self.fit.prior.is_flat[is_used])
        spreads = np.where(is_flat, FLAT / np.sqrt(weights.sum()), len(is_flat) ** -0.5)
        ridge = RidgeFactors.of(np.hstack([fixed, points.x[:, is_used]]) * roots, spreads)
        return ridge.residuals(values * roots) / roots

    def _refitted(self, columns: Ints) -> Tests:
        """The test of one set of columns, under a fit of its own."""
        fit, prior, points = self.fit, self.fit.prior, self.fit.points
        if not prior.is_used[columns].any():
            return self._score_tests(fit.regressions, columns[None])
        is_used, weights = prior.is_used.copy(), fit.design.weights
        is_used[columns] = False
        lost = self._beyond(points.x[:, columns] @ fit.basis[columns], is_used)
        points, regressions = points._replace(scores=points.scores - lost), []
        share = np.linalg.eigvalsh(lost.T * weights @ lost / weights.sum()).max(initial=0)
        for each in fit.regressions:
            own = prior._replace(
                is_used=is_used, kernels=[each.jacobian.features.kernel], keeps_penalty=False
            )
            parts = each.outcome, points, fit.data.design, own
            is_same = share < _NEGLIGIBLE_SHARE and fit.table is None
            link = each.link.with_fewer(*parts) if is_same else LinkFit.of(*parts)
            regressions.append(JacobianRegression(*parts, link))
        return self._score_tests(regressions, columns[None], share)

    def _without_refits(self, sets: Sequence[Ints]) -> Floats:
        """(4, sets). Sets of one shape are tested together."""
        fit, found = self.fit, np.empty((len(Tests._fields), len(sets)))
        alike: dict[tuple[bool, bytes], list[int]] = {}
        for j, own in enumerate(sets):
            key = bool(fit.prior.is_used[own].any()), fit.prior.are_cosines[own].tobytes()
            alike.setdefault(key, []).append(j)
        for (is_used, shape), members in alike.items():
            for block in blocks_for(fit, len(members), len(shape) * (2 + fit.basis.shape[1])):
                some = np.array([sets[j] for j in members[block]])
                if is_used:
                    found[:, members[block]] = self._wald_tests(some)
                else:
                    found[:, members[block]] = self._score_tests(fit.regressions, some)
        return found

    @property
    def _most_refits(self) -> int:
        """None on a large table, where Wald's form gives the same."""
        fit = self.fit
        work = sum(each.columns.size * min(each.columns.shape) for each in fit.regressions)
        if len(fit.data) > REFITTED_ROWS or fit.table is not None:
            return 0
        return int(np.clip(_REFITS_WORK // work, _LEAST_REFITS, _MOST_REFITS))

    def __call__(self, sets: Sequence[Ints]) -> Tests:
        """That each set of columns can be left out; NaN for a set without columns.

        If refits for them all would be slow, Wald's form is used. Then only the most significant
        of those that it leaves in doubt get a fit of their own.
        """
        found = np.full((len(Tests._fields), len(sets)), np.nan)
        tested = [j for j, each in enumerate(sets) if len(each)]
        # Wald's form cannot take a spectrum, or kept and dropped terms together.
        is_used, are_channels = self.fit.prior.is_used, self.fit.data.terms.are_channels
        apart = [j for j in tested if are_channels[sets[j]].any() or len({*is_used[sets[j]]}) > 1]
        tested = [j for j in tested if j not in apart]
        if len(tested) > (most := self._most_refits):
            found[:, tested] = self._without_refits([sets[j] for j in tested])
            doubtful = (j for j in tested if not found[-1, j] < _DECISIVE)
            tested = sorted(doubtful, key=lambda j: found[-1, j])[:most]
        tests = run_tasks(self._refitted, [sets[j] for j in tested + apart], 1, "Terms")
        for j, each in zip(tested + apart, tests, strict=True):
            found[:, j] = np.ravel(each)
        return Tests(*found)

    def linear_pvalue(self) -> float:
        """For a fit without directions, that of all the linear columns together as a line."""
        fit, columns = self.fit, self.fit.data.terms.linear_columns
        return float(simes(self._probes(fit.regressions, columns[None])).pvalue[0])
