"""The bootstrap as a table and a printed section."""

import numpy as np
import pandas as pd

from kdrstat._inference.bootstrap import Bootstrap, Movement, quantile
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats
from kdrstat._report.document import Section, section


def movements_by_name(found: Bootstrap) -> dict[str, Movement]:
    return {f"Dir1-{k + 1}" if k else "Dir1": each for k, each in enumerate(found.movements)}


def stability_table(found: Bootstrap) -> pd.DataFrame:
    rows = {
        name: {
            "median_angle": np.degrees(np.median(angles[:, 0])),
            "angle_95": np.degrees(quantile(angles[:, 0], 0.95)),
            "median_distance": np.median(distances),
            "radius_95": quantile(distances, 0.95),
            "vector_correlation": np.cos(angles).prod(axis=1).mean(),
            "trace_correlation": np.sqrt((np.cos(angles) ** 2).mean(axis=1)).mean(),
        }
        for name, (angles, distances, _) in movements_by_name(found).items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def stability_section(found: Bootstrap) -> Section:
    degenerate = f", {found.n_degenerate} more degenerate" if found.n_degenerate else ""
    kept = (
        " For speed they keep the tuning, and are widened to match 5 whole refits; "
        "bootstrap() redoes everything."
    )
    return section(
        "Bootstrap stability",
        "Angle to the fitted scores in degrees, and distance between projectors "
        f"({len(found.movements[0].bases)} resamples{degenerate})."
        + (kept if found.widening else ""),
        stability_table(found),
        {
            "median_angle": ("median angle", ".1f"),
            "angle_95": ("95% angle", ".1f"),
            "radius_95": ("95% radius", ".3f"),
            "vector_correlation": ("vector corr.", ".3f"),
            "trace_correlation": ("trace corr.", ".3f"),
        },
    )


def free_angles(solution: Solution, found: Bootstrap) -> Floats:
    """The 95% angles of the leading subspaces. One that spans all the columns cannot turn."""
    return stability_table(found)["angle_95"].to_numpy()[: solution.kept_columns.sum() - 1]
