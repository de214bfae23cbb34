"""What each kind of response, and what is predicted of it, is called in tables and plots."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kdrstat._design.problem import Problem
from kdrstat._design.variables import level_name
from kdrstat._families.hazard import horizon_of
from kdrstat._sample.responses import Counts, Ordered, Proportions
from kdrstat._sample.survival import Causes, Censored
from kdrstat._sample.treated import Treated


def equals(pvalue: float) -> str:
    return "< 0.0001" if pvalue < 1e-4 else f"= {pvalue:.2g}"


def in_words(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def abridged(names: list[str], separator: str = ", ") -> str:
    if len(names) <= 8:
        return separator.join(names)
    return f"{separator.join(names[:6])}, and {len(names) - 6:,} more"


@dataclass(frozen=True)
class Wording:
    """Of numbers and classes, and of a response that is known only through its kernel."""

    problem: Problem
    given_horizon: float | None = None

    absence = "No dependence was found: a test of independence does not reject at the 5% level."
    residual = "Residual"
    names_its_outcome = False  # in a table of effects, even if there is only one
    several = "Probability"  # on the axis that outcomes share
    instead_of_quantiles = "Use predict_proba() for classes, or fit each response apart"

    def description(self) -> str:
        names = self.problem.response
        kinds = ["numeric"] if names.numeric_names else []
        if names.levels:
            kinds.append(
                f"{len(names.levels)} classes ({abridged(list(map(level_name, names.levels)))})"
            )
        return f"{names.label}, {' and '.join(kinds) or 'seen through its kernel'}"

    def total_weight(self) -> str:
        total = self.problem.n_rows
        return f"; total weight {total:,.10g}" if total != self.problem.n_obs else ""

    def notes(self) -> list[str]:
        return []

    def means(self) -> list[str]:
        """The numbers that `predict` gives."""
        return self.problem.response.numeric_names

    def residuals(self) -> list[Any]:
        """Empty if nothing can be predicted."""
        return [*self.means(), *(self.problem.response.levels or ())]

    def outcomes(self, time: float | None = None) -> list[Any]:
        """What effects are on. A class is known by its level, and of two only the second counts."""
        levels = self.problem.response.levels or []
        return [*self.means(), *(levels[1:] if len(levels) == 2 else levels)]

    def phrases(self, time: float | None = None) -> list[str]:
        """The outcomes, for an axis or a caption."""
        names, count = self.outcomes(time), len(self.means())
        subject = "" if count else f"{self.problem.response.label} = "
        return [*names[:count], *(f"P({subject}{level_name(level)})" for level in names[count:])]

    def subject(self) -> str:
        """All the outcomes in a few words."""
        return phrases[0] if len(phrases := self.phrases()) == 1 else "each outcome"


class OfOrdered(Wording):
    @property
    def _levels(self) -> list[Any]:
        return self.problem.response.levels or []

    def description(self) -> str:
        order = abridged(list(map(level_name, self._levels)), " < ")
        return f"{self.problem.response.label}, {len(self._levels)} ordered classes ({order})"

    def notes(self) -> list[str]:
        levels = self._levels
        if all(isinstance(each, str) for each in levels) and levels == sorted(levels):
            return ["The order is alphabetical. For another, write ordered(y, levels=c(...))."]
        return []


class OfCounts(Wording):
    def description(self) -> str:
        data, offset = self.problem.data, self.problem.blueprint.offset
        total = data.design.copies @ data.response.numbers[:, 0]
        beside = f", with the offset {offset[0].label}" if offset else ""
        return f"{self.problem.response.label}, counts that total {total:,.0f}{beside}"


class OfProportions(Wording):
    instead_of_quantiles = "For the probability's interval, use predict_mean()"

    def description(self) -> str:
        data = self.problem.data
        trials = data.design.copies * data.response.trials
        successes = trials @ data.response.numbers[:, 0]
        totals = f"{successes:,.0f} successes in {trials.sum():,.0f} trials"
        return f"{self.problem.response.label}, {totals}"


class OfTimes(Wording):
    residual = "Martingale residual"
    names_its_outcome = True

    @property
    def horizon(self) -> float:
        return self.given_horizon or horizon_of(self.problem.data)

    def _parts(self) -> tuple[str, str, str]:
        data = self.problem.data
        events, share = (
            data.design.copies @ (data.response.codes > 0),
            data.weights @ (data.response.codes == 0) / data.size,
        )
        return self.problem.response.label, f"{events:,.0f} events", f"{share:.0%} censored"

    def description(self) -> str:
        return ", ".join(self._parts())

    def total_weight(self) -> str:
        """The pieces of a follow-up are joined, so their number would mislead."""
        return ""

    def notes(self) -> list[str]:
        return [f"predict() gives the {self.means()[0]}."]

    def means(self) -> list[str]:
        return [f"mean time up to {self.horizon:g}"]

    def residuals(self) -> list[Any]:
        return ["martingale residual"]

    def outcomes(self, time: float | None = None) -> list[Any]:
        return self.means() if time is None else [f"survival at {time:g}"]


class OfCauses(OfTimes):
    def description(self) -> str:
        (label, events, censored), data = self._parts(), self.problem.data
        counts, levels = (
            np.bincount(data.response.codes, data.design.copies),
            self.problem.response.causes or [],
        )
        each = [f"{level_name(cause)}: {n:,.0f}" for cause, n in zip(levels, counts, strict=True)]
        return f"{label}, {events} ({abridged(each[1:])}), {censored} ({level_name(levels[0])})"

    def notes(self) -> list[str]:
        return [f"predict() gives the mean time without any event up to {self.horizon:g}."]

    def residuals(self) -> list[Any]:
        return (self.problem.response.causes or [])[1:]

    def outcomes(self, time: float | None = None) -> list[Any]:
        return self.residuals()

    def phrases(self, time: float | None = None) -> list[str]:
        return [f"P({level_name(cause)} by {time or self.horizon:g})" for cause in self.outcomes()]

    def subject(self) -> str:
        return f"each cause's incidence by {self.horizon:g}"


class OfTreatment(Wording):
    absence = "No variation of the effect was found."
    several = "Effect"
    instead_of_quantiles = "For a treatment, use predict_effect()"

    @property
    def _arms(self) -> list[str]:
        return list(map(level_name, self.problem.response.arms or ()))

    def description(self) -> str:
        return f"the effect of {self.problem.response.treatment} on {self.problem.response.label}"

    def means(self) -> list[str]:
        return [f"effect of {arm}" for arm in self._arms[1:]]

    def residuals(self) -> list[Any]:
        return [self.problem.response.label]

    def outcomes(self, time: float | None = None) -> list[Any]:
        return [f"{arm} - {self._arms[0]}" for arm in self._arms[1:]]

    def phrases(self, time: float | None = None) -> list[str]:
        return [
            f"the effect of {self.problem.response.treatment} ({each})" for each in self.outcomes()
        ]


_KINDS: dict[type, type[Wording]] = {
    Ordered: OfOrdered,
    Counts: OfCounts,
    Proportions: OfProportions,
    Censored: OfTimes,
    Causes: OfCauses,
    Treated: OfTreatment,
}


def wording(problem: Problem, horizon: float | None = None) -> Wording:
    return _KINDS.get(type(problem.data.response), Wording)(problem, horizon)
