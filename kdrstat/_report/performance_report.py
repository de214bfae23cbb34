"""Held-out performance as a table and a printed section."""

import numpy as np
import pandas as pd

from kdrstat._data.response_names import ResponseNames
from kdrstat._families.measures import Measure
from kdrstat._inference.performance.held_out_measures import EXACT_LOSS
from kdrstat._report.document import Section, number


def measure_name(name: str) -> str:
    return name.replace("R^2", "R-squared", 1)


def decimals_for(*values: float) -> str:
    """From three to six decimals, so that no value is rounded to 0 unless it is negligible."""
    least = min((abs(each) for each in values if abs(each) >= EXACT_LOSS / 10), default=1.0)
    return f".{int(np.clip(-np.floor(np.log10(2 * least)), 3, 6))}f"


def style_for(name: str, value: float) -> str:
    """An R^2 near 1 gets the decimals that show how near, unless it is exact."""
    if name.startswith("R^2"):
        return decimals_for((1 - value) / 10) if 1 - value >= EXACT_LOSS else ".3f"
    return "figures" if name.startswith("RMSE") else ".3f"


def measure_style(measure: Measure) -> str:
    return style_for(measure.name, measure.estimate)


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
    styles = (style_for(str(name), value) for name, value in table["estimate"].items())
    rows = zip(table.index, table["estimate"], table["se"], styles, strict=True)
    cells = [[measure_name(name), number(v, s), number(se, f"{s}+")] for name, v, se, s in rows]
    title = "Held-out performance, in 5 folds with the tuning redone"
    return Section(title, "", [["", "estimate", "se"], *cells])
