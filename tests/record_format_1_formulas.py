"""Record format 1 fits whose formula or index a later format reads by other rules.

With the release that writes format 1 installed: python tests/record_format_1_formulas.py
"""

import datetime
import pickle
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow
from dateutil import tz
from support import REFERENCE

from kdrstat import KdrstatWarning, sdr

ROWS = 24
TERMS = [
    "I(k %in% c(1:3, 5))",
    "I((k == '2') + z)",
    "I(log(z) > 0)",
    "I(m > 0 | z > 0)",
    "I(m %in% c(1, 2) + z)",
    "I(o > 'lo')",
    "bs(z, knots = c(0.5, -0.5))",
    "cut(k, c(0, 3, 7), FALSE)",
    "round(half, 1)",
    "floor(log(1000^k, 10))",
    "factor(ifelse(z > 0, half * 20 > 8, 'none')) + factor(ifelse(k > 4, k + 0, 'low'))",
    "as.numeric(factor(k^2))",
    "x:z + x:o",
    "poly(z, 3) + scale(half) + center(k)",
    "poly(z, 2, TRUE) + I(k - mean(k) + quantile(m, 0.3))",
    "bs(z, 3, degree = 2, extrapolation = 'clip') + cr(half, 2, constraints = 'center')",
    "cr(z, 3) + cr(half, 3, cyclic = TRUE) + relevel(o, 'hi')",
    "factor(k > 2, c(TRUE, FALSE)) + pmax(-z, 0) + np.tanh(half) + cbind(k %% 3, !(z > 1))",
]


def example_table():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, ROWS)).round(2)
    return pd.DataFrame(
        {
            "y": x + z + noise / 2,
            "x": x,
            "z": z,
            "k": np.arange(ROWS) % 6 + 1,
            "half": (np.arange(ROWS) % 7 * 10 + 15) / 100,
            "m": np.resize([1, -2, np.nan, 2, -1], ROWS),
            "o": pd.Categorical.from_codes(rng.integers(3, size=ROWS), ["lo", "mid", "hi"], True),
        }
    )


def indexes():
    instants = pd.date_range("2020-03-20", periods=ROWS, tz="UTC")
    zones = {
        "fixed offset": datetime.timezone(datetime.timedelta(hours=-3, minutes=-30)),
        "named offset": datetime.timezone(datetime.timedelta(hours=2), "ship time"),
        "dateutil zone": tz.gettz("Europe/Zurich"),
        "dateutil offset": tz.tzoffset(None, 3600),
        "dateutil UTC": tz.tzutc(),
        "local": tz.tzlocal(),
    }
    found = {name: instants.tz_convert(zone) for name, zone in zones.items()}
    cents = [Decimal(i) / 4 for i in range(ROWS)]
    return found | {
        "decimals": pd.Index(cents, dtype=pd.ArrowDtype(pyarrow.decimal128(6, 2))),
        "nested": pd.MultiIndex.from_arrays([found["dateutil offset"], range(ROWS)]),
        "categories": pd.CategoricalIndex(found["dateutil zone"]),
        "periods": pd.period_range("2020", periods=ROWS, freq="M"),
    }


def main():
    table = example_table()
    new = table.astype({"o": object}).assign(z=1.3 * table["z"])
    fits = {term: sdr(f"y ~ x + {term}", table, 1, method="sir", n_slices=3) for term in TERMS}
    stored = {
        "new": new.to_dict("list"),
        "formulas": {
            term: (pickle.dumps(fit), fit.transform(new).to_numpy(), fit.predict(new).to_numpy())
            for term, fit in fits.items()
        },
        "indexes": {
            name: pickle.dumps(sdr("y ~ x", table.set_axis(index), 1, method="sir"))
            for name, index in indexes().items()
        },
    }
    with (REFERENCE / "formulas_format_1.pickle").open("xb") as file:
        pickle.dump(stored, file)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=KdrstatWarning):
        main()
