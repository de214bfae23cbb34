"""The inverse regression estimator (Cook and Ni 2005): SIR's slice means, optimally weighted."""

from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._data.responses import SliceCounts
from kdrstat._methods.candidate import check_cost, sphere
from kdrstat._methods.classical.slicing import slice_response
from kdrstat._methods.model import Model, TestRow
from kdrstat._numerics.arrays import Floats, Ints, one_hot, row_products
from kdrstat._numerics.chisquare import chi_square_tail
from kdrstat._numerics.moments import centred, covariance, mean
from kdrstat._numerics.subspace import complement, orthonormal
from kdrstat._numerics.whitening import whitening
from kdrstat.exceptions import KdrstatError

_MOST_STEPS, _SETTLED, _SINGULAR = 500, 1e-9, 1e-10


class _Discrepancy(NamedTuple):
    """n (m - vec(BC))' V^-1 (m - vec(BC)), for the moments m (p, h - 1) of z and the slices."""

    moments: Floats
    variance: Floats  # V, of the moments row by row
    size: float
    residuals: Floats  # of the slices' indicators, on z within the span

    @classmethod
    def of(
        cls, z: Floats, data: Observations, n_slices: SliceCounts, span: Floats
    ) -> "_Discrepancy":
        """V is estimated as if the slices depended on z only within the span."""
        slices = centred(one_hot(slice_response(data, n_slices))[:, 1:], data.weights)
        moments = z.T @ (slices * data.weights[:, None]) / data.size
        residuals = slices - z @ span @ (span.T @ moments)
        variance = covariance(row_products(z, residuals), data.weights)
        if np.linalg.eigvalsh(variance)[0] < _SINGULAR:
            raise KdrstatError(
                f"IRE weighs {len(variance):,} moments by their inverse covariance, which these "
                "rows cannot give. Use fewer slices or predictors, or method='sir'."
            )
        return cls(moments, variance, data.size, residuals)

    def along(self, directions: Floats) -> "_Discrepancy":
        """The discrepancy of `z @ directions` alone."""
        transform = np.kron(directions, np.eye(self.moments.shape[1]))
        return self._replace(
            moments=directions.T @ self.moments, variance=transform.T @ self.variance @ transform
        )

    def least(self, d: int, within: Floats | None = None) -> tuple[float, Floats, bool]:
        """The minimum, its B (p, d) and whether it converged, by alternating least squares.

        B may be confined to the span of `within`.
        """
        (p, k), root = self.moments.shape, np.linalg.inv(np.linalg.cholesky(self.variance))
        within, target = np.eye(p) if within is None else within, root @ self.moments.ravel()
        basis = within @ np.linalg.svd(within.T @ self.moments)[0][:, :d]
        value, root = self.size * float(target @ target), root.reshape(-1, p, k)
        for _ in range(_MOST_STEPS if d else 0):
            on_c = (root.mT @ basis).reshape(len(target), -1)
            c = np.linalg.lstsq(on_c, target)[0].reshape(k, d)
            on_b = (within.T @ root @ c).reshape(len(target), -1)
            b = np.linalg.lstsq(on_b, target)[0]
            basis, before = orthonormal(within @ b.reshape(-1, d)), value
            value = self.size * float(((target - on_b @ b) ** 2).sum())
            if before - value <= _SETTLED * (1 + value):
                return value, basis, True
        return value, basis, not d


def _reweighted(z: Floats, data: Observations, n_slices: SliceCounts, d: int) -> _Discrepancy:
    """The discrepancy with V from a first estimate of the subspace, as in R's dr."""
    first = _Discrepancy.of(z, data, n_slices, np.eye(z.shape[1])).least(d)[1]
    return _Discrepancy.of(z, data, n_slices, first)


def check_request(data: Observations, d: int, n_slices: SliceCounts = None) -> None:
    n, count = len(data), data.x.shape[1] * int(slice_response(data, n_slices).max())
    if n <= count:
        raise KdrstatError(
            f"IRE needs more rows than predictors times slices, {count:,}, and has {n:,}. "
            "Lower n_slices, or use method='sir'."
        )
    check_cost("IRE", data, 2 * n * count + 4 * count**2, 2 * n * count**2 + 30 * count**3)


def fit(data: Observations, d: int, n_slices: SliceCounts = None) -> Model:
    z, matrix = sphere(data)
    discrepancy = _reweighted(z, data, n_slices, d)
    _, rest, converged = discrepancy.least(d)
    # Each direction is the best single one in what the earlier ones leave of the subspace.
    ordered = []
    for _ in range(d):
        _, best, has_converged = discrepancy.least(1, rest)
        ordered.append(best)
        rest, converged = rest @ complement(rest.T @ best), converged and has_converged
    count = discrepancy.moments.shape[1] + 1
    return Model(matrix @ np.hstack(ordered), {"n_slices": count}, converged)


def _test(statistic: float, products: Floats, weights: Floats) -> TestRow:
    """Test that the products have mean 0, from a statistic that inverts their covariance.

    dr's chi-square law takes that covariance as known, though each slice has few rows. Hotelling's
    law allows for its error, with the degrees of freedom of a Wishart matrix that varies as much
    (Tipton and Pustejovsky 2015).
    """
    df, pvalue = products.shape[1], np.nan
    if df:
        lengths = (whitening(products, weights)(products) ** 2).sum(axis=1)
        freedom = weights.sum() * df * (df + 1) / (float(mean(lengths**2, weights)) - df)
        rest = max(freedom - df + 1, 1)
        pvalue = scipy.special.fdtrc(df, rest, statistic * rest / (df * (rest + df - 1)))
    return {
        "statistic": statistic,
        "df": df,
        "pvalue": float(pvalue),
        "pvalue_dr": chi_square_tail(statistic, df),
    }


def dimension_test(data: Observations, m: int, n_slices: SliceCounts = None) -> TestRow:
    z = sphere(data).z
    discrepancy = _reweighted(z, data, n_slices, m)
    statistic, span, _ = discrepancy.least(m)
    unexplained = discrepancy.residuals @ complement(discrepancy.moments.T @ span)
    return _test(statistic, row_products(z @ complement(span), unexplained), data.weights)


def coordinate_test(
    data: Observations, columns: Ints, d: int, n_slices: SliceCounts = None
) -> TestRow:
    sphered = sphere(data)
    span, beyond = _reweighted(sphered.z, data, n_slices, d).least(d)[1], sphered.beyond(columns)
    tested = _Discrepancy.of(sphered.z, data, n_slices, span).along(beyond)
    products = row_products(sphered.z @ beyond, tested.residuals)
    return _test(tested.least(0)[0], products, data.weights)
