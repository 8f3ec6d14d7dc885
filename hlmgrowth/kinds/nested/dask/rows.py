"""The fitted rows of a Dask frame: their reduction, and what later needs another pass over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hlmgrowth.data.matching import places_in
from hlmgrowth.data.partitions import empty_frame, map_rows, project
from hlmgrowth.data.tables import as_table
from hlmgrowth.data.units import Units, constant_within, one_per_unit, read, read_units
from hlmgrowth.data.variables import Variable, complete_in
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.reduction import (
    Reduction,
    ReductionMerger,
    column_scale,
    reduce_rows,
    within_effects,
)
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.engine.rows import Layout, Rows
from hlmgrowth.engine.triangles import dependent_columns, invert, triangle
from hlmgrowth.formula.coding import Coding
from hlmgrowth.formula.factors import Factor
from hlmgrowth.kinds.nested.dask.census import values_by_subject
from hlmgrowth.kinds.nested.dask.passes import (
    Part,
    Passes,
    Piece,
    Places,
    compute,
    fitted_piece,
    join,
)

# A guess of the scale serves if it stretches or shrinks no direction by more than this.
_CLOSE_SCALE = 30.0


class Coded(NamedTuple):
    """How a worker codes its rows."""

    outcome: Factor
    level1: Coding

    def rows(self, piece: Piece) -> Rows:
        columns = self.level1.apply(piece.frame, len(piece.table))
        return Rows(self.outcome.apply(piece.frame)[0], columns, piece.grouping)


class Overview(NamedTuple):
    """The number of rows, the scale of the random columns, and what is constant within subjects."""

    nobs: int
    scale: Floats  # as `column_scale`
    factors: dict[str, Floats]  # (width, m): those that are constant within every subject
    columns: dict[int, Floats]  # (1, m): the same for the random columns
    reduction: Reduction | None  # unless the guess of the scale was poor


def _by_subject(values: Floats, grouping: Grouping) -> Floats | None:
    """Return each subject's values (width, m), or None if they vary within a subject."""
    values = np.atleast_2d(values)
    if not all(constant_within(row, grouping.codes, grouping.n_groups) for row in values):
        return None
    by_subject = np.empty((len(values), grouping.n_groups))
    by_subject[:, grouping.codes] = values
    return by_subject


class PartOverview(NamedTuple):
    """What one partition adds to the `Overview`."""

    n_rows: int
    triangle: Floats  # of its random columns
    constants: dict[Any, Floats | None]
    reduction: Reduction | None


def overview_of_part(
    coded: Coded, layout: Layout, guess: Floats | None, piece: Piece, level2: Floats
) -> PartOverview:
    """Describe a partition, and reduce its rows if there is a `guess` of the scale."""
    values = {source: factor.apply(piece.frame) for source, factor in coded.level1.factors.items()}
    n_rows = len(piece.table)
    columns = coded.level1.build(values, n_rows)
    rows = Rows(coded.outcome.apply(piece.frame)[0], columns, piece.grouping)
    sloped: dict[Any, Floats] = {
        int(k): columns[k] for k in layout.random if coded.level1.columns[k].parts
    }
    return PartOverview(
        n_rows,
        column_scale(rows, layout.random) * np.sqrt(n_rows),
        {key: _by_subject(x, piece.grouping) for key, x in {**values, **sloped}.items()},
        None if guess is None else _reduce_rows(rows, layout, guess, level2),
    )


def _reduce_rows(rows: Rows, layout: Layout, scale: Floats, level2: Floats) -> Reduction:
    return replace(reduce_rows(rows, layout, level2, scale), level2=level2[:0])


def _reduce(coded: Coded, layout: Layout, scale: Floats, piece: Piece, level2: Floats) -> Reduction:
    return _reduce_rows(coded.rows(piece), layout, scale, level2)


def _needed_level2(layout: Layout, level2: Floats) -> Floats:
    """Return the level-2 values, or none of them if no remainder is multiplied by any."""
    return level2[: None if len(within_effects(layout)) > 1 else 0]


def _is_close(guess: Floats, scale: Floats) -> bool:
    stretches = np.linalg.svd(scale @ invert(guess), compute_uv=False)
    return bool(((stretches < _CLOSE_SCALE) & (stretches > 1 / _CLOSE_SCALE)).all())


class _Constants:
    """The values by subject of whatever has not varied within a subject, in the parts so far."""

    def __init__(self, n_subjects: int) -> None:
        self.values: dict[Any, Floats] = {}
        self._n_subjects = n_subjects
        self._varying: set[Any] = set()

    def add(self, key: Any, places: Places, values: Floats | None) -> None:
        """Take in one part's values, which are None if they vary within a subject there."""
        if values is not None and key not in self._varying:
            if key not in self.values:
                self.values[key] = np.full((len(values), self._n_subjects), np.nan)
            gaps = np.abs(self.values[key][:, places] - values)
            if not (gaps > 1e-12 * np.abs(values).max()).any():
                self.values[key][:, places] = values
                return
        self._varying.add(key)
        self.values.pop(key, None)


def _residual_sums(coded: Coded, piece: Piece, coefficients: Floats) -> Floats:
    rows = coded.rows(piece)
    return rows.sums_with(rows.y - rows.curve(coefficients))


class _Curves(NamedTuple):
    """Dask may merge or split the partitions of a lazy result, so this finds subjects by id."""

    coded: Coded
    passes: Passes  # without its parts
    ids: pd.Index
    coefficients: Floats
    finish: Callable[[Floats, Floats], Floats]


def _curve(given: _Curves, name: Any, data: Any) -> pd.Series:
    """Apply `given.finish` to the outcome and the curves of one partition's fitted rows."""
    passes = given.passes
    table = as_table(data)
    empty = pd.Series([], data.index[:0], float, name)
    if not len(table):
        return empty
    subjects = read_units(table, passes.groups)
    if not len(subjects.ids):
        return empty
    places = places_in(given.ids, subjects.ids)
    piece, kept = fitted_piece(
        table, subjects, places >= 0, passes.row_columns, passes.by_group, places
    )
    if not len(piece.table):
        return empty
    rows = given.coded.rows(piece)
    curves = rows.curve(given.coefficients[:, places[kept]])
    return pd.Series(given.finish(rows.y, curves), piece.table.index, name=name)


def _by_id(
    name: str, cure: str, groups: list[str], columns: list[str], data: Any
) -> dict[str, pd.Series] | None:
    """Return the ids and one column by subject, or None if a partition has no complete row."""
    table = as_table(data)
    needed = {x: read(table, x, copy=False) for x in [*groups, *columns]}
    table = table.take(complete_in(needed, len(table)))
    if not len(table):
        return None
    subjects = read_units(table, groups)
    return {x: values_by_subject(table, subjects, x, cure) for x in [*groups, name]}


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """The fitted rows of a Dask frame, which each method reads in one pass."""

    data: Any  # the Dask frame
    passes: Passes

    coded: Coded
    ids: pd.Index

    def overview(
        self, layout: Layout, level2: Floats, guess: Floats, drafted: list[PartOverview]
    ) -> Overview:
        """Count the rows, scale the random columns, and find what is constant within subjects.

        The same pass reduces the rows in the basis that a `guess` of the scale gives. If every
        part's overview is `drafted` already, that list is emptied as it is merged, with no pass.
        """
        usable = dependent_columns(guess) is None
        merger = ReductionMerger(layout, level2, guess) if usable else None
        job = partial(overview_of_part, self.coded, layout, guess if usable else None)
        triangles = []
        total = 0
        constants = _Constants(len(self.ids))
        overviews: Iterator[tuple[Part, PartOverview]]
        if drafted:
            overviews = ((part, drafted.pop(0)) for part in self.passes.parts)
        else:
            overviews = self.passes.run(job, _needed_level2(layout, level2))
        for part, found in overviews:
            triangles.append(found.triangle.T)
            total += found.n_rows
            for key, values in found.constants.items():
                constants.add(key, part.places, values)
            if merger is not None and found.reduction is not None:
                merger.add(part.places, found.reduction)
        scale = triangle(triangles, len(layout.random)) / np.sqrt(total)
        reduction = None
        if merger is not None and _is_close(guess, scale):
            merger.rescale(scale)
            reduction = merger.reduction
        return Overview(
            total,
            scale,
            {key: x for key, x in constants.values.items() if isinstance(key, str)},
            {key: x for key, x in constants.values.items() if isinstance(key, int)},
            reduction,
        )

    def reduce(self, layout: Layout, level2: Floats, scale: Floats) -> Reduction:
        merger = ReductionMerger(layout, level2, scale)
        needed = _needed_level2(layout, level2)
        for part, reduction in self.passes.run(partial(_reduce, self.coded, layout, scale), needed):
            merger.add(part.places, reduction)
        return merger.reduction

    def residual_sums(self, coefficients: Floats) -> Floats:
        sums = np.zeros_like(coefficients)
        for part, in_part in self.passes.run(partial(_residual_sums, self.coded), coefficients):
            sums[:, part.places] += in_part
        return sums

    def by_subject(self, name: str, cure: str) -> Variable:
        import dask

        groups = self.passes.groups
        columns = self.passes.row_columns
        job = dask.delayed(partial(_by_id, name, cure, groups, columns))
        tasks = project(self.data, [*groups, *columns, name]).to_delayed()
        pieces = [piece for piece in compute(list(map(job, tasks))) if piece is not None]
        table = as_table(
            pd.DataFrame({key: join([piece[key] for piece in pieces]) for key in pieces[0]})
        )
        subjects = read_units(table, groups)
        codes = places_in(self.ids, subjects.ids)[subjects.codes]
        return one_per_unit(read(table, name), Units(codes, self.ids), cure)

    @property
    def names(self) -> list[Any]:
        return as_table(empty_frame(self.data)).names

    def lazily(
        self, coefficients: Floats, finish: Callable[[Floats, Floats], Floats], name: Any = None
    ) -> Any:
        passes = replace(self.passes, parts=[])
        job = partial(_curve, _Curves(self.coded, passes, self.ids, coefficients, finish), name)
        meta = pd.Series([], empty_frame(self.data).index, float, name)
        return map_rows(self.data, [*passes.groups, *passes.row_columns], job, meta)
