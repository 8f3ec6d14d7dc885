"""The level-1 model at the planned times, from a formula or from a pilot study."""

import re
from typing import Any, NamedTuple

import numpy as np

from hlmgrowth.checks import listing
from hlmgrowth.core.normal import Pilot
from hlmgrowth.data.variables import Variable
from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.errors import SpecificationError
from hlmgrowth.formula.coding import Coder, Coding
from hlmgrowth.formula.expressions import Scope, resolve
from hlmgrowth.formula.functions import FUNCTIONS
from hlmgrowth.formula.program import compile_factor
from hlmgrowth.formula.r_functions import R_CONSTANTS
from hlmgrowth.formula.syntax import parse_terms


class Growth(NamedTuple):
    """The level-1 model of a planned study."""

    coding: Coding  # the level-1 coefficients, then any that are only random
    columns: Floats  # (coefficients, waves), with one cohort's waves after another's
    n_level1: int
    random: Ints  # the positions of the coefficients that vary between subjects
    school_random: Ints  # and of those that vary between schools, if the study has any

    @property
    def time(self) -> str | None:
        """The name of the model's one variable. A model of the intercept alone has none."""
        return next(iter(self.coding.inputs), None)

    @property
    def level1_names(self) -> list[str]:
        return self.coding.names[: self.n_level1]

    def names(self, positions: Ints) -> list[str]:
        return [self.coding.names[position] for position in positions]


def growth_of_pilot(pilot: Pilot, times: Floats) -> Growth:
    """Take a pilot's model. If it had no schools, they vary in the ways that its subjects do."""
    columns = pilot.coding.apply(_time_frame(pilot.coding.inputs, times), len(times))
    return Growth(pilot.coding, columns, pilot.n_level1, pilot.random[0], pilot.random[-1])


def growth_of_formula(
    formula: str, random: str | None, school_random: str | None, times: Floats, namespace: Any
) -> Growth:
    """Learn a level-1 formula, which may use the caller's `namespace`, from the planned times."""
    level1_terms = parse_terms(formula, "model")
    random_terms = level1_terms if random is None else parse_terms(random, "random")
    school_terms = random_terms
    if school_random is not None:
        school_terms = parse_terms(school_random, "school_random")
    sources = {source for term in [*level1_terms, *random_terms, *school_terms] for source in term}
    for source in sources:
        called = set(re.findall(r"(?<![\w.])(lag|group_mean|group_center)\(", source))
        if any(not callable(namespace.get(name)) for name in called):
            raise SpecificationError(
                f"{source} reads a subject's other rows, and a plan's formula is a function of "
                "time alone. Write it as such, as in I(time - 2)."
            )
    frame = _time_frame(_variable_names(sources, namespace), times)
    scope = Scope(list(frame), len(times), namespace)
    coder = Coder({source: resolve(source, scope) for source in sources}, frame, by_name=False)
    n_level1 = len(coder.add(level1_terms))
    by_subject = np.array(coder.add(random_terms), np.intp)
    by_school = np.array(coder.add(school_terms), np.intp)
    columns = coder.coding.build(coder.values, len(times))
    return Growth(coder.coding, columns, n_level1, by_subject, by_school)


def _variable_names(sources: set[str], namespace: Any) -> list[str]:
    """List the names in a formula's factors that are neither functions nor the caller's values."""
    names = set()
    for source in sources:
        for name, is_called in compile_factor(source, ()).names.items():
            if not is_called and name not in FUNCTIONS and name not in R_CONSTANTS:
                names.add(name)
    if len(names) == 1:  # a lone name is time, even if the caller has a variable of that name
        return list(names)
    return sorted(name for name in names if name not in namespace)


def _time_frame(names: list[str], times: Floats) -> dict[str, Variable]:
    """Give the planned times to the model's one variable, or refuse a model that has more."""
    if len(names) > 1:
        raise SpecificationError(
            f"A plan's level-1 model must depend on time alone, and this has {listing(names)}. "
            "In a pilot, give the subjects' predictors in level2=."
        )
    are_whole = (times == np.round(times)).all()
    values = times.astype(np.int64) if are_whole else times
    return {name: Variable(name, "number", values) for name in names}
