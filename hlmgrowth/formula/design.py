"""The design of a two-level model: the engine's input, its names, and how to code new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.gaussian.rows import Layout, Rows
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.formula.coding import Coder, Coding
from hlmgrowth.formula.expressions import Scope
from hlmgrowth.formula.factors import Factor, learn_numbers
from hlmgrowth.formula.limits import check_size
from hlmgrowth.formula.sample import Dropped, Sample, draw_sample
from hlmgrowth.formula.specification import Specification, specify
from hlmgrowth.formula.syntax import INTERCEPT, term_name
from hlmgrowth.formula.table import Table, as_table, suggest
from hlmgrowth.formula.variables import Variable


@dataclass(frozen=True, eq=False)
class Observations:
    """Everything that is held for each row used, in the caller's order."""

    rows: Rows
    index: pd.Index
    variables: dict[str, Variable]


@dataclass(frozen=True, eq=False)
class Design:
    formula: str
    outcome: Factor
    level1: Coding  # the level-1 formula's columns, then those that are only random
    n_level1: int  # how many the level-1 formula has
    level2: Coding
    means: dict[str, Factor]  # what each group_mean() averages
    layout: Layout
    ids: pd.Index  # (m,)
    group_variables: dict[str, Variable]  # level-2 columns and group means, by group
    level2_values: Floats  # (w, m)
    dropped: Dropped
    held: Observations | None  # None after remove_data()

    @property
    def observations(self) -> Observations:
        if self.held is None:
            raise DataError(
                "This needs the fitted rows, which remove_data() discarded. Fit the model again, "
                "and save it without remove_data."
            )
        return self.held

    @property
    def outcome_name(self) -> str:
        return self.outcome.expression.source

    @property
    def groups(self) -> str:
        return self.ids.name

    @cached_property
    def random_names(self) -> list[str]:
        return [self.level1.columns[i].name for i in self.layout.random]

    @cached_property
    def fixed_names(self) -> list[str]:
        return self._combine(self.level1.names, self.level2.names)

    @cached_property
    def fixed_terms(self) -> dict[str, list[int]]:
        """The fixed effects that make up each term of the combined model."""
        first, second = ([term_name(c.term) for c in x.columns] for x in (self.level1, self.level2))
        terms: dict[str, list[int]] = {}
        for effect, name in enumerate(self._combine(first, second)):
            terms.setdefault(name, []).append(effect)
        return terms

    def _combine(self, first: list[str], second: list[str]) -> list[str]:
        pairs = zip(self.layout.column.tolist(), self.layout.value.tolist(), strict=True)
        return [
            ":".join(name for name in (first[i], second[j]) if name != INTERCEPT) or INTERCEPT
            for i, j in pairs
        ]

    def without_rows(self) -> "Design":
        return replace(self, held=None)


def build_design(
    formula: Any,
    data: Any,
    *,
    groups: Any,
    level2: Any,
    random: Any,
    level2_data: Any,
    missing: Any,
    subset: Any,
    namespace: Any,
) -> Design:
    if not isinstance(missing, str) or missing not in ("drop", "raise"):
        raise SpecificationError(f"missing={missing!r} is not offered. Use 'drop' or 'raise'.")
    table = as_table(data)
    level2_table = None if level2_data is None else as_table(level2_data, "level2_data")
    groups = _grouping_column(groups, table)
    columns = table.names + ([] if level2_table is None else level2_table.names)
    specification = specify(formula, level2, random, Scope(columns, len(table), namespace))
    sample = draw_sample(
        table if subset is None else table.subset(subset),
        level2_table,
        groups,
        specification.row_columns,
        specification.group_columns,
        drop=missing == "drop",
    )
    if len(sample.ids) < 2:
        raise DataError(
            f"The rows used all have {groups} {sample.ids.tolist()[0]!r}, and a hierarchical model "
            "needs several groups. Give groups= the column that identifies each subject."
        )
    return _code(formula, specification, sample)


def _grouping_column(groups: Any, table: Table) -> str:
    if isinstance(groups, list | tuple) and len(groups) == 1:
        (groups,) = groups
    if isinstance(groups, list | tuple) and len(groups) == 2:
        raise SpecificationError(
            f"groups={groups!r} asks for three levels, which are not offered. Name one column."
        )
    if not isinstance(groups, str):
        raise SpecificationError(
            f"groups must be a column's name, such as 'child', not a {type(groups).__name__}."
        )
    if groups not in table:
        raise SpecificationError(
            f"groups={groups!r} is not a column of the data. {suggest(groups, table.names)}"
        )
    return groups


def spread(
    by_row: Mapping[str, Variable], by_group: Mapping[str, Variable], codes: Ints, names: list[str]
) -> dict[str, Variable]:
    """The named variables by row, with those held by group repeated."""
    return {name: by_row[name] if name in by_row else by_group[name].take(codes) for name in names}


def _code(formula: str, specification: Specification, sample: Sample) -> Design:
    grouping, by_group = sample.grouping, dict(sample.group_variables)

    def frame(names: list[str]) -> dict[str, Variable]:
        return spread(sample.variables, by_group, grouping.codes, names)

    means = {}
    for name, expression in specification.means.items():
        role = "The argument of group_mean() or group_center()"
        means[name], numbers = learn_numbers(expression, frame(expression.inputs), role)
        by_group[name] = Variable(name, "number", grouping.means(numbers))
    outcome, y = learn_numbers(
        specification.outcome, frame(specification.outcome.inputs), "The outcome"
    )
    first = Coder(specification.level1, frame(specification.level1_inputs), by_name=False)
    n_level1 = len(first.add(specification.level1_terms))
    equations = specification.equations(first.coding.columns)
    varying = first.add(specification.random_terms)
    second = Coder(specification.level2, by_group, by_name=True)
    effects = [(i, j) for i, terms in enumerate(equations) for j in second.add(terms)]
    check_size(len(varying), len(effects))
    column, value = np.array(effects, np.intp).reshape(-1, 2).T
    rows = Rows(y, first.coding.build(first.values, len(y)), grouping)
    return Design(
        formula=formula,
        outcome=outcome,
        level1=first.coding,
        n_level1=n_level1,
        level2=second.coding,
        means=means,
        layout=Layout(len(rows.columns), np.array(varying, np.intp), column, value),
        ids=sample.ids,
        group_variables=by_group,
        level2_values=second.coding.build(second.values, grouping.n_groups),
        dropped=sample.dropped,
        held=Observations(rows, sample.table.index, sample.variables),
    )
