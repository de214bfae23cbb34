"""Held-out performance as a table and a printed section."""

import pandas as pd

from kdrstat._data.response_names import ResponseNames
from kdrstat._families.measures import Measure
from kdrstat._report.document import Section, section

_ROW_NAMES = {"overall_mean": "overall mean", "linear": "linear model"}


def measure_name(name: str) -> str:
    return name.replace("R^2", "R-squared", 1)


def performance_table(
    measures: list[Measure], response: ResponseNames, **beside: list[Measure]
) -> pd.DataFrame:
    def name(measure: Measure) -> str:
        is_clear = measure.column is None or len(response.numeric_names) == 1
        return measure.name + (
            "" if is_clear else f" ({response.numeric_names[measure.column or 0]})"
        )

    index = pd.Index(map(name, measures), name="measure")
    table = pd.DataFrame([(each.estimate, each.se) for each in measures], index, ["estimate", "se"])
    return table.assign(**{key: [each.estimate for each in own] for key, own in beside.items()})


def performance_section(table: pd.DataFrame) -> Section:
    title = "Held-out performance, in 5 folds with the tuning redone"
    looks = {
        name: (measure_name(name), "figures" if name.startswith("RMSE") else ".3f")
        for name in table.index
    }
    return section(title, "", table.T.rename(_ROW_NAMES).rename_axis(None), looks)
