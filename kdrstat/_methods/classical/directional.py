"""Directional regression (Li and Wang 2007)."""

from kdrstat._data.observations import Observations
from kdrstat._data.responses import SliceCounts
from kdrstat._methods.candidate import from_spectrum, ordered_eigen, sphere
from kdrstat._methods.classical.slicing import Slices
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats


def candidate(slices: Slices) -> Floats:
    """The mean over pairs of slices of (2I - E[(z - z~)(z - z~)'])^2, multiplied out."""
    within, between = slices.mean_squared_gap(centred=False), slices.between
    return 2 * (within + between @ between + between.trace() * between)


def fit(data: Observations, d: int, n_slices: SliceCounts = None) -> Model:
    z, matrix = sphere(data)
    slices = Slices.of(z, data, n_slices)
    return from_spectrum(*ordered_eigen(candidate(slices)), matrix, d, n_slices=len(slices))
