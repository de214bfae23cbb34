"""The bootstrap as a table, a printed section and sentences."""

import numpy as np
import pandas as pd

from kdrstat._inference.bootstrap import UNSTABLE_ANGLE, Bootstrap, Movement, quantile
from kdrstat._report.document import Section, section
from kdrstat._report.notes import trailing_directions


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


def stability_notes(found: Bootstrap) -> list[str]:
    table = stability_table(found)
    angles = table["angle_95"].to_numpy()
    steady = max((k + 1 for k, angle in enumerate(angles) if angle < UNSTABLE_ANGLE), default=0)
    notes = []
    if steady:
        name, angle = table.index[steady - 1], angles[steady - 1]
        verdict = "stable" if angle < UNSTABLE_ANGLE * 2 / 3 else "roughly determined"
        if angles[:steady].max() >= UNSTABLE_ANGLE:
            verdict += ", though the order within it is not"
        notes.append(
            f"{name} is {verdict}: 95% of resamples are within {max(angle, 0.1):.2g} degrees."
        )
    if steady == len(angles):
        return notes
    verb, it, its = ("is", "it", "its") if steady + 1 == len(angles) else ("are", "them", "their")
    subject = f"{trailing_directions(steady + 1, len(angles))} {verb}"
    turn = f"resamples turn {it} by up to {angles[steady:].max():.0f} degrees"
    return [
        *notes,
        f"{subject} unstable: {turn}, so {its} loadings should not be interpreted."
        if found.table_bases is None
        else f"{subject} unstable in the subsample: {turn}. The whole table may determine {it}.",
    ]
