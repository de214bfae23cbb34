"""Four classic tables. `describe` gives the source, credit and licence of each."""

from pathlib import Path

import pandas as pd

from kdrstat._checks import one_of

__all__ = ["describe", "load"]

_FACTORS = {"ais": ["Sex", "Sport"], "banknote": ["Status"], "gbsg": [], "wine": ["Cultivar"]}


def _folder() -> Path:
    """Wheels carry the tables inside the package; a checkout has them beside it."""
    package = Path(__file__).parent
    return package / "_data" if (package / "_data").is_dir() else package.parent / "datasets"


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a data set.

    Parameters
    ----------
    name : {"banknote", "wine", "ais", "gbsg"}

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> load("banknote").columns.tolist()
    ['Status', 'Length', 'Left', 'Right', 'Bottom', 'Top', 'Diagonal']
    """
    factors = _FACTORS[one_of("The data set", name, _FACTORS)]
    return pd.read_csv(_folder() / f"{name}.csv").astype(dict.fromkeys(factors, "category"))


def describe(name: str) -> str:
    """The columns, source, credit and licence of a data set.

    Parameters
    ----------
    name : {"banknote", "wine", "ais", "gbsg"}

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
