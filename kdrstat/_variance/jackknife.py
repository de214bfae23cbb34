"""The residuals of a linear smoother when each sampled unit is left out in turn."""

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints


def left_out_residuals(
    hat_root: Floats, residuals: Floats, labels: Ints, repeats: Floats
) -> Floats:
    """The hat matrix is `hat_root @ hat_root.T`, and the residuals are (rows, k).

    `labels` has each row's unit. Of a unit that `repeats`, one occurrence is left out.
    """
    left_out, sizes, order = (
        residuals.copy(),
        np.bincount(labels),
        np.argsort(labels, kind="stable"),
    )
    for size in np.unique(sizes[sizes > 0]):
        units = np.flatnonzero(sizes == size)
        rows = order[(sizes.cumsum() - size)[units, None] + np.arange(size)]
        hat = hat_root[rows] / np.sqrt(repeats[units, None, None].clip(1))
        own, room = residuals[rows], (1 + 1e-12) * np.eye(min(hat.shape[1:]))
        if size <= hat.shape[2]:
            left_out[rows] = np.linalg.solve(room - hat @ hat.mT, own)
        else:
            left_out[rows] = own + hat @ np.linalg.solve(room - hat.mT @ hat, hat.mT @ own)
    return left_out
