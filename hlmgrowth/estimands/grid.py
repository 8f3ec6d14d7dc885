"""The reference grid: one meaning for "at these values" behind every mean, slope and figure.

A predictor is held at a value, or follows from others, or is averaged over. With proportional
weights, those that describe the subject are averaged over the subjects, and the rest over the rows.
With equal weights, a factor's levels count equally and a number is at its mean over the rows.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from hlmgrowth.checks import choice, listing
from hlmgrowth.core.margins import Margins, Setting
from hlmgrowth.data.roles import is_multiple_by_subject
from hlmgrowth.data.rules import Rule, descends_from, roots_of
from hlmgrowth.data.table_shapes import is_in_order
from hlmgrowth.data.variables import Variable, take_rows
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.errors import DataWarning, warn
from hlmgrowth.estimands.derivatives import derivative
from hlmgrowth.estimands.populations import Population, condensed, crossed, population_of
from hlmgrowth.estimands.predictors import affects_mean, is_factor, sibling_dummies
from hlmgrowth.formula.coding import Coding

WEIGHTS = ("proportional", "equal")
# The keys of two populations. No variable is named so.
_SUBJECTS = " subjects"
_ROWS = " rows"


class ReferenceGrid:
    """Averages a model's columns at settings of some predictors, and remembers what it did."""

    def __init__(self, margins: Margins, weights: Any = "proportional") -> None:
        self.margins = margins
        self.is_equal = choice("weights", weights, WEIGHTS) == "equal"
        self._rules = dict(margins.rules or {})
        self._averages: dict[Hashable, Floats] = {}
        self._constants: dict[Hashable, Variable] = {}
        self._ends: dict[str, tuple[float, float]] = {}
        self._warned: set[str] = set()
        self._checked_dummies: set[str] = set()
        self._checked_products: set[str] = set()
        self.averaged: dict[str, None] = {}  # the variables that were averaged over, in order
        self.moved: dict[str, Rule] = {}  # those that moved with others

    def mean_columns(self, coding: Coding, setting: Setting) -> Floats:
        """Return the mean of each of a coding's columns."""
        columns = self._columns(coding, self._with_implied(setting), None)
        self._warn_of_sibling_dummies(setting)
        for name in setting:
            self._warn_of_unknown_products(name, setting)
        return columns

    def slope_columns(self, coding: Coding, setting: Setting, slope: str) -> Floats:
        """Return the mean derivative of each of a coding's columns in the predictor `slope`."""
        self._warn_of_unknown_slopes(slope)
        columns = self._columns(coding, self._with_implied(setting), slope)
        self._warn_of_unknown_products(slope, setting)
        return columns

    def population(self, names: Sequence[str], setting: Setting) -> Population:
        """Return rows that have these variables, for a mean that is not linear in the columns.

        With proportional weights each subject keeps its own values, and counts once.
        """
        frame, weights = self.free_population(names, setting)
        return Population(self.completed(frame, len(weights), names, setting), weights)

    def row_columns(self, setting: Setting) -> tuple[Floats, Floats]:
        """Return the fixed columns (P, rows) of every row that is averaged over, with its weight.

        This is for a model without subjects. With proportional weights the rows are the fitted
        ones, in order, or one row if every predictor is held.
        """
        coding = self.margins.fixed
        implied = self._with_implied(setting)
        rows = self._population(self.free_variables(coding.inputs, implied), together=True)
        frame = self._complete(rows.frame, rows.size, coding.inputs, implied)
        self._warn_of_sibling_dummies(setting)
        return coding.apply(frame, rows.size), rows.weights

    def row_slopes(self, setting: Setting, slope: str) -> tuple[Floats, Floats, Floats]:
        """Return such columns, their derivatives in the predictor `slope`, and the weights."""
        self._warn_of_unknown_slopes(slope)
        coding = self.margins.fixed
        implied = self._with_implied(setting)
        rows = self._population(self.free_variables(coding.inputs, implied, slope), together=True)
        frame = self._complete(rows.frame, rows.size, coding.inputs, implied, slope)
        slopes = self._derivatives(coding, rows, implied, slope)
        return coding.apply(frame, rows.size), slopes, rows.weights

    def free_population(
        self,
        names: Sequence[str],
        setting: Setting,
        moving: str | None = None,
        by_subject: bool = True,
    ) -> Population:
        """Return rows of the variables that are averaged over in order to have these.

        The variable `moving` follows no other. Without `by_subject`, the rows count as they do in
        `mean_columns`.
        """
        if moving is not None:
            self._warn_of_unknown_slopes(moving)
        free = self.free_variables(names, self._with_implied(setting), moving)
        if self.is_equal or not by_subject or all(map(self.margins.describes_subjects, free)):
            population = self._population(free, together=False)
        else:
            subjects = self.margins.subjects()
            weights = self.margins.weights(by_subject=True)
            shares = (1 if weights is None else weights) / subjects.sizes
            frame = self._population(free, together=True).frame
            population = population_of(frame, len(subjects.codes), shares[subjects.codes])
        return condensed(population)

    def completed(
        self,
        frame: Mapping[str, Variable],
        size: int,
        names: Sequence[str],
        setting: Setting,
        moving: str | None = None,
    ) -> dict[str, Variable]:
        """Add to rows of a `free_population` those of these variables that they lack."""
        return self._complete(frame, size, names, self._with_implied(setting), moving)

    def _with_implied(self, setting: Setting) -> Setting:
        """Add the value of a variable whose label, or other one-to-one follower, is held."""
        implied = dict(setting)
        for name, value in setting.items():
            rule = self._rules.get(name)
            if rule is None or rule.form != "table" or len(rule.parents) > 1:
                continue
            # A number that goes up and down over time, such as a national rate, names no time.
            if rule.parents[0] in setting or not (rule.in_steps or is_in_order(rule.coefficients)):
                continue
            matches = rule.shape[rule.coefficients == self._constant(name, value).values[0]]
            if len(np.unique(rule.coefficients)) == len(rule.shape) and len(matches):
                parent = self._as_variable(rule.parents[0], matches)
                implied[parent.name] = parent.item(0)
        return implied

    def _rules_in_force(self, setting: Setting, slope: str | None = None) -> dict[str, Rule]:
        """Leave out the rules of variables that the caller holds or differentiates."""
        rules = {
            name: x for name, x in self._rules.items() if name not in setting and name != slope
        }
        if not self.is_equal:
            return rules

        def keeps_its_levels(name: str) -> bool:
            """In LS means, a subject's group counts equally unless its number was asked about."""
            is_group = rules[name].form == "table" and self.margins.describes_subjects(name)
            return is_group and not any(x in setting or x == slope for x in rules[name].parents)

        return {name: rule for name, rule in rules.items() if not keeps_its_levels(name)}

    def free_variables(
        self, names: Iterable[str], setting: Setting, slope: str | None = None
    ) -> list[str]:
        """List the variables to average over, in order to have these."""
        rules = self._rules_in_force(setting, slope)
        roots = dict.fromkeys(root for name in names for root in roots_of(name, rules))
        return [name for name in roots if name not in setting]

    def _population_key(self, name: str) -> str:
        """Name the population that a variable is in. Populations are independent of each other."""
        if self.is_equal:
            return name
        return _SUBJECTS if self.margins.describes_subjects(name) else _ROWS

    def _columns(self, coding: Coding, setting: Setting, slope: str | None) -> Floats:
        """Average term by term. A term is the product of groups that share no population."""
        by_factors: dict[tuple[str, ...], list[int]] = {}
        for place, column in enumerate(coding.columns):
            by_factors.setdefault(tuple(source for source, _ in column.parts), []).append(place)
        averages = np.zeros(len(coding.columns))
        for sources, places in by_factors.items():
            groups = [
                _restricted(coding, places, group)
                for group in self._independent_groups(coding, sources, setting, slope)
            ]
            if slope is None:
                averages[places] = self._product(groups, setting, None)
                continue
            rules = self._rules_in_force(setting, slope)
            for group in groups:  # by the product rule
                if any(descends_from(name, slope, rules) for name in group.inputs):
                    others = [other for other in groups if other is not group]
                    rate = self._average(group, setting, slope, differentiate=True)
                    averages[places] += rate * self._product(others, setting, slope)
        return averages

    def _product(self, groups: list[Coding], setting: Setting, slope: str | None) -> Floats | float:
        return prod((self._average(group, setting, slope) for group in groups), start=1.0)

    def _independent_groups(
        self, coding: Coding, sources: Sequence[str], setting: Setting, slope: str | None
    ) -> list[list[str]]:
        """Split a term's factors into groups, so that each population is in one group only."""
        groups: list[tuple[set[str], list[str]]] = []
        for source in sources:
            free = self.free_variables(coding.factors[source].expression.inputs, setting, slope)
            keys = {self._population_key(name) for name in free}
            if _ROWS in keys and coding.factors[source].expression.program.centers:
                keys = {_ROWS}
            members = [source]
            for group in [group for group in groups if group[0] & keys]:
                groups.remove(group)
                keys |= group[0]
                members += group[1]
            groups.append((keys, members))
        return [members for _, members in groups]

    def _average(
        self, group: Coding, setting: Setting, slope: str | None, differentiate: bool = False
    ) -> Floats:
        """Return the mean of a group's columns or of their derivatives, computed once."""
        if differentiate and [x.expression.program.bare for x in group.factors.values()] == [slope]:
            return np.ones(len(group.columns))
        rules = self._rules_in_force(setting, slope)
        roots = dict.fromkeys(root for name in group.inputs for root in roots_of(name, rules))
        key = (
            tuple(map(id, group.factors.values())),
            tuple(column.parts for column in group.columns),
            tuple((name, repr(setting[name]) if name in setting else None) for name in roots),
            slope if differentiate else None,
        )
        if key not in self._averages:
            free = [name for name in roots if name not in setting]
            # A deviation from a subject's own mean is averaged with that subject's rows.
            centers = any(x.expression.program.centers for x in group.factors.values())
            population = self._population(free, together=centers and not self.is_equal)
            if differentiate and slope is not None:
                columns = self._derivatives(group, population, setting, slope)
            else:
                frame = self._complete(
                    population.frame, population.size, group.inputs, setting, slope
                )
                columns = group.apply(frame, population.size)
            self._averages[key] = columns @ population.weights
        return self._averages[key]

    def _derivatives(
        self, group: Coding, population: Population, setting: Setting, slope: str
    ) -> Floats:
        size = population.size
        x = self._complete(population.frame, size, [slope], setting, slope)[slope].values

        def columns_at(values: Floats) -> Floats:
            moved = {**population.frame, slope: Variable(slope, "number", values)}
            return group.apply(self._complete(moved, size, group.inputs, setting, slope), size)

        return derivative(columns_at, x.astype(float), self.ends(slope, x), slope)

    def ends(self, name: str, x: Floats) -> tuple[float, float]:
        """Return a number's range in the data, or if that is not known a range around `x`."""
        if not self.margins.has_values(name):
            reach = float(np.abs(x).max()) or 1.0
            return -2 * reach, 2 * reach
        if name not in self._ends:
            fitted = self.margins.values(name).values
            self._ends[name] = float(fitted.min()), float(fitted.max())
        return self._ends[name]

    def _population(self, names: Sequence[str], together: bool) -> Population:
        """Return the values to average these variables over. `together` keeps each row whole."""
        self.averaged |= dict.fromkeys(names)
        margins = self.margins
        if not names:
            return Population({}, np.ones(1))
        if self.is_equal:
            return crossed([self._equal_population(name) for name in names])
        of_subjects = {x: margins.values(x) for x in names if margins.describes_subjects(x)}
        of_rows = {x: margins.values(x) for x in names if x not in of_subjects}
        if of_rows and together:
            of_rows |= take_rows(of_subjects, margins.subjects().codes)
            of_subjects = {}
        populations = [
            population_of(frame, len(next(iter(frame.values()))), margins.weights(by_subject))
            for frame, by_subject in ((of_subjects, True), (of_rows, False))
            if frame
        ]
        return crossed(populations)

    def _equal_population(self, name: str) -> Population:
        """Return a factor's levels, each counted once, or a number's mean over the rows."""
        variable = self.margins.values(name)
        if is_factor(self.margins, name):
            levels = variable.take(np.unique(variable.values, return_index=True)[1])
            return population_of({name: levels}, len(levels), None)
        return Population(
            {name: Variable(name, "number", np.array([self.mean_of(name)]))}, np.ones(1)
        )

    def mean_of(self, name: str) -> float:
        """Return a number's mean over the rows used."""
        values = self.margins.values(name).values
        if self.margins.describes_subjects(name):
            values = values[self.margins.subjects().codes]
        return float(np.average(values, weights=self.margins.weights(by_subject=False)))

    def _constant(self, name: str, value: Any) -> Variable:
        key = name, repr(value)
        if key not in self._constants:
            self._constants[key] = self.margins.constant(name, value)
        return self._constants[key]

    def _complete(
        self,
        frame: Mapping[str, Variable],
        size: int,
        names: Iterable[str],
        setting: Setting,
        slope: str | None = None,
    ) -> dict[str, Variable]:
        """Add to some rows the variables that are held, and those that follow from others."""
        completed = dict(frame)
        for name in names:
            if name in completed:
                continue
            if name in setting:
                completed[name] = self._constant(name, setting[name]).take(np.zeros(size, np.intp))
                continue
            rule = self._rules[name]
            completed = self._complete(completed, size, rule.parents, setting, slope)
            parents = [completed[parent].values for parent in rule.parents]
            if slope is None and not rule.is_sure_at(parents[0]):
                self._warn_of_table(name, rule)
            self.moved[name] = rule
            completed[name] = self._as_variable(name, rule.apply(parents))
        return completed

    def follow(self, frame: Mapping[str, Variable], size: int, moving: str) -> dict[str, Variable]:
        """Return some rows with every variable that follows from `moving` worked out afresh."""
        followers = [
            x for x in self._rules if x != moving and descends_from(x, moving, self._rules)
        ]
        kept = {name: variable for name, variable in frame.items() if name not in followers}
        return self._complete(kept, size, followers, {})

    def _as_variable(self, name: str, values: Floats) -> Variable:
        """Turn a rule's numbers back into the type that the variable has."""
        factors = self.margins.fixed.factors.values()
        if not any(x.levels and name in x.expression.inputs for x in factors):
            return Variable(name, "number", values)
        fitted = self.margins.values(name)
        if fitted.values.dtype.kind != "f":
            values = np.round(values)
        return replace(fitted, values=values.astype(fitted.values.dtype))

    def _warn_of_unknown_slopes(self, slope: str) -> None:
        if self.margins.rules is None and slope not in self._warned:
            self._warned.add(slope)
            warn(
                f"The rows are not in memory, so it is not known whether another column was made "
                f"from {slope!r}. Any such column is held still here. Write it in the formula, as "
                f"I({slope}**2) for a square.",
                DataWarning,
            )
        for name, rule in self._rules.items():
            if (
                not rule.has_sure_slope
                and name != slope
                and descends_from(name, slope, self._rules)
            ):
                self._warn_of_table(name, rule)

    def _warn_of_sibling_dummies(self, setting: Setting) -> None:
        """Warn if a dummy is held at one, while others of the same factor are averaged over."""
        for name, value in setting.items():
            if name in self._checked_dummies or not (isinstance(value, Real) and value == 1):
                continue
            self._checked_dummies.add(name)
            siblings = sibling_dummies(self.margins, name, set(self.averaged) - set(setting))
            if siblings:
                warn(
                    f"{name!r} is never 1 together with {listing(siblings)}, which are averaged "
                    "over here as if it could be. Give those as 0 in at=, or put the one column "
                    "of categories in the formula.",
                    DataWarning,
                )

    def _warn_of_unknown_products(self, moving: str, setting: Setting) -> None:
        """Warn if a column is a moving one times a variable that the model lacks."""
        margins = self.margins
        if moving in self._checked_products or margins.describes_subjects(moving):
            return
        self._checked_products.add(moving)
        for name in self.free_variables(margins.fixed.inputs, setting):
            if name == moving or margins.describes_subjects(name):
                continue
            if margins.has_values(moving) and is_multiple_by_subject(
                margins.values(name), margins.values(moving), margins.subjects()
            ):
                warn(
                    f"{name!r} is {moving!r} times something that describes the subject and is "
                    f"not in the model, so it is held still here. Write the product in the "
                    f"formula, as {moving}:arm, or give that column's values in at=.",
                    DataWarning,
                )

    def _warn_of_table(self, name: str, rule: Rule) -> None:
        if name not in self._warned and affects_mean(self.margins, name):
            self._warned.add(name)
            parent = rule.parents[0]
            treatment = "taken as a step" if rule.in_steps else "only interpolated"
            warn(
                f"{name!r} follows {parent!r} in the data, but by no formula that could be found, "
                f"so between the values that {parent} has it is {treatment}. Write it in the "
                f"formula instead, as in I({parent}**2), I({parent} > 3) or "
                f"np.maximum({parent} - 3, 0), or give it in at=.",
                DataWarning,
            )


def _restricted(coding: Coding, places: Sequence[int], sources: Sequence[str]) -> Coding:
    """Return some columns with only these of their factors."""
    columns = [coding.columns[place] for place in places]
    return Coding(
        {source: coding.factors[source] for source in sources},
        [x._replace(parts=tuple(part for part in x.parts if part[0] in sources)) for x in columns],
    )
