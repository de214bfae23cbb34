"""Held-out performance as a table and a printed section."""

import pandas as pd

from kdrstat._design.response import ResponseNames
from kdrstat._inference.performance import Measure
from kdrstat._report.document import Section, section


def performance_table(measures: list[Measure], response: ResponseNames) -> pd.DataFrame:
    def name(measure: Measure) -> str:
        is_clear = measure.column is None or len(response.numeric_names) == 1
        return measure.name + (
            "" if is_clear else f" ({response.numeric_names[measure.column or 0]})"
        )

    index = pd.Index(map(name, measures), name="measure")
    return pd.DataFrame([(each.estimate, each.se) for each in measures], index, ["estimate", "se"])


def performance_section(table: pd.DataFrame) -> Section:
    title = "Held-out performance (5-fold cross-validation at this d, with the tuning redone)"
    looks = {
        name: (name.replace("R^2", "R-squared", 1), ".4g" if name.startswith("RMSE") else ".3f")
        for name in table.index
    }
    return section(title, "", table.T.rename_axis(None), looks)
