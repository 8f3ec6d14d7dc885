"""Code new rows as the fitted ones were, and find their units in every random factor."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hlmgrowth.checks import listing
from hlmgrowth.data.matching import places_in
from hlmgrowth.data.tables import Table, as_new_rows
from hlmgrowth.data.units import read_units
from hlmgrowth.engine.arrays import Bools, Floats, Ints
from hlmgrowth.engine.crossed.rows import FactorRows, members_of
from hlmgrowth.errors import DataError, DataWarning, warn
from hlmgrowth.kinds.crossed.design import ROW, Classification, CrossedDesign, with_column
from hlmgrowth.kinds.crossed.members import read_membership, read_numbers, single_members
from hlmgrowth.kinds.crossed.new_exposures import carried_members
from hlmgrowth.kinds.crossed.numbering import Numbering, widened
from hlmgrowth.kinds.crossed.request import columns_of
from hlmgrowth.kinds.nested.history import read_history
from hlmgrowth.kinds.nested.lookup import History, Lookup
from hlmgrowth.kinds.nested.newdata import code_rows
from hlmgrowth.structures.membership import Cumulative, Membership


@dataclass(frozen=True, eq=False)
class CodedRows:
    """The columns and the units of some rows."""

    fixed: Floats  # (P, rows)
    columns: Floats  # (p, rows): the base's level-1 columns
    # (rows, units) for each of the design's `varying` factors. The fitted units come first.
    members: list[sparse.csr_array]

    def factor_rows(self, design: CrossedDesign) -> list[FactorRows]:
        """Return the engine's factors in these rows, in the data's units."""
        pairs = zip(design.varying, self.members, strict=True)
        return [FactorRows(members, self.columns[x.columns], x.terms) for x, members in pairs]


@dataclass(frozen=True, eq=False)
class ObservedRows(CodedRows):
    """The rows of a history, after the fitted rows of its subjects, whose place they take."""

    y: Floats
    extent: Floats | None  # (2, rows): the trials and the offset
    fitted_rows: Ints  # the places in the fit of those that come first


@dataclass(frozen=True, eq=False)
class CrossedRows(CodedRows):
    """Rows to predict. In a factor that is left out, they have no units."""

    index: pd.Index
    complete: Bools  # which rows can be predicted; the other arrays hold only those
    # (factors, rows): the sum of a row's squared weights in a factor that is left out, by which its
    # T adds to an observation's variance. It is 0 in a factor that is kept, and NaN if not known.
    left_out: Floats
    offset: Floats | float = 0.0
    history: ObservedRows | None = None  # its units are numbered as these rows' are
    lacking: list[str] = field(default_factory=list)  # the columns for which `left_out` is NaN
    are_fitted: bool = False

    def effects(self, design: CrossedDesign, by_factor: Sequence[Floats]) -> Floats:
        """Add up each row's effects, from the fitted units' (q, m). An unseen unit's are zero."""
        total = np.zeros(self.columns.shape[1])
        for rows, effects in zip(self.factor_rows(design), by_factor, strict=True):
            total += rows.effect(np.pad(effects, [(0, 0), (0, rows.n_units - effects.shape[1])]))
        return total


def kept_factors(design: CrossedDesign, level: str | None) -> list[str]:
    """Name the factors of a `level`: all for None, none for "population", or one with its upper."""
    if level is None:
        return [factor.name for factor in design.factors]
    if level == "population":
        return []
    (factor,) = (factor for factor in design.factors if factor.name == level)
    return [factor.name, *factor.above]


def squared_weights(members: sparse.csr_array) -> Floats:
    """Return the sum of each row's squared weights."""
    return np.asarray(members.power(2).sum(axis=1), float)


def no_members(n_rows: int, n_units: int) -> sparse.csr_array:
    """Return the members of rows that have no unit."""
    return sparse.csr_array((n_rows, n_units))


def fitted_rows(design: CrossedDesign, kept: Collection[str]) -> CrossedRows:
    """Return the fitted rows in the form of rows to predict."""
    observations = design.base.observations
    n_rows = len(observations.index)
    members = []
    left_out = np.zeros((len(design.varying), n_rows))
    for number, rows in enumerate(design.factor_rows()):
        if design.varying[number].name in kept:
            members.append(rows.members)
        else:
            members.append(no_members(n_rows, rows.n_units))
            left_out[number] = squared_weights(rows.members)
    return CrossedRows(
        fixed=design.base.fixed_columns(),
        columns=observations.rows.columns,
        members=members,
        index=observations.index,
        complete=np.ones(n_rows, bool),
        left_out=left_out,
        offset=0.0 if observations.extent is None else observations.extent[1],
        are_fitted=True,
    )


def rows_to_predict(
    design: CrossedDesign, exog: Any, history: Any, kept: Collection[str]
) -> CrossedRows:
    """Code the rows of `exog`, or failing that those of `history`, or else the fitted ones."""
    if exog is None and history is None:
        return fitted_rows(design, kept)
    table = with_ids(design, as_new_rows(history if exog is None else exog, "exog"))
    numberings = [Numbering(factor.ids) for factor in design.varying]
    placed = _placed(design, table, kept)
    tables = [table]
    past = observed = None
    if history is not None:
        given = history_table(design, history)
        past = read_history(design.base, given, table)
        observed = observed_rows(design, given, past, numberings)
        tables.insert(0, given)
    coded = code_rows(design.base, table, past, None, True)
    usable = placed[coded.complete]
    complete = placed & coded.complete
    members, left_out, lacking = _read_units(design, tables, complete, kept, numberings)
    for number, factor in enumerate(design.varying):
        known = [] if observed is None else observed.members[number].indices
        _warn_of_unseen(design, factor, members[number], numberings[number], known)
    if observed is not None:
        observed.members[:] = map(widened, observed.members, map(len, numberings))
    columns = coded.columns[:, usable]
    return CrossedRows(
        fixed=design.base.layout.combine(columns, coded.level2_values[:, usable]),
        columns=columns,
        members=members,
        index=table.index,
        complete=complete,
        left_out=left_out,
        offset=np.broadcast_to(coded.offset, len(usable))[usable],
        history=observed,
        lacking=lacking,
    )


def random_part(design: CrossedDesign, table: Table) -> list[FactorRows]:
    """Return the engine's factors in a table's rows. Without ids, the rows are one subject's."""
    table = with_ids(design, table)
    own = kept_factors(design, design.factors[0].name) if design.has_subjects else []
    lookup = Lookup(design.base, table)
    factors = []
    for factor in design.varying:
        if factor.name in own and not any(name in table for name in columns_of(factor.source)):
            members = members_of(np.zeros(len(table), np.intp), 1)
        else:
            needed = _needed_columns(design, factor)
            lacking = [name for name in needed if name not in table]
            if lacking or not _has_place(design, factor, table).all():
                raise _no_covariance(lacking or needed)
            members = _members(design, factor, [table], Numbering(factor.ids))
        coding = design.base.level1.subset(factor.columns)
        frame = lookup.frame(coding.inputs)
        if lacking := [name for name, variable in frame.items() if variable.missing is not None]:
            raise _no_covariance(lacking)
        factors.append(FactorRows(members, coding.apply(frame, len(table)), factor.terms))
    return factors


def _no_covariance(names: list[str]) -> DataError:
    return DataError(
        f"rows lacks values of {listing(names)}, on which the covariance depends. Add them."
    )


def with_ids(design: CrossedDesign, table: Table) -> Table:
    """Add the outer ids that a table leaves to be understood, and the base's column of subjects."""
    for factor in design.factors:
        if isinstance(factor.source, tuple) and factor.source[-1] in table:
            table = _with_outer_ids(factor.ids, table)
    return design.with_subjects(table)


def _with_outer_ids(ids: pd.Index, table: Table) -> Table:
    """Without its school, a child is still known if it was fitted and its own id is unique."""
    absent = [name for name in ids.names if name not in table]
    if not absent or not ids.get_level_values(-1).is_unique:
        return table
    given = read_units(table, ids.names[-1:])
    places = places_in(ids.get_level_values(-1), given.ids)
    if places.min(initial=0) < 0:
        return table
    rows = given.by_row(places, -1)
    for name in absent:
        level = ids.names.index(name)
        codes = np.append(ids.codes[level], -1)[rows]
        table = with_column(table, name, pd.Categorical.from_codes(codes, list(ids.levels[level])))
    return table


def _needed_columns(design: CrossedDesign, factor: Classification) -> list[str]:
    names = columns_of(factor.source)
    if isinstance(factor.source, Cumulative):
        names += columns_of(design.factors[0].source)
    return names


def _has_place(design: CrossedDesign, factor: Classification, table: Table) -> Bools:
    """Mark the rows that have what a factor cannot do without: its id, or a subject and a time."""
    source = factor.source
    if isinstance(source, Membership):
        return np.ones(len(table), bool)
    if isinstance(source, Cumulative):
        times = read_numbers(table, source.time, "the time of a Cumulative")
        return np.isfinite(times) & _has_place(design, design.factors[0], table)
    return read_units(table, source[::-1]).codes >= 0


def _placed(design: CrossedDesign, table: Table, kept: Collection[str]) -> Bools:
    """Mark the rows whose units can be found in all the kept factors."""
    placed = np.ones(len(table), bool)
    for factor in design.varying:
        if factor.name not in kept:
            continue
        for name in _needed_columns(design, factor):
            if name not in table:
                raise _no_column(design, table, name)
        placed &= _has_place(design, factor, table)
    return placed


def _no_column(design: CrossedDesign, table: Table, name: str) -> DataError:
    if table.argument == "history":
        return DataError(f"history has no column {name!r}. Add it.")
    levels = [x.name for x in design.factors if all(c in table for c in _needed_columns(design, x))]
    return DataError(
        f"{table.argument} has no column {name!r}. Add it to predict for those groups, or ask for "
        f"level={' or '.join(map(repr, [*levels, 'population']))}."
    )


def _members(
    design: CrossedDesign, factor: Classification, tables: Sequence[Table], numbering: Numbering
) -> sparse.csr_array:
    """Read the units of the last table's rows. A Cumulative reads the other tables too."""
    source = factor.source
    if isinstance(source, Cumulative):
        return carried_members(factor, design.factors[0], tables, numbering)
    if isinstance(source, Membership):
        return numbering.matrix(read_membership(source, tables[-1]))
    return numbering.matrix(single_members(read_units(tables[-1], source[::-1])))


def _read_units(
    design: CrossedDesign,
    tables: Sequence[Table],
    complete: Bools,
    kept: Collection[str],
    numberings: Sequence[Numbering],
) -> tuple[list[sparse.csr_array], Floats, list[str]]:
    """Return the `members`, `left_out` and `lacking` of the last table's complete rows."""
    table = tables[-1]
    rows = np.flatnonzero(complete)
    members = []
    left_out = np.zeros((len(numberings), len(rows)))
    lacking = []
    for number, (factor, numbering) in enumerate(zip(design.varying, numberings, strict=True)):
        if factor.name in kept:
            members.append(_members(design, factor, tables, numbering)[rows])
            continue
        needed = _needed_columns(design, factor)
        if factor.is_single:
            left_out[number] = 1.0
        elif absent := [name for name in needed if name not in table]:
            left_out[number] = np.nan
            lacking += absent
        else:
            weights = squared_weights(_members(design, factor, tables, numbering))
            left_out[number] = np.where(_has_place(design, factor, table), weights, np.nan)[rows]
            lacking += needed[1:] if np.isnan(left_out[number]).any() else []
        members.append(no_members(len(rows), len(numbering)))
    return members, left_out, list(dict.fromkeys(lacking))


def _warn_of_unseen(
    design: CrossedDesign,
    factor: Classification,
    members: sparse.csr_array,
    numbering: Numbering,
    in_history: Any,
) -> None:
    used = np.unique(members.indices)
    unseen = np.setdiff1d(used[used >= len(factor.ids)], in_history)
    if len(unseen):
        whose = "subject" if factor is design.factors[0] and factor.is_single else "unit"
        warn(
            f"{len(unseen)} of the {len(used)} ids in {factor.name!r} are not among those fitted, "
            f"and get an effect of zero: {listing(numbering.ids_at(unseen), 3)}. The fitted ids "
            f"look like {factor.ids[:1].tolist()[0]!r}. Pass a new {whose}'s scores as history=.",
            DataWarning,
        )


def history_table(design: CrossedDesign, history: Any) -> Table:
    """Return a history with the base's groups. It leaves out rows that cannot be placed."""
    table = with_ids(design, as_new_rows(history, "history"))
    placed = _placed(design, table, kept_factors(design, None))
    if not design.has_subjects:
        return with_column(table, ROW, -1 - np.arange(len(table)))
    if placed.all():
        return table
    warn(
        f"{(~placed).sum()} of the {len(table)} rows of history are left out for missing ids or "
        "times of the random factors.",
        DataWarning,
    )
    return table.take(placed)


def observed_rows(
    design: CrossedDesign, table: Table, past: History, numberings: Sequence[Numbering]
) -> ObservedRows:
    """Give their units to the rows of a history, which the base has coded as `past`."""
    members = []
    for factor, numbering in zip(design.varying, numberings, strict=True):
        matrix = _members(design, factor, [table], numbering)[past.table_rows]
        if len(past.fitted_rows):
            assert factor.members is not None
            fitted = widened(factor.members[past.fitted_rows], len(numbering))
            matrix = sparse.csr_array(sparse.vstack([fitted, matrix], format="csr"))
        members.append(matrix)
    rows = past.rows
    fixed = design.base.layout.combine(rows.columns, past.level2_values[:, rows.grouping.codes])
    return ObservedRows(fixed, rows.columns, members, rows.y, past.extent, past.fitted_rows)
