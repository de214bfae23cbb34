"""KDR's options, and the limits of the work that it takes on."""

from dataclasses import dataclass
from typing import Any

from kdrstat._checks import refuse_beyond_memory
from kdrstat._data.observations import Observations
from kdrstat._data.response_kernels import GaussianKernel
from kdrstat._families.family import Family
from kdrstat._families.feature_regression import FeatureFamily
from kdrstat._families.kinds import kind_of
from kdrstat._methods.kdr.index_model import FixedTuning
from kdrstat._numerics.whitening import bandwidth_units
from kdrstat.exceptions import KdrstatError

MAX_LOADINGS = 5000
_DENSE_MATRICES = 7
# With so few columns, or so many rows for each, selection is not tried unless it is asked for.
_FEW_COLUMNS, _ROWS_PER_DENSE_COLUMN = 10, 10


@dataclass(frozen=True)
class KdrOptions:
    """None leaves a value to the data."""

    bandwidth: float | None = None
    response_bandwidth: float | None = None
    regularization: float | None = None
    shrinkage: float | None = None
    standardize: bool = True
    solver: str = "auto"
    max_iter: int = 300
    sparse: bool | None = None
    narrow_start: bool = True
    only_predicts: bool = False  # nobody will read the directions or the curves

    @property
    def fixed(self) -> FixedTuning:
        return FixedTuning(self.regularization, self.shrinkage)

    @property
    def _fixes_a_kernel(self) -> bool:
        return any((self.bandwidth, self.response_bandwidth, self.regularization))

    def family(self, part: Observations, data: Observations) -> Family:
        """The family for `part`, a sample of the data. Fixed tuning asks for KDR's contrast."""
        if self.response_bandwidth is not None:
            units = bandwidth_units(data.response.values, data.weights, self.standardize)
            return FeatureFamily(
                GaussianKernel(self.response_bandwidth * units).features(part.response)
            )
        kind = kind_of(part.response)
        return kind.contrast(part) if self._fixes_a_kernel else kind.family(part)

    def may_select(self, data: Observations) -> bool:
        if self.sparse is not None:
            return self.sparse
        p = data.terms.n_linear
        is_wide = p > _FEW_COLUMNS and data.design.effective_size < _ROWS_PER_DENSE_COLUMN * p
        is_tuned = not self._fixes_a_kernel and self.shrinkage is None
        return is_wide and is_tuned and not data.terms.spectra


def check_request(data: Observations, d: int, **options: Any) -> None:
    (n, p), settings = data.x.shape, KdrOptions(**options)
    if settings.bandwidth and settings.shrinkage:
        raise KdrstatError(
            "With a fixed bandwidth the loadings have length 1, so shrinkage has no effect. "
            "Leave one of the two at 'auto'."
        )
    if settings.bandwidth and data.terms.curves:
        raise KdrstatError(
            "With a fixed bandwidth the loadings have no prior, so nothing would keep s() smooth. "
            "Leave the bandwidth at 'auto', or write a spline such as ns(x, df = 3)."
        )
    if data.terms.spectra and (settings.bandwidth or settings.sparse):
        option = "A fixed bandwidth" if settings.bandwidth else "Selection of terms"
        raise KdrstatError(
            f"{option} cannot be used with spectrum(), whose prior shrinks each region as far as "
            "the rows allow. Leave one of the two out."
        )
    if settings.solver == "exact":
        refuse_beyond_memory(
            f"solver='exact' on {n:,} rows",
            _DENSE_MATRICES * len(settings.family(data, data).rows(data)) ** 2,
            "Use solver='lowrank', whose memory grows only linearly with the rows.",
        )
    loadings = d * (p if settings.bandwidth else min(n, p - int(data.terms.are_empty.sum())))
    if loadings > MAX_LOADINGS and not settings.sparse:
        raise KdrstatError(
            f"KDR would have {loadings:,} loadings to fit, and the limit is {MAX_LOADINGS:,}. "
            "Lower d or use fewer predictors."
        )
