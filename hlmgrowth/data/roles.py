"""What a model's variables are in the data, whichever way the formulas spell them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hlmgrowth.data.rules import Rule
from hlmgrowth.data.variables import Variable
from hlmgrowth.engine.grouping import Grouping

_SAMPLED_SUBJECTS = 200
_NEARLY_ALL = 0.9
_FEWEST_PAIRS = 5  # of a subject's successive rows, that show a column to be a multiple


class Roles(NamedTuple):
    """Each variable's level, and the rules by which some follow from others."""

    # The coarsest factor within which each is constant, or None if it changes within subjects.
    levels: Mapping[str, str | None]
    rules: Mapping[str, Rule]


def looks_like_time(variable: Variable, subjects: Grouping, along: Variable | None = None) -> bool:
    """Tell whether a column orders each subject's rows, as a time does and a covariate does not.

    It must not repeat within subjects. It must also run one way down each subject's rows, or else
    take its values from a schedule that the subjects share. The rows are read in the order of
    `along`, if that is given.
    """
    rows = subjects.rows(slice(0, min(subjects.n_groups, _SAMPLED_SUBJECTS)))
    codes = subjects.codes[rows]
    values = variable.values[rows].astype(float)
    if along is not None:
        values = values[np.lexsort([along.values[rows], codes])]
    within = np.diff(codes) == 0
    if not within.any() or variable.missing is not None:
        return False
    gaps = np.diff(values[np.lexsort([values, codes])])[within]
    if np.mean(gaps > 0) < _NEARLY_ALL:
        return False
    rising = np.mean(np.diff(values)[within] > 0)
    runs_one_way = max(rising, 1 - rising) > _NEARLY_ALL
    return bool(runs_one_way or len(np.unique(values)) <= 2 * np.bincount(codes).max())


def likely_parents_first(variables: Mapping[str, Variable]) -> list[str]:
    """Order names so that one comes before those that were probably made from it.

    A column whose name another's contains comes first, as t does before tsq. Otherwise the order
    is kept.
    """

    def count_names_inside(name: str) -> int:
        return sum(other != name and other.lower() in name.lower() for other in variables)

    return sorted(variables, key=count_names_inside)


def is_multiple_by_subject(column: Variable, base: Variable, subjects: Grouping) -> bool:
    """Tell whether a column is another one times a number that each subject has for itself."""
    if column.kind != "number" or base.kind != "number":
        return False
    rows = subjects.rows(slice(0, min(subjects.n_groups, _SAMPLED_SUBJECTS)))
    usable = base.values[rows] != 0
    if column.values[rows][~usable].any():
        return False
    codes = subjects.codes[rows][usable]
    bases = base.values[rows][usable].astype(float)
    ratios = column.values[rows][usable] / bases
    can_tell = (np.diff(codes) == 0) & (np.diff(bases) != 0) & (ratios[1:] != 0)
    is_steady = np.isclose(ratios[1:], ratios[:-1], rtol=1e-3)[np.diff(codes) == 0]
    return bool(can_tell.sum() >= _FEWEST_PAIRS and is_steady.all())
