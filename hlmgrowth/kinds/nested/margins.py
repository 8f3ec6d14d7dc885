"""A nested model's predictors, as the reference grid reads them."""

import copy
from abc import ABC
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from hlmgrowth.core.margins import Margins
from hlmgrowth.data.rules import Rule
from hlmgrowth.data.variables import Variable, read_variable
from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.errors import NotOfferedError
from hlmgrowth.formula.coding import Coding, Column
from hlmgrowth.formula.expressions import Frame
from hlmgrowth.formula.names import same_name
from hlmgrowth.kinds.nested.design import Design
from hlmgrowth.kinds.nested.roles import by_subject, find_rules, level_of, model_variables


class NestedMargins(Margins, ABC):
    """Presents the three levels' codings as one, with each variable at its level in the data."""

    def __init__(self, design: Design, clusters: Sequence[Ints] = ()) -> None:
        """`clusters` has each row's unit of any factors that are crossed with the subjects."""
        self._clusters = clusters
        self.design = design
        self._extra_columns: list[str] = []  # outside the model; some of its variables follow them
        self._rules: dict[tuple[str, ...], dict[str, Rule]] = {}  # by the extra columns
        self._values: dict[str, Variable] = {}
        self._levels: dict[str, str | None] = {}

    @cached_property
    def fixed(self) -> Coding:
        design = self.design
        codings = (design.level1, design.level2, design.level3)
        factors = {}
        columns = []
        for name, effect in zip(design.column_names, design.effects, strict=True):
            parts = []
            # One term at two levels can be two factors, as center(x) is over rows and subjects.
            for level, (coding, column) in enumerate(zip(codings, effect, strict=True), 1):
                for source, pick in column.parts:
                    factors[f"{level}: {source}"] = coding.factors[source]
                    parts.append((f"{level}: {source}", pick))
            term = tuple(source for column in effect for source in column.term)
            columns.append(Column(name, term, tuple(parts)))
        return Coding(factors, columns)

    @property
    def predictors(self) -> list[str]:
        return [*model_variables(self.design), *self._extra_columns]

    @property
    def rules(self) -> Mapping[str, Rule] | None:
        design = self.design
        if design.roles is not None:
            return design.roles.rules
        names = model_variables(design)
        changing = [name for name in names if not self.describes_subjects(name)]
        if design.kept_rows is None and len(changing) > 1:
            return None
        key = tuple(self._extra_columns)
        if key not in self._rules:
            self._rules[key] = find_rules(
                design, names, self.describes_subjects, key, self._clusters
            )
        return self._rules[key]

    @property
    def categories(self) -> pd.Index | None:
        return None

    @property
    def response_categories(self) -> pd.Index | None:
        return None

    @property
    def spread_inputs(self) -> list[str]:
        design = self.design
        names = design.level1.subset(design.layout.random).inputs
        if design.arm is not None:
            names = names + design.arm.expression.inputs
        if design.errors is not None:
            names = names + design.errors.variance_inputs
        return names

    def including(self, column: Any) -> Margins:
        rows = self.design.kept_rows
        if not isinstance(column, str) or column in self.predictors or rows is None:
            return self
        if column not in rows.variables and (rows.table is None or column not in rows.table):
            return self
        if self.design.column(column).missing is not None:
            return self
        wider = self._with_extra_column(column)
        is_parent = any(column in rule.parents for rule in (wider.rules or {}).values())
        return wider if is_parent else self

    def _with_extra_column(self, column: str) -> Self:
        """Return a copy, which shares what has been worked out so far, with one more predictor."""
        wider = copy.copy(self)
        wider._extra_columns = [*self._extra_columns, column]  # noqa: SLF001  (it is of this class)
        return wider

    def describes_subjects(self, name: str) -> bool:
        if name not in self._levels:
            self._levels[name] = level_of(self.design, name)
        return self._levels[name] is not None

    def has_values(self, name: str) -> bool:
        return name in self.design.group_variables or self.design.kept_rows is not None

    def values(self, name: str) -> Variable:
        if name not in self._values:
            self._values[name] = self._read(name)
        return self._values[name]

    def _read(self, name: str) -> Variable:
        design = self.design
        if name in design.group_variables:
            return design.group_variables[name]
        if design.partitions is not None:
            if self.describes_subjects(name):
                return design.partitions.by_subject(name, "give its values in at=")
            raise NotOfferedError(
                f"A fit to a Dask DataFrame cannot average over {name!r}. Give values in at=."
            )
        variable = design.column(name)
        return by_subject(design, variable) if self.describes_subjects(name) else variable

    def constant(self, name: str, value: Any) -> Variable:
        fitted = self.design.categories.get(name)
        if name in self._extra_columns:
            fitted = self.values(name)
        return read_variable(name, pd.Series([value])).conform(fitted)

    def subjects(self) -> Grouping:
        return self.design.observations.rows.grouping

    def weights(self, by_subject: bool) -> Floats | None:
        return self.design.group_weights(0) if by_subject else self.design.row_weights()

    def random(self, factor: str) -> Coding:
        design = self.design
        return design.level1.subset(design.layout.levels[design.levels.index(factor)])

    def coefficient_equation(self, name: Any) -> tuple[Ints, Coding] | None:
        design = self.design
        for home, coefficient in enumerate(design.level1.columns):
            if isinstance(name, str) and same_name(name, coefficient.name):
                is_in_equation = (design.homes == home) | (design.layout.column == home)
                places = np.flatnonzero(is_in_equation)
                level1_parts = {(f"1: {source}", pick) for source, pick in coefficient.parts}
                columns = [self.fixed.columns[place] for place in places]
                rests = [x._replace(parts=tuple(set(x.parts) - level1_parts)) for x in columns]
                return places, Coding(self.fixed.factors, rests)
        return None

    def spread_columns(self, frame: Frame, n_rows: int) -> tuple[Floats, Ints]:
        """Return the random columns (q, rows) of all the levels, and whose T each row has."""
        design = self.design
        columns = design.level1.subset(design.layout.random).apply(frame, n_rows)
        arms = np.zeros(n_rows, np.intp) if design.arm is None else design.arm.apply(frame)
        return columns, arms
