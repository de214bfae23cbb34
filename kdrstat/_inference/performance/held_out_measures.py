"""The measures of a cross-fit: all of them, and the one by which fits are compared."""

from kdrstat._families.kinds import kind_of
from kdrstat._families.measures import Measure, Predictions, design_by_trials, explained_share
from kdrstat._inference.cross_fit import HeldOut
from kdrstat._numerics.moments import standard_deviations

# The names that a `compared_measure` can have.
COMPARED = "R^2", "log loss", "concordance"
# Under this loss, predictions count as exact.
EXACT_LOSS = 1e-6


def performance(held_out: HeldOut) -> list[Measure]:
    predictions = Predictions(held_out.means, held_out.shares, held_out.residuals, held_out.folds)
    return kind_of(held_out.data.response).measures(held_out.data, predictions)


def main_measure(held_out: HeldOut) -> Measure:
    """The R^2 of the standardised numbers; or else the AUC or the concordance."""
    y, design = held_out.data.response.numbers, design_by_trials(held_out.data)
    if not y.size:
        return performance(held_out)[-1]
    spreads = standard_deviations(y, design.weights)
    return explained_share(y / spreads, (y - held_out.means) / spreads, design)


def compared_measure(held_out: HeldOut) -> Measure:
    """The main measure, but for classes the log loss, since an AUC soon reaches 1."""
    if held_out.data.response.numbers.size:
        return main_measure(held_out)
    return next(each for each in performance(held_out) if each.name in COMPARED)
