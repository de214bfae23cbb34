"""What a group's own rows add to an average within that group.

The fit may have missed that the groups' slopes differ. So in each group the regression's residuals
are regressed on its linear columns, and that line is added to the means. Under a straight link, a
group's effect is then that of `lm` on the group's rows. It is still linear in the response.
"""

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._variance.prior_variances import RidgeFactors
from kdrstat._variance.regression import JacobianRegression

# The most prior standard deviation of a group's slope, in those of the noise. It matters only
# where the group has too few rows to determine that slope.
_SPREAD = 10.0


def group_line_weights(
    regression: JacobianRegression, members: Floats, gradients: Floats
) -> Floats:
    """The weights (n, m) on the working response, for gradients (m, groups, k) in the lines'
    coefficients. `members` (n, groups) has the share of each row's copies in each group."""
    k, weights = gradients.shape[2], np.zeros((len(members), len(gradients)))
    spreads = np.append(regression.spreads[0], regression.spreads[1:k].clip(max=_SPREAD))
    for shares, own in zip(members.T, gradients.swapaxes(0, 1), strict=True):
        rows, roots = shares > 0, np.sqrt(shares[shares > 0])[:, None]
        ridge = RidgeFactors.of(regression.columns[rows, :k] * roots, spreads)
        weights[rows] += roots * ridge.hat_root @ (ridge.root @ own.T)
    return regression.ridge.residuals(weights)
