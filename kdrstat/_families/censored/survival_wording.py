"""What is predicted of censored times, as tables and plots call it."""

from typing import Any

import numpy as np

from kdrstat._families.censored.hazard import horizon_of
from kdrstat._families.wording import Wording
from kdrstat._phrases import abridged, level_name


class SurvivalWording(Wording):
    residual = "Martingale residual"
    counts_rows = False  # the pieces of a follow-up are joined, so their number would mislead
    names_its_outcome = True

    @property
    def horizon(self) -> float:
        return self.given_horizon or horizon_of(self.data)

    def _parts(self) -> tuple[str, str, str]:
        data = self.data
        events, share = (
            data.design.copies @ (data.response.codes > 0),
            data.weights @ (data.response.codes == 0) / data.size,
        )
        return self.names.label, f"{events:,.0f} events", f"{share:.0%} censored"

    def description(self) -> str:
        return ", ".join(self._parts())

    def notes(self) -> list[str]:
        return [f"predict() gives the {self.means()[0]}."]

    def means(self) -> list[str]:
        return [f"mean time up to {self.horizon:g}"]

    def residuals(self) -> list[Any]:
        return ["martingale residual"]

    def outcomes(self, time: float | None = None) -> list[Any]:
        return self.means() if time is None else [f"survival at {time:g}"]


class CompetingRisksWording(SurvivalWording):
    def description(self) -> str:
        (label, events, censored), data = self._parts(), self.data
        counts, levels = (
            np.bincount(data.response.codes, data.design.copies),
            self.names.causes or [],
        )
        each = [f"{level_name(cause)}: {n:,.0f}" for cause, n in zip(levels, counts, strict=True)]
        return f"{label}, {events} ({abridged(each[1:])}), {censored} ({level_name(levels[0])})"

    def notes(self) -> list[str]:
        return [f"predict() gives the mean time without any event up to {self.horizon:g}."]

    def residuals(self) -> list[Any]:
        return (self.names.causes or [])[1:]

    def outcomes(self, time: float | None = None) -> list[Any]:
        return self.residuals()

    def phrases(self, time: float | None = None) -> list[str]:
        return [f"P({level_name(cause)} by {time or self.horizon:g})" for cause in self.outcomes()]

    def subject(self) -> str:
        return f"each cause's incidence by {self.horizon:g}"
