"""Records how release 594efc9 reads narrow floats, long whole numbers and time zones.

Run it with that release first on the path.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars

from kdrstat import sdr

TERMS = [
    "I(dose <= 0.2)",
    "factor(dose)",
    "cut(dose, c(0, 0.2, 1))",
    "factor(unit)",
    "I(unit == 1500000000000000100)",
    "factor(np.int64(unit))",
    "I(day >= '2020-01-05')",
]


def example_table():
    k = np.arange(48)
    table = pd.DataFrame({"x": np.sin(k), "y": np.sin(k) + np.cos(k * k) + k % 4 + k / 20})
    table["dose"] = np.float32([0.1, 0.2, 0.3])[k % 3]
    table["unit"] = 1_500_000_000_000_000_001 + 99 * (k % 4)
    table["day"] = pd.date_range("2020-01-04", periods=48, freq="h", tz="Asia/Tokyo")
    return polars.from_pandas(table)


if __name__ == "__main__":
    table = example_table()
    fits = {term: sdr(f"y ~ x + {term}", table, 1, method="sir") for term in TERMS}
    stored = {
        term: (pickle.dumps(fit), fit.transform(table).to_numpy(), fit.predict(table).to_numpy())
        for term, fit in fits.items()
    }
    target = Path(__file__).with_name("reference") / "columns_format_2.pickle"
    target.write_bytes(pickle.dumps(stored))
