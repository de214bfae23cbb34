"""The names of a response and of its parts, for reports."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ResponseNames:
    """What a response and its parts are called."""

    label: str
    numeric_names: list[str]
    levels: list[Any] | None  # of the classes; several factors are crossed
    few_values: int = 0  # how many, if the response is a few whole numbers, perhaps codes
    causes: list[Any] | None = None  # of competing risks, after the level for censoring
    treatment: str = ""
    arms: list[Any] | None = None
