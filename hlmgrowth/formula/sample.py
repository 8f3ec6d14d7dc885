"""Choose the rows and groups to analyse, and count those left out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hlmgrowth.engine.arrays import Bools, Ints, chunks
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.errors import DataError
from hlmgrowth.formula.table import Table
from hlmgrowth.formula.variables import Variable, read_variable

# Values within a group that differ by less than this share are equal but for rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Dropped:
    """What was left out for missing values."""

    rows: int
    groups: int
    by_column: dict[str, int]  # the rows that lack each column; a row may lack several


@dataclass(frozen=True, eq=False)
class Sample:
    table: Table  # the rows used
    grouping: Grouping
    ids: pd.Index  # sorted, and named after the grouping column
    variables: dict[str, Variable]  # by row
    group_variables: dict[str, Variable]  # by group
    dropped: Dropped


def read(table: Table, name: str, copy: bool = True) -> Variable:
    return read_variable(name, table.column(name), copy)


def encode_ids(variable: Variable) -> tuple[Ints, pd.Index]:
    """Each row's place among the sorted ids, or -1 where its id is missing."""
    if variable.missing is None:
        codes, ids = variable.encode()
    else:
        codes = np.full(len(variable), -1)
        codes[variable.present], ids = variable.take(variable.present).encode()
    if ids.dtype.kind == "f" and len(ids) and (ids == np.floor(ids)).all():
        if np.abs(ids).max() > 2**53:
            raise DataError(
                f"The ids in {variable.name!r} are floats as large as {np.abs(ids).max():.3g}, so "
                "different ids may have been rounded to one. Read the column as text or as 'Int64'."
            )
        ids = ids.astype(np.int64)  # pandas makes integers floats when one is missing
    return codes, ids.rename(variable.name)


def one_per_group(variable: Variable, codes: Ints, ids: pd.Index) -> Variable:
    """Each group's value, from whichever of its rows have one. Code -1 is no group."""
    if variable.missing is not None or codes.min(initial=0) < 0:
        usable = variable.present & (codes >= 0)
        variable, codes = variable.take(usable), codes[usable]
    values, missing = np.zeros(len(ids), variable.values.dtype), np.ones(len(ids), bool)
    values[codes], missing[codes] = variable.values, False
    result = replace(variable, values=values, missing=missing if missing.any() else None)
    if all((values.take(codes[p]) == variable.values[p]).all() for p in chunks(len(codes), 4)):
        return result
    if values.dtype.kind == "f":
        differs = ~np.isclose(values[codes], variable.values, rtol=_ROUNDING, atol=0)
    else:
        differs = values[codes] != variable.values
    if differs.any():
        row, name = int(differs.argmax()), variable.name
        raise DataError(
            f"The level-2 variable {name!r} differs within {len(np.unique(codes[differs]))} of "
            f"{len(ids)} groups: {ids.name} {ids[[codes[row]]].tolist()[0]!r} has both "
            f"{variable.item(row)!r} and {result.item(codes[row])!r}. Correct the data, or, if it "
            f"changes over time, move it to the level-1 formula or use group_mean({name})."
        )
    return result


def _match(level2_table: Table, ids: pd.Index) -> Ints:
    """The group of each row of `level2_data`, or -1."""
    codes, own = encode_ids(read(level2_table, ids.name))
    counts = np.bincount(codes[codes >= 0], minlength=len(own))
    if counts.max(initial=0) > 1:
        raise DataError(
            f"level2_data has {counts.max()} rows for {ids.name} "
            f"{own[[counts.argmax()]].tolist()[0]!r}. Give it one row for each group."
        )
    places = ids.get_indexer(own)
    if len(ids) and (places < 0).all():
        raise DataError(
            f"No {ids.name} of data, such as {ids[:1].tolist()[0]!r}, is in level2_data, which "
            f"has {own[:3].tolist()}. Give the ids one type and spelling in both."
        )
    return np.append(places, -1)[codes]


def _read_group_variables(
    names: list[str], table: Table, level2_table: Table | None, codes: Ints, ids: pd.Index
) -> dict[str, Variable]:
    variables = {n: one_per_group(read(table, n, False), codes, ids) for n in names if n in table}
    if level2_table is not None:
        places = _match(level2_table, ids)
        for name in (name for name in names if name in level2_table):
            given = one_per_group(read(level2_table, name), places, ids)
            if name in variables and name != ids.name:
                both = np.flatnonzero(given.present & variables[name].present)
                ours, theirs = (
                    v.take(both).series().astype(object) for v in (given, variables[name])
                )
                if (ours != theirs).any():
                    group = ids[[both[(ours != theirs).argmax()]]].tolist()[0]
                    raise DataError(
                        f"Column {name!r} is in both data and level2_data, and they disagree for "
                        f"{ids.name} {group!r}. Drop it from one of them."
                    )
            variables[name] = given
    return variables


def draw_sample(
    table: Table,
    level2_table: Table | None,
    groups: str,
    row_columns: list[str],
    group_columns: list[str],
    drop: bool,
) -> Sample:
    if not len(table):
        chosen = " after subset= is applied" * (table.positions is not None)
        raise DataError(f"data has no rows{chosen}. Give one row for each observation.")
    id_variable = read(table, groups, copy=False)
    codes, ids = encode_ids(id_variable)
    if not len(ids):
        raise DataError(f"Column {groups!r} is empty. Give each row the id of its group.")
    group_columns = [*group_columns, *(name for name in row_columns if name not in table)]
    by_group = _read_group_variables(group_columns, table, level2_table, codes, ids)
    by_row = {name: read(table, name) for name in row_columns if name not in by_group}
    lacking = {v.name: v.missing for v in [id_variable, *by_row.values()] if v.missing is not None}
    for name, variable in by_group.items():
        if variable.missing is not None:
            lacking[name] = np.append(variable.missing, False)[codes]
    if not lacking:
        return Sample(table, Grouping(codes, len(ids)), ids, by_row, by_group, Dropped(0, 0, {}))
    kept = _complete_rows(lacking, table, drop)
    used = np.bincount(codes[kept], minlength=len(ids)) > 0
    counts = {name: int(missing.sum()) for name, missing in lacking.items()}
    return Sample(
        table.take(kept),
        Grouping((np.cumsum(used) - 1)[codes[kept]], int(used.sum())),
        ids[used],
        {name: variable.take(kept) for name, variable in by_row.items()},
        {name: variable.take(used) for name, variable in by_group.items()},
        Dropped(int((~kept).sum()), int((~used).sum()), counts),
    )


def _complete_rows(lacking: dict[str, Bools], table: Table, drop: bool) -> Bools:
    kept = ~np.logical_or.reduce(list(lacking.values()))
    counts = ", ".join(f"{name!r} in {missing.sum()}" for name, missing in lacking.items())
    if not drop:
        raise DataError(
            f"Values are missing ({counts} of {len(table)} rows), first in the row labelled "
            f"{table.index[[kept.argmin()]].tolist()[0]!r}. Fill them, or use missing='drop'."
        )
    if not kept.any():
        raise DataError(
            f"No rows are complete: values are missing ({counts} of {len(table)} rows). "
            "Leave the emptiest columns out of the model."
        )
    return kept
