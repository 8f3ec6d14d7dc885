"""Work out the roles of a nested model's variables from its rows."""

from collections.abc import Callable, Sequence

import numpy as np

from hlmgrowth.data.finding_rules import RuleFinder
from hlmgrowth.data.roles import Roles, likely_parents_first
from hlmgrowth.data.rules import Rule
from hlmgrowth.data.units import constant_within
from hlmgrowth.data.variables import Variable
from hlmgrowth.engine.arrays import Ints
from hlmgrowth.kinds.nested.design import Design


def model_variables(design: Design) -> list[str]:
    """List the variables of the fixed and the random parts, with the level-1 formula's first."""
    return list(dict.fromkeys(design.level1.inputs + design.level2.inputs + design.level3.inputs))


def by_subject(design: Design, variable: Variable) -> Variable:
    """Return each subject's value of a variable that is the same in all its rows."""
    rows = np.empty(len(design.ids), np.intp)
    rows[design.observations.rows.grouping.codes] = np.arange(len(variable))
    return variable.take(rows)


def level_of(design: Design, name: str) -> str | None:
    """Name the coarsest factor within which a variable is constant, in whichever formula."""
    if design.roles is not None and name in design.roles.levels:
        return design.roles.levels[name]
    if name in design.group_variables:
        values = design.group_variables[name]
    elif design.kept_rows is None:
        return design.levels[0] if name in _moved_to_level2(design) else None
    else:
        variable = design.column(name)
        if not constant_within(
            variable.values, design.kept_rows.rows.grouping.codes, len(design.ids)
        ):
            return None
        values = by_subject(design, variable)
    schools = design.hierarchy.schools
    if schools is not None and constant_within(values.values, schools.codes, schools.n_groups):
        return design.levels[1]
    return design.levels[0]


def _moved_to_level2(design: Design) -> set[str]:
    """Name the level-1 variables that `homes` shows to describe the subject. It needs no rows."""
    coding = design.level1
    names = set()
    for column, home in zip(design.layout.column, design.homes, strict=True):
        for source, _ in set(coding.columns[column].parts) - set(coding.columns[home].parts):
            names.update(coding.factors[source].expression.inputs)
    return names


def find_rules(
    design: Design,
    names: Sequence[str],
    describes_subjects: Callable[[str], bool],
    first: Sequence[str] = (),
    clusters: Sequence[Ints] = (),
) -> dict[str, Rule]:
    """Find which of these variables follow from others. `first` are tried as parents first.

    Without the rows, only the variables that are kept by subject are looked at. `clusters` has
    each row's unit of any crossed factors.
    """
    variables = {}
    of_subjects = set()
    for name in [*first, *names]:
        if name in design.means or name in design.lags:  # neither moves with the row's values
            continue
        if name in design.group_variables:
            variables[name] = design.group_variables[name]
            of_subjects.add(name)
        elif design.kept_rows is not None:
            variables[name] = design.column(name)
            if describes_subjects(name):
                variables[name] = by_subject(design, variables[name])
                of_subjects.add(name)
    order = dict.fromkeys([*first, *likely_parents_first(variables)])
    subjects = (
        np.arange(len(design.ids))
        if design.kept_rows is None
        else design.kept_rows.rows.grouping.codes
    )
    in_order = {name: variables[name] for name in order}
    return RuleFinder(in_order, of_subjects, subjects, clusters).find()


def roles_to_keep(design: Design, clusters: Sequence[Ints] = ()) -> Roles | None:
    """Work out the roles before the rows go. They stay unknown if the rows never were in memory."""
    if design.kept_rows is None:
        return design.roles
    names = model_variables(design)
    levels = {name: level_of(design, name) for name in names}
    rules = find_rules(design, names, lambda name: levels[name] is not None, clusters=clusters)
    return Roles(levels, rules)
