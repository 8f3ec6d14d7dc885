"""Code new rows as the fitted ones were, and find out whose they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hlmgrowth.engine.arrays import Bools, Floats, Ints
from hlmgrowth.engine.gaussian.rows import Rows
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.errors import DataError, DataWarning, warn
from hlmgrowth.formula.coding import inputs_of
from hlmgrowth.formula.design import Design, spread
from hlmgrowth.formula.expressions import Frame
from hlmgrowth.formula.sample import encode_ids, one_per_group, read
from hlmgrowth.formula.table import Table, as_table, listing
from hlmgrowth.formula.variables import Variable, concatenate

UNSEEN = -1


@dataclass(frozen=True, eq=False)
class History:
    """The observed rows of new subjects."""

    ids: pd.Index
    rows: Rows
    level2_values: Floats  # (w, subjects)
    group_variables: dict[str, Variable]


@dataclass(frozen=True, eq=False)
class NewRows:
    index: pd.Index
    complete: Bools  # which rows can be predicted; the arrays below hold only those
    columns: Floats  # (p, rows)
    level2_values: Floats  # (w, rows)
    # A fitted group's code, or the number of those plus a code in `history`, or UNSEEN.
    subjects: Ints
    history: History | None = None


def fitted_rows(design: Design) -> NewRows:
    held = design.observations
    codes = held.rows.grouping.codes
    complete = np.ones(len(codes), bool)
    return NewRows(held.index, complete, held.rows.columns, design.level2_values[:, codes], codes)


def read_new_rows(design: Design, exog: Any, history: Any, population: bool) -> NewRows:
    table = as_table(exog, "exog")
    if design.groups not in table and not (population and history is None):
        raise DataError(
            f"exog has no column {design.groups!r}. Add it to predict for subjects, or ask for "
            "level='population'."
        )
    codes, ids = _identify(design, table)
    past = None if history is None else _read_history(design, as_table(history, "history"), table)
    places = design.ids.get_indexer(ids)
    if past is not None:
        in_history = past.ids.get_indexer(ids)
        places = np.where(in_history >= 0, len(design.ids) + in_history, places)
    frame = _frame(
        design, table, design.level1.inputs + design.level2.inputs, codes, ids, places, past
    )
    complete = _complete(frame, len(table)) & (population | (codes >= 0))
    if not population and (places == UNSEEN).any():
        unseen = ids[places == UNSEEN].tolist()
        warn(
            f"{len(unseen)} of the {len(ids)} ids in {design.groups!r} are not among those fitted, "
            f"and get the population curve: {listing(unseen, 3)}. The fitted ids look like "
            f"{design.ids[:1].tolist()[0]!r}. Pass a new subject's scores as history=.",
            DataWarning,
        )
    frame, size = {name: v.take(complete) for name, v in frame.items()}, int(complete.sum())
    return NewRows(
        table.index,
        complete,
        design.level1.apply(frame, size),
        design.level2.apply(frame, size),
        np.append(places, UNSEEN)[codes[complete]],
        past,
    )


def read_random_columns(design: Design, data: Any) -> tuple[pd.Index, Floats]:
    """The index and the random columns (q, rows) of one subject's rows."""
    table, coding = as_table(data, "rows"), design.level1.subset(design.layout.random)
    codes, ids = _identify(design, table)
    if len(ids) > 1:
        raise DataError(
            f"rows has {len(ids)} values of {design.groups!r}. Give one subject's rows."
        )
    frame = _frame(design, table, coding.inputs, codes, ids, design.ids.get_indexer(ids), None)
    for name, variable in frame.items():
        if variable.missing is not None:
            raise DataError(f"Column {name!r} of rows has missing values. Fill or drop them.")
    return table.index, coding.apply(frame, len(table))


def _identify(design: Design, table: Table) -> tuple[Ints, pd.Index]:
    if design.groups in table:
        return encode_ids(read(table, design.groups))
    return np.full(len(table), -1), design.ids[:0]


def _complete(frame: Frame, n_rows: int) -> Bools:
    return np.logical_and.reduce([np.ones(n_rows, bool), *(v.present for v in frame.values())])


def _frame(
    design: Design,
    table: Table,
    names: list[str],
    codes: Ints,
    ids: pd.Index,
    places: Ints,
    past: History | None,
) -> dict[str, Variable]:
    """A level-2 value comes from the row, else from the fit or the history, else from its group."""
    frame, subjects = {}, np.append(places, UNSEEN)[codes]
    for name in dict.fromkeys(names):
        if name not in design.group_variables:
            frame[name] = read(table, name)
            continue
        own = read(table, name) if name in table else None
        if own is not None and own.missing is None:
            frame[name] = own
            continue
        pool = [design.group_variables[name], *([past.group_variables[name]] if past else [])]
        sources = subjects
        if own is not None:
            lacks = ~own.present & (subjects == UNSEEN) & (codes >= 0)
            needy = np.where(np.isin(codes, codes[lacks]), codes, -1)
            start = sum(map(len, pool))
            sources = np.where(lacks, start + codes, subjects)
            sources = np.where(own.present, start + len(ids) + np.arange(len(own)), sources)
            pool += [one_per_group(own, needy, ids), own]
        elif (places == UNSEEN).any() or design.groups not in table:
            raise _no_value(design, name, table, ids[places == UNSEEN].tolist())
        frame[name] = concatenate(pool).gather(sources)
    return frame


def _no_value(design: Design, name: str, table: Table, unseen: list[Any]) -> DataError:
    who = (
        f"{design.groups} {unseen[0]!r} was not fitted" if unseen else f"it has no {design.groups}"
    )
    cure = "Pass the subject's observed rows as history=, or add" if name in design.means else "Add"
    return DataError(
        f"{table.argument} does not give {name}, and {who}. {cure} a column named {name!r}."
    )


def _read_history(design: Design, table: Table, exog: Table) -> History:
    codes, ids = encode_ids(read(table, design.groups))
    if known := ids[design.ids.get_indexer(ids) >= 0].tolist():
        raise DataError(
            f"history has rows of {design.groups} {known[0]!r}, who was fitted. Give history for "
            "new subjects only: refit with the new rows, or give this subject a new id."
        )
    factors = [design.outcome, *design.level1.factors.values(), *design.means.values()]
    names = inputs_of(factor.expression for factor in factors)
    by_row = {name: read(table, name) for name in names if name not in design.group_variables}
    by_group = {
        name: _subject_values(design, name, table, codes, ids, exog)
        for name in design.group_variables
        if name not in design.means
    }
    kept = _complete(by_row, len(table)) & np.append(_complete(by_group, len(ids)), False)[codes]
    if not kept.all():
        lacking = [name for name, v in {**by_row, **by_group}.items() if v.missing is not None]
        warn(
            f"{(~kept).sum()} of the {len(table)} rows of history are left out for missing values "
            f"in {listing(lacking or [design.groups])}.",
            DataWarning,
        )
    if not kept.any():
        raise DataError("history has no complete rows. Give some, or leave history= out.")
    used, codes = np.unique(codes[kept], return_inverse=True)
    grouping = Grouping(codes, len(used))
    by_row = {name: variable.take(kept) for name, variable in by_row.items()}
    by_group = {name: variable.take(used) for name, variable in by_group.items()}
    for name, factor in design.means.items():
        numbers = factor.apply(spread(by_row, by_group, codes, factor.expression.inputs))[0]
        by_group[name] = Variable(name, "number", grouping.means(numbers))
    frame = spread(by_row, by_group, codes, names)
    rows = Rows(design.outcome.apply(frame)[0], design.level1.apply(frame, len(codes)), grouping)
    return History(ids[used], rows, design.level2.apply(by_group, len(used)), by_group)


def _subject_values(
    design: Design, name: str, history: Table, codes: Ints, ids: pd.Index, exog: Table
) -> Variable:
    """A new subject's level-2 value, from the history if it has the column, else from `exog`."""
    if name in history or name not in exog:
        return one_per_group(read(history, name), codes, ids)
    exog_codes, exog_ids = _identify(design, exog)
    return one_per_group(
        read(exog, name), np.append(ids.get_indexer(exog_ids), -1)[exog_codes], ids
    )
