"""Classic tables. `describe` gives the source, credit and licence of each."""

from pathlib import Path

import pandas as pd

from kdrstat._checks import one_of

__all__ = ["describe", "load"]

# The columns that are categories, with their levels if those are not in alphabetical order.
_FACTORS: dict[str, dict[str, list[str] | None]] = {
    "ais": {"Sex": None, "Sport": None},
    "banknote": {"Status": None},
    "gbsg": {},
    "insurance": {
        "District": None,
        "Group": ["<1l", "1-1.5l", "1.5-2l", ">2l"],
        "Age": ["<25", "25-29", "30-35", ">35"],
    },
    "mgus2": {"sex": None, "cause": ["censored", "progression", "death"]},
    "nhefs": dict.fromkeys(["education", "exercise", "active"]),
    "wine": {"Cultivar": None},
}


def _folder() -> Path:
    """Wheels carry the tables inside the package; a checkout has them beside it."""
    package = Path(__file__).parent
    return (
        package / "_datasets" if (package / "_datasets").is_dir() else package.parent / "datasets"
    )


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a data set.

    Parameters
    ----------
    name : {"banknote", "wine", "ais", "gbsg", "mgus2", "insurance", "nhefs"}

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> load("banknote").columns.tolist()
    ['Status', 'Length', 'Left', 'Right', 'Bottom', 'Top', 'Diagonal']
    """
    factors = _FACTORS[one_of("The data set", name, _FACTORS)]
    dtypes = {column: pd.CategoricalDtype(levels) for column, levels in factors.items()}
    return pd.read_csv(_folder() / f"{name}.csv").astype(dtypes)


def describe(name: str) -> str:
    """The columns, source, credit and licence of a data set.

    Parameters
    ----------
    name : {"banknote", "wine", "ais", "gbsg", "mgus2", "insurance", "nhefs"}

    Returns
    -------
    str

    Examples
    --------
    >>> "Flury" in describe("banknote")
    True
    """
    one_of("The data set", name, _FACTORS)
    sections = (_folder() / "README.md").read_text(encoding="utf-8").split("\n## ")
    return next(section for section in sections if section.startswith(name)).strip()
