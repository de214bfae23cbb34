"""Follow-up rows with frequency weights, split so that they join as their copies would."""

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints


def matching_pieces(
    times: Floats, events: Ints, alike: Floats, counts: Floats
) -> tuple[Ints, Floats]:
    """The row and the count of each piece, such that pieces which meet have equal counts.

    If 3 copies are censored at a time and 2 like them enter then, the 3 become 2 and 1.
    """
    rows = np.arange(len(counts))
    if not np.ptp(counts):
        return rows, counts
    # A joint is a time at which like rows start or stop. None carries on after an event.
    cells = np.unique(alike, axis=0, return_inverse=True)[1].ravel()
    keys = np.column_stack([cells.repeat(2), times.ravel(), np.outer(events, [0, 1]).ravel()])
    joints = np.unique(keys, axis=0, return_inverse=True)[1].reshape(-1, 2)
    joint_totals = np.bincount(joints.ravel(), counts.repeat(2))

    def queued(side: int) -> tuple[Ints, Floats]:
        """The pieces in their turn at each joint, and where each ends on a line of all copies."""
        order = np.lexsort([events[rows], *times[rows].T, joints[rows, side]])
        at = joints[rows[order], side]
        spare = joint_totals - np.bincount(at, counts[order], len(joint_totals))
        return order, np.cumsum(counts[order]) + (np.cumsum(spare) - spare)[at]

    n_pieces = 0
    while n_pieces < len(rows):
        n_pieces = len(rows)
        for side in (0, 1):
            order, ends = queued(side)
            begins, cuts = ends - counts[order], np.union1d(ends, queued(1 - side)[1])
            cuts = cuts[cuts <= ends[-1]]
            owners = np.searchsorted(ends, cuts)
            sizes = cuts - np.maximum(np.append(0, cuts[:-1]), begins[owners])
            rows, counts = rows[order[owners[sizes > 0]]], sizes[sizes > 0]
    return rows, counts
