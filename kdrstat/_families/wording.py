"""What each kind of response, and what is predicted of it, is called in tables and plots."""

from dataclasses import dataclass
from typing import Any

from kdrstat._data.observations import Observations
from kdrstat._data.response_names import ResponseNames
from kdrstat._phrases import abridged, level_name


@dataclass(frozen=True)
class Wording:
    """The wording for numbers, classes, and a response that is known only through its kernel."""

    names: ResponseNames
    data: Observations
    given_horizon: float | None = None

    absence = "No dependence was found: a test of independence does not reject at the 5% level."
    residual = "Residual"
    counts_rows = True  # whether the total of the frequency weights is worth printing
    shows_response = True  # whether a row has an observed value that a plot can show
    names_its_outcome = False  # in a table of effects, even if there is only one
    several = "Probability"  # on the axis that outcomes share
    instead_of_quantiles = "Use predict_proba() for classes, or fit each response apart"

    def description(self) -> str:
        names = self.names
        kinds = ["numeric"] if names.numeric_names else []
        if names.levels:
            kinds.append(
                f"{len(names.levels)} classes ({abridged(list(map(level_name, names.levels)))})"
            )
        return f"{names.label}, {' and '.join(kinds) or 'seen through its kernel'}"

    def notes(self) -> list[str]:
        return []

    def means(self) -> list[str]:
        """The numbers that `predict` gives."""
        return self.names.numeric_names

    def residuals(self) -> list[Any]:
        """The names of the residuals' columns; none if nothing can be predicted."""
        return [*self.means(), *(self.names.levels or ())]

    def outcomes(self, time: float | None = None) -> list[Any]:
        """The names of the outcomes. A class has its level; of two, only the second counts."""
        levels = self.names.levels or []
        return [*self.means(), *(levels[1:] if len(levels) == 2 else levels)]

    def phrases(self, time: float | None = None) -> list[str]:
        """The outcomes, for an axis or a caption."""
        names, count = self.outcomes(time), len(self.means())
        subject = "" if count else f"{self.names.label} = "
        return [*names[:count], *(f"P({subject}{level_name(level)})" for level in names[count:])]

    def subject(self) -> str:
        """All the outcomes in a few words."""
        return phrases[0] if len(phrases := self.phrases()) == 1 else "each outcome"
