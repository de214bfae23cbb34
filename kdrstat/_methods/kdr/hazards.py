"""KDR for a censored response: the same search, on the partial likelihood's working regression."""

import numpy as np

from kdrstat._methods.kdr.selection import Selection, Settings, select_kernels
from kdrstat._numerics.arrays import Floats
from kdrstat._sample.observations import Observations
from kdrstat._sample.survival import RiskSets
from kdrstat._smoothing.hazard import fit_log_hazards, reweighted
from kdrstat._smoothing.minimize import Minimum, minimize_contrast

# The first search sees hazard ratios, and the second their logarithms, with efficient weights.
SEARCHES = 2
_MOST_ROUNDS, _SMALL_TURN, _TOLERANCE = 6, 2e-3, 0.01


def fit_hazards(
    risk: RiskSets, d: int, settings: Settings, tolerance: float, precisions: Floats | None
) -> tuple[Selection, Minimum, Observations]:
    """Also the working rows at the end."""
    rows, log_hazards = risk.at_null, risk.no_effect
    for search in range(SEARCHES):
        # Risk sets have many rows, so only the last search of a final fit may tune on more of them.
        is_last = search == SEARCHES - 1 and tolerance <= _TOLERANCE
        chosen = select_kernels(rows, d, settings, precisions, may_enlarge=is_last)
        regression, kernel = chosen.model.regression(rows, settings.solver), chosen.model.kernel
        log_hazards = fit_log_hazards(risk, regression, kernel, log_hazards)[0]
        rows = risk.working(log_hazards)
    for _ in range(_MOST_ROUNDS):
        regression = reweighted(regression, rows)
        end = minimize_contrast(regression, kernel, max(tolerance, _TOLERANCE), settings.max_iter)
        turn, kernel = np.linalg.norm(end.kernel.axes - kernel.axes), end.kernel
        if turn < _SMALL_TURN:
            break
        log_hazards = fit_log_hazards(risk, regression, kernel, log_hazards)[0]
        rows = risk.working(log_hazards)
    return chosen, end, rows
