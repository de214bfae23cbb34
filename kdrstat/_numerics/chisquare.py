"""Upper tails of chi-square variables and of their weighted sums."""

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats


def chi_square_tail(statistic: float, df: float) -> float:
    return float(scipy.special.chdtrc(df, max(statistic, 0.0))) if df > 0 else np.nan


def gamma_tail(statistic: float, mean: float, variance: float) -> float:
    """The upper tail of the gamma law that has this mean and variance."""
    if not variance > 0:
        return np.nan
    return chi_square_tail(2 * statistic * mean / variance, 2 * mean**2 / variance)


def two_moment_tail(statistic: float, weights: Floats) -> float:
    """Satterthwaite's approximation to `weighted_tail`, which R's dr uses."""
    return gamma_tail(statistic, float(weights.sum()), 2 * float(weights @ weights))


def weighted_tail(statistic: float, weights: Floats) -> float:
    """P(sum of weights * chi-square(1) > statistic), by the saddlepoint approximation.

    Unlike a match of moments, it keeps its relative accuracy far into the tail.
    """
    largest = weights.max(initial=0)
    if not largest > 0 or statistic <= 1e-12 * largest:
        return 1.0
    weights, statistic = weights[weights > 0] / largest, statistic / largest
    # The slope of the cumulant function is convex, so Newton's steps from above never overshoot.
    saddlepoint = 0.5 - 0.5 / statistic
    for _ in range(200):
        tilted = weights / (1 - 2 * saddlepoint * weights)
        excess, curvature = tilted.sum() - statistic, 2 * tilted @ tilted
        if excess < 1e-12 * statistic:
            break
        saddlepoint -= excess / curvature
    standardized = saddlepoint * np.sqrt(curvature)
    if abs(standardized) < 1e-3:
        return two_moment_tail(statistic, weights)
    root = np.sign(saddlepoint) * np.sqrt(
        2 * saddlepoint * statistic + np.log1p(-2 * saddlepoint * weights).sum()
    )
    return float(np.exp(scipy.special.log_ndtr(-root - np.log(standardized / root) / root)))


def covariance_weights(vectors: Floats, weights: Floats) -> Floats:
    """The eigenvalues of the rows' covariance, through the smaller of the two Gram matrices."""
    shares = weights / weights.sum()
    rows = (vectors - shares @ vectors) * np.sqrt(shares)[:, None]
    return np.linalg.eigvalsh(rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T)


def mean_zero_test(vectors: Floats, weights: Floats, leverages: Floats) -> tuple[float, float]:
    """Test that the rows v (n, k) have mean 0. Returns |sum(w v)|^2 over its null mean, and p.

    The null has the first three moments that random signs on the rows would give, which stay
    right when a few rows dominate or there are as many columns as rows. Fitting shrinks the
    rows more than their sum, so each row is divided by sqrt(1 - leverage).
    """
    total = weights @ vectors
    rows = vectors / np.sqrt(1 - np.minimum(leverages, 0.9))[:, None]
    sizes, weighted = np.einsum("ij,ij->i", rows, rows), rows * np.sqrt(weights)[:, None]
    if len(rows) < rows.shape[1]:
        gram = weighted @ weighted.T
        overlaps = np.einsum("ij,ij->i", gram, gram)
    else:
        gram = weighted.T @ weighted
        overlaps = np.einsum("ij,ij->i", weighted @ gram, weighted)
    first = weights @ sizes
    second = np.vdot(gram, gram) - weights @ sizes**2
    third = np.vdot(gram @ gram, gram) - 3 * sizes @ overlaps + 2 * weights @ sizes**3
    if not second > 1e-12 * first**2:
        return 0.0, 1.0
    df = min(second**3 / third**2, 1e4) if third > 0 else 1e4
    statistic = float(total @ total)
    if statistic >= first:
        pvalue = chi_square_tail(df + (statistic - first) * np.sqrt(df / second), df)
    else:
        # The shifted chi-square does not start at 0, so below the mean a gamma law gives the shape.
        shape = first**2 / second / 2
        below, at_mean = scipy.special.gammainc(shape, [shape * statistic / first, shape])
        pvalue = 1 - (1 - chi_square_tail(df, df)) * below / at_mean
    return float(statistic / first), float(pvalue)


def least_pvalue_tail(least: float, shares: Floats) -> float:
    """P(min of p / share <= least) for independent p-values: Sidak's rule with unequal shares."""
    return abs(float(np.expm1(np.log1p(-np.minimum(least * shares, 1 - 1e-16)).sum())))


def monte_carlo_pvalue(statistic: float, draws: Floats) -> float:
    """(1 + the draws that reach the statistic up to rounding) / (1 + all the draws)."""
    return float(1 + np.sum(draws >= statistic * (1 - 1e-10))) / (1 + len(draws))
