"""Directional regression (Li and Wang 2007)."""

import numpy as np

from kdrstat._methods import sir
from kdrstat._methods.candidate import from_spectrum, ordered_eigen, sphere
from kdrstat._methods.records import Estimate, Observations
from kdrstat._methods.slicing import SliceCounts, Slices
from kdrstat._numerics.arrays import Floats


def candidate(slices: Slices) -> Floats:
    """The mean over pairs of slices of (2I - E[(z - z~)(z - z~)'])^2, multiplied out."""
    gaps, between = slices.second_moments() - np.eye(slices.z.shape[1]), sir.candidate(slices)
    within = np.tensordot(slices.shares, gaps @ gaps, 1)
    return 2 * (within + between @ between + between.trace() * between)


def fit(data: Observations, d: int, n_slices: SliceCounts = None) -> Estimate:
    z, matrix = sphere(data)
    slices = Slices.of(z, data, n_slices)
    return from_spectrum(*ordered_eigen(candidate(slices)), matrix, d, f"Slices: {len(slices)}")
