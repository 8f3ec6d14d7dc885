"""The first pass: who the subjects are, their level-2 values, and what is missing."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hlmgrowth.data.missing import Dropped, check_missing
from hlmgrowth.data.partitions import project
from hlmgrowth.data.tables import Table, as_table
from hlmgrowth.data.units import Units, one_per_unit, read, read_units
from hlmgrowth.data.variables import Variable, take_rows
from hlmgrowth.engine.arrays import Bools, Ints
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.kinds.nested.dask.passes import (
    Part,
    Passes,
    Piece,
    Places,
    compute,
    fitted_piece,
    join,
    pick,
)
from hlmgrowth.kinds.nested.sample import group_cures, no_ids, read_group_variables
from hlmgrowth.kinds.nested.specification import Specification

Look = Callable[[list[str], Piece], Any]  # takes the names of the columns that are read by row


class _Count(NamedTuple):
    """What the first pass finds in one partition, whose subjects are in order of id."""

    columns: dict[str, pd.Series]  # the ids and level-2 columns, a row for each subject
    rows: Ints
    complete: Ints
    n_rows: int
    lacking: dict[str, int]
    seen: Any  # what a `Look` made of the complete rows, or None


class Census(NamedTuple):
    """The subjects that are fitted, and the means to pass over their rows."""

    passes: Passes
    ids: pd.Index
    group_variables: dict[str, Variable]
    dropped: Dropped
    seen: list[Any]  # what a `Look` made of each part's fitted rows, or nothing


def values_by_subject(table: Table, subjects: Units, name: str, cure: str | None) -> pd.Series:
    """Return each subject's value in the column's own dtype, so that partitions can be joined."""
    if name in subjects.ids.names:
        return pick(table, name, subjects.last_rows)
    variable = read(table, name, copy=False)
    try:
        one_per_unit(variable, subjects, cure)
    except DataError as error:  # whose counts are not those of all the data
        raise DataError(f"In one partition, {error}") from None
    rows = subjects.last_rows
    if variable.missing is not None:
        usable = np.flatnonzero(variable.present & (subjects.codes >= 0))
        rows = rows.copy()
        rows[subjects.codes[usable]] = usable
    return pick(table, name, rows)


def _count(
    groups: list[str],
    row_columns: list[str],
    cures: dict[str, str | None],
    look: Look | None,
    data: Any,
) -> _Count | None:
    """Count one partition's rows by subject, or return None if it has no rows."""
    table = as_table(data)
    if not len(table):
        return None
    subjects = read_units(table, groups)
    columns = {
        name: values_by_subject(table, subjects, name, cure)
        for name, cure in (dict.fromkeys(groups) | cures).items()
    }
    lacks_ids = subjects.codes.min() < 0
    checked = [*groups, *row_columns] if lacks_ids else row_columns
    variables = (read(table, name, copy=False) for name in checked)
    lacking = {v.name: v.missing for v in variables if v.missing is not None}

    def tally(codes: Ints) -> Ints:
        counts = np.bincount(codes[codes >= 0] if lacks_ids else codes, minlength=len(subjects.ids))
        return counts.astype(np.min_scalar_type(len(table)))

    rows = complete = tally(subjects.codes)
    if lacking:
        complete = tally(subjects.codes[~np.logical_or.reduce(list(lacking.values()))])
    seen = None
    if look is not None and complete.any():
        piece = fitted_piece(table, subjects, complete > 0, row_columns, {})[0]
        # The fault may be in a row that is not fitted. If not, a later pass meets it again.
        with suppress(DataError, SpecificationError):
            seen = look(row_columns, piece)
    n_lacking = {name: int(missing.sum()) for name, missing in lacking.items()}
    return _Count(columns, rows, complete, len(table), n_lacking, seen)


def _examine(
    count: Callable[[Any], _Count | None], data: Any
) -> tuple[dict[str, pd.Series], _Count | None]:
    """Return a partition's categorical columns without their rows, and its counts.

    Even a partition without rows has a say in the order of the categories.
    """
    blanks = {
        name: column.iloc[:0].copy()
        for name, column in data.items()
        if isinstance(column.dtype, pd.CategoricalDtype)
    }
    return blanks, count(data)


def _compact(places: Ints) -> Places:
    """Return consecutive places as a slice, and any others as they are."""
    if (np.diff(places) == 1).all():
        return slice(int(places[0]), int(places[-1]) + 1)
    return places


def partition_tasks(specification: Specification, data: Any, names: list[Any]) -> list[Any]:
    """Return a task for each partition of a Dask frame, which reads the model's columns."""
    by_group = group_cures(specification, names)
    needed = [*specification.groups, *by_group, *specification.row_columns]
    return list(project(data, needed).to_delayed())


def take_census(
    specification: Specification,
    tasks: list[Any],
    names: list[Any],
    level2_table: Table | None,
    drop: bool,
    look: Look | None,
) -> Census:
    """Find the subjects of some partitions in one pass. `names` are the columns and the index.

    `look` is shown each partition's complete rows on the way. What it makes of them is kept if
    they prove to be the fitted rows, as they do unless a subject lacks a level-2 value.
    """
    groups = specification.groups
    cures = group_cures(specification, names)
    row_columns = [name for name in dict.fromkeys(specification.row_columns) if name not in cures]
    if any(name in cures for name in specification.row_columns):
        look = None  # which would need those variables by subject
    cures = {name: cure for name, cure in cures.items() if name in names}
    tasks, counts, blanks = _count_partitions(tasks, groups, row_columns, cures, look)

    table = _join_subjects(counts, blanks)
    subjects = read_units(table, groups)
    if not len(subjects.ids):
        raise no_ids(groups)
    by_group = read_group_variables(specification, table, level2_table, subjects, names)

    n_rows = sum(count.n_rows for count in counts)
    complete, lacking = _tally_missing(counts, [*groups, *row_columns], subjects, by_group)
    if lacking:
        check_missing(lacking, n_rows, drop, bool(complete.any()))
    used = np.ones(len(subjects.ids), bool)
    if not complete.all():
        subjects, used = subjects.keep(complete > 0)
        by_group = take_rows(by_group, used)
    dropped = Dropped(n_rows - int(complete.sum()), int((~used).sum()), lacking)

    parts = _fitted_parts(tasks, counts, complete > 0, subjects)
    at_level1 = {name: by_group[name] for name in specification.row_columns if name in by_group}
    passes = Passes(parts, groups, row_columns, at_level1, blanks)
    return Census(passes, subjects.ids, by_group, dropped, _seen_in_fitted(counts, complete))


def _seen_in_fitted(counts: list[_Count], fitted: Ints) -> list[Any]:
    """Return what was seen in each part, or nothing unless all saw just their fitted rows."""
    seen = [count.seen for count in counts if count.complete.any()]
    n_complete = sum(int(count.complete.sum()) for count in counts)
    return seen if n_complete == fitted.sum() and all(x is not None for x in seen) else []


def _count_partitions(
    tasks: list[Any],
    groups: list[str],
    row_columns: list[str],
    cures: dict[str, str | None],
    look: Look | None,
) -> tuple[list[Any], list[_Count], dict[str, pd.Series]]:
    """Return the partitions that have rows, their counts, and each categorical column emptied."""
    import dask

    job = dask.delayed(partial(_examine, partial(_count, groups, row_columns, cures, look)))
    empties, counts = zip(*compute(list(map(job, tasks))), strict=True)
    blanks = {
        name: join([columns[name] for columns in empties])
        for name in empties[0]
        if all(name in columns for columns in empties)
    }
    with_rows = [k for k, count in enumerate(counts) if count is not None]
    if not with_rows:
        raise DataError("data has no rows. Give one row for each observation.")
    return [tasks[k] for k in with_rows], [counts[k] for k in with_rows], blanks


def _join_subjects(counts: list[_Count], blanks: dict[str, pd.Series]) -> Table:
    """Return a table with a row for each subject in each partition.

    The columns are taken out of `counts` as they are joined, to free their memory.
    """
    columns = {
        name: join([count.columns.pop(name) for count in counts], blanks.get(name))
        for name in list(counts[0].columns)
    }
    return as_table(pd.DataFrame(columns, copy=False))


def _tally_missing(
    counts: list[_Count], columns: list[str], subjects: Units, by_group: dict[str, Variable]
) -> tuple[Ints, dict[str, int]]:
    """Count the complete rows of each subject in each partition, and each column's missing rows."""
    rows = np.concatenate([count.rows for count in counts])
    complete = np.concatenate([count.complete for count in counts])
    totals = sum((Counter(count.lacking) for count in counts), Counter())
    lacking = {name: totals[name] for name in columns if name in totals}
    for name, variable in by_group.items():
        if variable.missing is not None:
            absent = variable.missing[subjects.codes]
            lacking[name] = int(rows[absent].sum())
            complete[absent] = 0
    return complete, lacking


def _fitted_parts(
    tasks: list[Any], counts: list[_Count], fitted: Bools, subjects: Units
) -> list[Part]:
    """Describe the partitions with fitted rows. `fitted` is for each subject in each partition."""
    kept_by_part = np.split(fitted, np.cumsum([len(count.rows) for count in counts])[:-1])
    places_by_part = np.split(subjects.codes, np.cumsum([kept.sum() for kept in kept_by_part])[:-1])
    return [
        Part(task, count.n_rows, kept, _compact(places))
        for task, count, kept, places in zip(
            tasks, counts, kept_by_part, places_by_part, strict=True
        )
        if len(places)
    ]
