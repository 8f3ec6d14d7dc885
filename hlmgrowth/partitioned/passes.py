"""Run a job on each partition's fitted rows, on whichever Dask scheduler is active."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from hlmgrowth.engine.arrays import Bools, Ints
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.errors import DataError
from hlmgrowth.formula.design import spread
from hlmgrowth.formula.table import Table, as_table
from hlmgrowth.formula.units import read, read_units
from hlmgrowth.formula.variables import Variable

T = TypeVar("T")
Places = slice | Ints
_WAVE = 3_000_000  # subjects whose results are held at once


class Part(NamedTuple):
    """What the client knows of one partition that has fitted rows."""

    number: int
    task: Any  # a Delayed DataFrame
    n_rows: int  # fitted or not
    kept: Bools  # which of its subjects, in order of id, have fitted rows in it
    places: Places  # of those among all subjects

    @property
    def n_subjects(self) -> int:
        return int(self.kept.sum())


class Piece(NamedTuple):
    """A partition's fitted rows, on a worker."""

    table: Table
    frame: dict[str, Variable]
    grouping: Grouping


@dataclass(frozen=True, eq=False)
class Passes:
    parts: list[Part]
    groups: list[str]
    row_columns: list[str]
    by_group: dict[str, Variable]  # those that level 1 uses, for all subjects

    def tasks(self, job: Callable[..., Any], parts: Sequence[Part], *by_subject: Any) -> list[Any]:
        """`job` takes a Piece, and its subjects' part of each array (..., m)."""
        import dask

        found = []
        for _, task, n_rows, kept, places in parts:
            known = {name: variable.take(places) for name, variable in self.by_group.items()}
            opener = partial(_open, self.groups, self.row_columns, n_rows, kept, known)
            # Inside a partial, Dask leaves our objects as they are.
            call = partial(_call, job, opener, [x[..., places] for x in by_subject])
            found.append(dask.delayed(call)(task))
        return found

    def run(self, job: Callable[..., T], *by_subject: Any) -> Iterator[tuple[Part, T]]:
        """In waves, so that results that are as long as the subjects never pile up."""
        waves = np.cumsum([part.n_subjects for part in self.parts]) // _WAVE
        for wave in np.unique(waves):
            parts = [self.parts[k] for k in np.flatnonzero(waves == wave)]
            yield from zip(parts, compute(self.tasks(job, parts, *by_subject)), strict=True)

    def results(self, job: Callable[[Piece], T]) -> list[T]:
        """For results that are small."""
        return compute(self.tasks(job, self.parts))


def compute(tasks: list[Any]) -> list[Any]:
    import dask

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # it holds values by subject
        return list(dask.compute(*tasks))


def _call(job: Callable[..., T], opener: Callable[[Any], Piece], arrays: list[Any], data: Any) -> T:
    return job(opener(data), *arrays)


def _open(
    groups: list[str],
    columns: list[str],
    n_rows: int,
    kept: Bools,
    by_group: dict[str, Variable],
    data: Any,
) -> Piece:
    table = as_table(data)
    subjects, by_row = (
        read_units(table, groups),
        {name: read(table, name, copy=False) for name in columns},
    )
    if (len(table), len(subjects.ids)) != (n_rows, len(kept)):
        raise DataError(
            "A partition changed between two passes over the data. Seed any sampling, keep the "
            "files as they are while the results are in use, or call persist() first."
        )
    rows = np.logical_and.reduce(
        [subjects.by_row(kept, False), *(v.present for v in by_row.values())]
    )
    if not rows.all():
        table, subjects = table.take(rows), subjects.keep(rows)[0]
        by_row = {name: variable.take(rows) for name, variable in by_row.items()}
    frame = spread(by_row, by_group, subjects.codes, [*by_row, *by_group])
    return Piece(table, frame, Grouping(subjects.codes, len(subjects.ids)))


def pick(table: Table, name: str, rows: Ints) -> pd.Series:
    return table.column(name).iloc[rows].reset_index(drop=True)


def join(columns: list[pd.Series]) -> pd.Series:
    """Pieces of one column. Each partition may know only its own categories."""
    if all(isinstance(x.dtype, pd.CategoricalDtype) for x in columns):
        filled = [x for x in columns if len(x.cat.categories)] or columns
        if any(x.dtype != filled[0].dtype for x in filled):
            return pd.Series(
                union_categoricals(
                    [x if len(x.cat.categories) else x.astype(filled[0].dtype) for x in columns],
                    ignore_order=True,
                )
            )
        return pd.concat([x.astype(filled[0].dtype) for x in columns], ignore_index=True)
    return pd.concat(columns, ignore_index=True)
