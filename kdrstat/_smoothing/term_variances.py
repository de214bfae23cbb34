"""The prior variance of each term's loadings, by empirical Bayes.

Each term draws its variance from one law. A share of the terms draw a large one, and the rest a
small one:

    log variance ~ share N(log(size / share), spread^2) + (1 - share) N(log(size ratio), spread^2).

A share of 1 is ridge regression. A small share and a small ratio select a few terms, as the lasso
does. The laws are averaged by their marginal likelihood, so the rows choose between the two.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._data.terms import LINEAR, PRIOR_KINDS
from kdrstat._numerics.arrays import Floats, Ints

# Sizes and variances are in units of 1 / (the number of columns), where a size of 1 gives
# uncorrelated columns a score of variance 1. Terms that nearly cancel need far more.
_VARIANCES = 10.0 ** np.arange(-4, 10.1, 1 / 3)
_SIZES = 10.0 ** np.arange(-3, 8.1, 1 / 2)
_SHARES, _RATIOS, _SPREAD = (1, 0.5, 0.2, 0.06, 0.02, 0.005), (1e-3, 0.1, 1), 0.7
# The p-value under which a term stands out on its own.
_STANDS_OUT = 1e-4
# All the terms are updated at once, and correlated ones would overshoot with a whole step.
_STEP = 0.7


class LoadingEvidence(NamedTuple):
    """What a ridge regression says of each loading."""

    means: Floats  # (p, d): of the posterior
    determined: Floats  # (p, d): the share of each that the rows decide, and not its prior
    alone: Floats  # (p,): as from `marginal_chi_squares`


def marginal_chi_squares(x: Floats, targets: Floats, weights: Floats) -> Floats:
    """A test of each centred column alone against centred targets (n, k), as a chi-square on 1 df.

    The squared scores are summed over the targets, and divided by the sum of their sandwich
    variances. That has about Satterthwaite's law.
    """
    totals = weights[:, None] * targets
    ratios = ((x.T @ totals) ** 2).sum(axis=1) / (
        (x**2).T @ (totals * targets).sum(axis=1) + 1e-300
    )
    products = targets.T @ totals
    df = products.trace() ** 2 / (np.vdot(products, products) + 1e-300) + 1e-9
    return scipy.special.chdtri(1, scipy.special.chdtrc(df, df * ratios).clip(1e-300))


def _probabilities(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def _lognormal(median: float) -> Floats:
    gaps = np.log(_VARIANCES / np.clip(median, *_VARIANCES[[0, -1]])) / _SPREAD
    return _probabilities(-(gaps**2) / 2)


@cache
def _laws(least_size: float) -> Floats:
    """The probabilities (laws, variances)."""
    return np.array(
        [
            share * _lognormal(size / share) + (1 - share) * _lognormal(size * ratio)
            for size, share, ratio in product(_SIZES[least_size <= _SIZES], _SHARES, _RATIOS)
        ]
    )


def _of_one_kind(
    variances: Floats, found: LoadingEvidence, counts: Ints, least_size: float
) -> Floats:
    """For each term, the variance under which its posterior mean is that under the mixture.

    This is a step of expectation propagation (Minka 2001). Given the other terms, a loading has an
    estimate z / sqrt(s) of precision s. Under a variance v its log marginal likelihood is

        (z^2 v s / (1 + v s) - log(1 + v s)) / 2,

    and the posterior mean keeps v s / (1 + v s) of the estimate.

    Correlated terms share their evidence, so each can look idle given the others. So the terms
    that stand out on their own have a law to themselves.

    The columns come in the order of their terms, which have these `counts` of them.
    """
    starts = counts.cumsum() - counts

    def by_term(values: Floats) -> Floats:
        sums = values[:, 0] if values.shape[1] == 1 else values.sum(axis=1)
        return sums if len(sums) == len(starts) else np.add.reduceat(sums, starts)

    determined, tried = found.determined.clip(1e-12, 1 - 1e-14), _VARIANCES / counts.sum()
    precisions = determined / (1 - determined) / variances.repeat(counts)[:, None]
    squares, ratios = (found.means / determined) ** 2 * precisions, precisions[..., None] * tried
    logs = by_term(squares[..., None] * ratios / (1 + ratios) - np.log1p(ratios)) / 2
    likelihoods, laws = _probabilities(logs), _laws(least_size)
    marginals = likelihoods @ laws.T + 1e-300

    alone = scipy.special.chdtrc(counts, by_term(found.alone[:, None]))
    groups = np.array([_STANDS_OUT + 0 * alone, alone]) / (_STANDS_OUT + alone)
    law_weights = groups.T @ _probabilities(groups @ np.log(marginals))

    posterior = likelihoods * (law_weights / marginals @ laws)
    typical = by_term(determined * precisions) / by_term(determined)
    lost = posterior / (1 + typical[:, None] * tried) + 1e-300
    return lost @ tried / lost.sum(axis=1)


def updated_variances(
    variances: Floats, found: LoadingEvidence, priors: Ints, least_size: float = 1.0
) -> Floats:
    """New prior variances, among which `priors` (p,) has each column's flat position.

    Each kind has a law of its own. That of the linear parts has at least the given size, and the
    others may be near 0.
    """
    updated, order = variances.copy(), np.argsort(priors, kind="stable")
    counts = np.bincount(priors, minlength=variances.size).reshape(variances.shape)
    kinds = np.broadcast_to(PRIOR_KINDS[: variances.shape[1]], variances.shape)
    for kind in np.unique(of_column := kinds.take(priors[order])):
        used, least = (counts > 0) & (kinds == kind), least_size if kind == LINEAR else 0
        own = LoadingEvidence(*(each[order[of_column == kind]] for each in found))
        wanted = _of_one_kind(variances[used], own, counts[used], least)
        updated[used] = wanted**_STEP * variances[used] ** (1 - _STEP)
    return updated
