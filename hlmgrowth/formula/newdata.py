"""Code new rows as the fitted ones were, and find out whose they are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hlmgrowth.engine.arrays import Bools, Floats, Ints
from hlmgrowth.engine.gaussian.whitening import ErrorRows
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.engine.rows import Rows
from hlmgrowth.errors import DataError, DataWarning, warn
from hlmgrowth.formula.coding import inputs_of
from hlmgrowth.formula.design import Design, spread
from hlmgrowth.formula.error_design import occasions
from hlmgrowth.formula.expressions import Frame
from hlmgrowth.formula.table import Table, as_table, listing
from hlmgrowth.formula.units import Units, one_per_unit, read, read_units
from hlmgrowth.formula.variables import Variable

UNSEEN = -1


@dataclass(frozen=True, eq=False)
class History:
    """The observed rows of new subjects."""

    ids: pd.Index
    rows: Rows
    level2_values: Floats  # (w, subjects)
    group_variables: dict[str, Variable]
    arms: Ints
    schools: Ints  # a fitted school's code, or the number of those plus a code in `new_schools`
    new_schools: pd.Index | None
    errors: ErrorRows | None
    extent: Floats | None


class Spread(NamedTuple):
    """What only a row's variance depends on. A caller who wants the mean need not give it."""

    arms: Ints  # -1 where it is not known
    errors: ErrorRows | None  # its offset is NaN where that is not known
    lacking: list[str]


@dataclass(frozen=True, eq=False)
class NewRows:
    index: pd.Index
    complete: Bools  # which rows can be predicted; the arrays below hold only those
    columns: Floats  # (p, rows)
    level2_values: Floats  # (w, rows)
    # A fitted group's code, or the number of those plus a code in `history`, or UNSEEN.
    subjects: Ints
    schools: Ints  # the same
    spread: Spread
    history: History | None = None
    offset: Floats | float = 0.0


def fitted_rows(design: Design) -> NewRows:
    held, hierarchy = design.observations, design.hierarchy
    codes = held.rows.grouping.codes
    errors = held.errors and held.errors._replace(coordinates=held.errors.coordinates[:0])
    return NewRows(
        held.index,
        np.ones(len(codes), bool),
        held.rows.columns,
        design.level2_values[:, codes],
        codes,
        np.full(len(codes), UNSEEN)
        if hierarchy.schools is None
        else hierarchy.schools.codes[codes],
        Spread(design.row_arms(), errors, []),
        offset=0.0 if held.extent is None else held.extent[1],
    )


@dataclass(frozen=True, eq=False)
class _Lookup:
    """A table of new rows, beside what is known of its subjects and schools."""

    design: Design
    table: Table
    past: History | None = None

    def _none(self, level: int) -> Units:
        return Units(np.full(len(self.table), -1), self.design.ids_at(level)[:0])

    @cached_property
    def subjects(self) -> Units:
        design, table = self.design, self.table
        if all(name in table for name in design.levels):
            return read_units(table, design.levels)
        if design.groups not in table:
            return self._none(0)
        # Without its school, a subject is still known if its own id is unique.
        own, known = read_units(table, [design.groups]), design.ids.get_level_values(-1)
        if not known.is_unique or (places := known.get_indexer(own.ids)).min(initial=0) < 0:
            raise DataError(f"{table.argument} has no column {design.levels[1]!r}. Add it.")
        return Units(own.codes, design.ids[places])

    @cached_property
    def schools(self) -> Units | None:
        if self.design.hierarchy.schools is None:
            return None
        if self.design.levels[1] in self.table:
            return read_units(self.table, self.design.levels[1:])
        parents = self.subjects.parents()
        return Units(self.subjects.by_row(parents.codes, -1), parents.ids)

    def places(self, level: int) -> Ints:
        """Of each of the table's units, among those fitted and then those of the history."""
        units, fitted = self.schools if level else self.subjects, self.design.ids_at(level)
        if units is None or not len(units.ids):
            return np.empty(0, np.intp)
        places = fitted.get_indexer(units.ids)
        if self.past is not None:
            new = (self.past.new_schools if level else self.past.ids).get_indexer(units.ids)  # type: ignore[union-attr]
            places = np.where(new >= 0, len(fitted) + new, places)
        return places

    def codes(self, level: int) -> Ints:
        units = self.schools if level else self.subjects
        return (units or self._none(0)).by_row(self.places(level), UNSEEN)

    def column(self, name: str) -> Variable:
        return read(self.table, name).conform(self.design.categories.get(name))

    def variable(self, name: str) -> Variable:
        """A group's value is the row's, else the fit's or the history's, else another row's."""
        design = self.design
        if name not in design.group_variables or name in self.table:
            own = self.column(name)
            if name not in design.group_variables or own.missing is None:
                return own
        known, sources = self._known(name)
        if name not in self.table:
            if ((sources == UNSEEN) & self._identified(name)).any() or not self._identified(
                name
            ).any():
                raise self._no_value(name, sources)
            return known.gather(sources)
        value = own.fill(known.gather(sources))
        for units in [
            self.subjects,
            *([self.schools] if self._of_schools(name) and self.schools else []),
        ]:
            needy = np.where(np.isin(units.codes, units.codes[~value.present]), units.codes, -1)
            value = value.fill(one_per_unit(own, Units(needy, units.ids)).gather(units.codes))
        return value

    def _of_schools(self, name: str) -> bool:
        return name in self.design.level3.inputs

    def _identified(self, name: str) -> Bools:
        units = self.schools if self._of_schools(name) and self.schools else self.subjects
        return units.codes >= 0

    def _known(self, name: str) -> tuple[Variable, Ints]:
        known, past = self.design.group_variables[name], self.past
        known = known if past is None else known.append(past.group_variables[name])
        if not self._of_schools(name) or (schools := self.design.hierarchy.schools) is None:
            return known, self.codes(0)
        of_subjects = schools.codes if past is None else np.append(schools.codes, past.schools)
        member = np.append(np.unique(of_subjects, return_index=True)[1], UNSEEN)
        return known, member[self.codes(1)]

    def _no_value(self, name: str, sources: Ints) -> DataError:
        level = int(self._of_schools(name))
        units = self.schools if level and self.schools else self.subjects
        who, unseen = (
            f"it has no {units.name}",
            units.codes[(sources == UNSEEN) & (units.codes >= 0)],
        )
        if len(unseen):
            fitted = self.design.ids_at(level)[:1].tolist()[0]
            who = f"{units.example(unseen[0])} was not fitted (fitted ids look like {fitted!r})"
        history = name in self.design.means and self.table.argument == "exog"
        cure = "Pass the subject's observed rows as history=, or add" if history else "Add"
        return DataError(
            f"{self.table.argument} does not give {name}, and {who}. {cure} a column named "
            f"{name!r}."
        )

    def frame(self, names: list[str]) -> dict[str, Variable]:
        if not len(self.table):
            return {name: Variable(name, "number", np.empty(0)) for name in names}
        return {name: self.variable(name) for name in dict.fromkeys(names)}


def _complete(frame: Frame, n_rows: int) -> Bools:
    return np.logical_and.reduce([np.ones(n_rows, bool), *(v.present for v in frame.values())])


def _take(frame: Frame, rows: Bools) -> dict[str, Variable]:
    return {name: variable.take(rows) for name, variable in frame.items()}


def read_new_rows(design: Design, exog: Any, history: Any, level: int | None) -> NewRows:
    """`level` is the innermost whose effects are wanted, or None for the population."""
    table = as_table(exog, "exog")
    if (
        level is not None
        and design.levels[level] not in table
        and not (level and design.groups in table)
    ):
        raise DataError(
            f"exog has no column {design.levels[level]!r}. Add it to predict for those groups, or "
            f"ask for level={' or '.join(map(repr, [*design.levels[level + 1 :], 'population']))}."
        )
    past = None if history is None else _read_history(design, as_table(history, "history"), table)
    lookup, errors = _Lookup(design, table, past), design.errors
    names = design.level1.inputs + design.level2.inputs + design.level3.inputs
    names += [] if design.response is None else design.response.offset_inputs
    located = level == 0 and errors is not None and bool(errors.coordinates)
    if located and errors is not None:
        names = names + errors.correlation_inputs + errors.variance_inputs
    frame = lookup.frame(names)
    complete = _complete(frame, len(table))
    if level is not None:
        complete &= (lookup.schools if level and lookup.schools else lookup.subjects).codes >= 0
        for each in range(level, len(design.levels)):
            _warn_of_unseen(lookup, each)
    frame, size = _take(frame, complete), int(complete.sum())
    return NewRows(
        table.index,
        complete,
        design.level1.apply(frame, size),
        design.values(frame, size),
        lookup.codes(0)[complete],
        lookup.codes(1)[complete],
        _read_spread(lookup, complete, located),
        past,
        0.0 if design.response is None else design.response.offset(frame, size),
    )


def _warn_of_unseen(lookup: _Lookup, level: int) -> None:
    units, design = lookup.schools if level and lookup.schools else lookup.subjects, lookup.design
    if unseen := units.ids[lookup.places(level) == UNSEEN].tolist():
        top = level == len(design.levels) - 1
        curve = "the population curve" if top else f"the curve of their {design.levels[1]}"
        warn(
            f"{len(unseen)} of the {len(units.ids)} ids in {units.name!r} are not among those "
            f"fitted, and get {curve}: {listing(unseen, 3)}. The fitted ids look like "
            f"{design.ids_at(level)[:1].tolist()[0]!r}. Pass a new subject's scores as history=.",
            DataWarning,
        )


def _read_spread(lookup: _Lookup, rows: Bools, located: bool) -> Spread:
    design, size, lacking = lookup.design, int(rows.sum()), []

    def optional(names: list[str]) -> tuple[dict[str, Variable], Bools]:
        absent = [
            n
            for n in names
            if n not in lookup.table
            and (n not in design.group_variables or (lookup.codes(0)[rows] == UNSEEN).any())
        ]
        frame = {} if absent else _take(lookup.frame(names), rows)
        known = _complete(frame, size) & (not absent)
        lacking.extend(absent or [name for name, v in frame.items() if v.missing is not None])
        return _take(frame, known), known

    arms, errors = np.zeros(size, np.intp), None
    if design.arm is not None:
        frame, known = optional(design.arm.expression.inputs)
        arms[:] = -1
        arms[known] = design.arm.apply(frame) if known.any() else -1
    if design.errors is not None:
        frame, known = optional(
            design.errors.variance_inputs + design.errors.correlation_inputs * located
        )
        own = lookup.codes(0)[rows][known]
        found = design.errors.apply(frame, np.where(own < len(design.ids), own, UNSEEN), located)
        blank = (np.zeros((len(x), size)) for x in (found.predictors, found.coordinates))
        errors = ErrorRows(np.full(size, np.nan), next(blank), next(blank), np.full(size, UNSEEN))
        for whole, part in zip(errors, found, strict=True):
            whole[..., known] = part
    return Spread(arms, errors, lacking)


def read_one_subject(design: Design, data: Any) -> tuple[pd.Index, Floats, Spread]:
    """The index, the random columns (q, rows) and the spread of one subject's rows."""
    table, coding = as_table(data, "rows"), design.level1.subset(design.layout.random)
    lookup = _Lookup(design, table)
    if len(lookup.subjects.ids) > 1:
        raise DataError(
            f"rows has {len(lookup.subjects.ids)} values of {design.groups!r}. Give one subject's "
            "rows."
        )
    frame, everything = lookup.frame(coding.inputs), np.ones(len(table), bool)
    found = _read_spread(lookup, everything, located=True)
    if lacking := [name for name, v in frame.items() if v.missing is not None] + found.lacking:
        raise DataError(
            f"rows lacks values of {listing(dict.fromkeys(lacking))}, on which the covariance "
            "depends. Add them."
        )
    return table.index, coding.apply(frame, len(table)), found


def _read_history(design: Design, table: Table, exog: Table) -> History:
    subjects, errors = read_units(table, design.levels), design.errors
    if len(known := np.flatnonzero(design.ids.get_indexer(subjects.ids) >= 0)):
        raise DataError(
            f"history has rows of {subjects.example(known[0])}, who was fitted. Give history for "
            "new subjects only: refit with the new rows, or give this subject a new id."
        )
    lookup = _Lookup(design, table)
    factors = [design.outcome, *design.level1.factors.values(), *design.means.values()]
    names = inputs_of(factor.expression for factor in factors)
    names += [] if errors is None else errors.correlation_inputs + errors.variance_inputs
    names += [] if design.response is None else design.response.inputs
    by_row = {name: lookup.column(name) for name in names if name not in design.group_variables}
    by_group = {
        name: _subject_values(name, lookup, _Lookup(design, exog))
        for name in design.group_variables
        if name not in design.means
    }
    kept = _complete(by_row, len(table)) & subjects.by_row(
        _complete(by_group, len(subjects.ids)), False
    )
    if not kept.all():
        lacking = [name for name, v in {**by_row, **by_group}.items() if v.missing is not None]
        warn(
            f"{(~kept).sum()} of the {len(table)} rows of history are left out for missing values "
            f"in {listing(lacking or design.levels)}.",
            DataWarning,
        )
    if not kept.any():
        raise DataError("history has no complete rows. Give some, or leave history= out.")
    subjects, used = subjects.keep(kept)
    codes, size = subjects.codes, len(subjects.ids)
    grouping, by_row, by_group = Grouping(codes, size), _take(by_row, kept), _take(by_group, used)
    for name, factor in design.means.items():
        numbers = factor.apply(spread(by_row, by_group, codes, factor.expression.inputs))[0]
        by_group[name] = Variable(name, "number", grouping.means(numbers))
    frame = spread(by_row, by_group, codes, names)
    y, extent = np.ravel(design.outcome.apply(frame)), None
    if design.response is not None:
        y, extent = design.response.observe(y, frame)
    history = History(
        subjects.ids,
        Rows(y, design.level1.apply(frame, len(codes)), grouping),
        design.values(by_group, size),
        by_group,
        np.zeros(size, np.intp) if design.arm is None else design.arm.apply(by_group),
        np.full(size, UNSEEN),
        None,
        None if errors is None else errors.apply(frame, np.full(len(codes), UNSEEN)),
        extent,
    )
    if errors is not None and errors.coordinates and history.errors is not None:
        occasions(errors, history.errors.coordinates, subjects)
    if design.hierarchy.schools is None:
        return history
    parents, fitted = subjects.parents(), design.ids_at(1)
    places = fitted.get_indexer(parents.ids)
    new = places < 0
    places[new] = len(fitted) + np.arange(new.sum())
    return replace(history, schools=places[parents.codes], new_schools=parents.ids[new])


def _subject_values(name: str, history: _Lookup, exog: _Lookup) -> Variable:
    """A new subject's value, from the history or its fitted school, else from `exog`."""
    subjects = history.subjects
    if name in history.table or name not in exog.table or not len(exog.subjects.ids):
        return one_per_unit(history.variable(name), subjects)
    places = subjects.ids.get_indexer(exog.subjects.ids)
    return one_per_unit(exog.column(name), Units(exog.subjects.by_row(places, -1), subjects.ids))
