"""Small data sets to learn on, in long format."""

from importlib import resources
from pathlib import Path

import pandas as pd

from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.table import suggest

__all__ = ["describe", "load", "names", "path"]

_DESCRIPTIONS = {
    "early": (
        "Cognitive scores (cog) of 103 infants (id) at age 1, 1.5 and 2, with or without an early "
        "intervention (trt); time is age - 1. From Singer & Willett (2003), Applied Longitudinal "
        "Data Analysis, ch. 3, by way of the R package mlmRev."
    ),
    "head_start": (
        "SIMULATED to the design of Bryk & Raudenbush (1987), whose data are not public; these "
        "are no real children. 143 children (child) in three centres (centre) are tested three or "
        "four times (wave) in math, reading, perception and natural science (science), in logits. "
        "age is in months, months counts from the first test, language is spoken at home, and "
        "hours is the year's instruction. Made by hlmgrowth.datasets.simulate_head_start."
    ),
    "orthodont": (
        "A distance in the skull (distance, mm) of 27 children (Subject) of either Sex at age 8, "
        "10, 12 and 14. From Potthoff & Roy (1964), Biometrika 51, by way of the R package nlme."
    ),
    "sleepstudy": (
        "Mean reaction time (Reaction, ms) of 18 adults (Subject) on ten Days of a study of sleep "
        "restriction. From Belenky et al. (2003), Journal of Sleep Research 12, by way of the R "
        "package lme4."
    ),
}


def names() -> list[str]:
    """The names that `load` takes."""
    return list(_DESCRIPTIONS)


def describe(name: str) -> str:
    """What a data set holds, and whom to credit."""
    if not isinstance(name, str) or name not in _DESCRIPTIONS:
        raise SpecificationError(f"There is no data set {name!r}. {suggest(name, _DESCRIPTIONS)}")
    return _DESCRIPTIONS[name]


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a data set. Its description is in `attrs["description"]`."""
    description = describe(name)
    with resources.files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        data = pd.read_csv(file)
    data.attrs["description"] = description
    return data


def path(name: str) -> Path:
    """Where a bundled raw file is. `"early.sav"` is the `early` trial as a wide SPSS file."""
    if name != "early.sav":
        raise SpecificationError(f"There is no file {name!r}. The only one is 'early.sav'.")
    return Path(__file__).with_name(name)
