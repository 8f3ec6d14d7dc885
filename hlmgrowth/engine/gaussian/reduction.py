"""The one pass over the rows: a QR factorization within every group.

With Zᵢ = QᵢRᵢ, group i's data split into Qᵢ'[Xᵢ yᵢ], of covariance σ²(RᵢΨRᵢ' + I), and a remainder
of covariance σ²I. The remainders do not involve Ψ, so they are combined into one triangle.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import CACHE_CELLS, Floats, Ints, chunks, einsum
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.engine.rows import Layout, Rows
from hlmgrowth.engine.threads import for_each_block
from hlmgrowth.engine.triangles import invert, triangle, triangle_of_blocks

# A column is dependent within a group when projection leaves less than this share of its length.
_DEPENDENT = 1e-9
# With at least so many groups in a run, and at most so many rows to each, its sums go row by row.
_MANY_GROUPS = 1000
_FEW_ROWS = 12


@dataclass(frozen=True, eq=False)
class Reduction:
    """All that the likelihood needs of the rows."""

    layout: Layout
    level2: Floats  # (w, m): each group's level-2 values
    scale: Floats  # (q, q) upper triangle; Z·scale⁻¹ is the working basis of the random columns
    z: Floats  # (q, q, m): Rᵢ in the working basis, with a zero row for each dependent column
    projected: Floats  # (q, p - q + 1, m): Qᵢ' times the nonrandom columns, then y
    remainder: Floats  # (P + 1, P + 1): the triangle of the combined remainder of [X y]
    sizes: Ints  # (m,)

    @cached_property
    def basis(self) -> Floats:
        """The matrix that takes random effects from the working basis to the data's units."""
        return invert(self.scale)

    @cached_property
    def nobs(self) -> int:
        return int(self.sizes.sum())

    @property
    def sum_of_squares(self) -> float:
        """The outcome's sum of squares, about zero."""
        return float(
            np.square(self.projected[:, -1]).sum() + np.square(self.remainder[:, -1]).sum()
        )

    @cached_property
    def scales(self) -> list[Floats]:
        """For each level, the triangle that `scale` would be for its random columns alone."""
        q = len(self.layout.levels[0])
        higher_levels = range(1, len(self.layout.levels))
        above = (self.scale[:, self.layout.places(level)] for level in higher_levels)
        return [self.scale[:q, :q], *(triangle([x.T], x.shape[1]) for x in above)]

    def loading(self, level: int) -> Floats:
        """Return a level's working columns as combinations (q, the level's q) of all q."""
        if not level:
            return np.eye(len(self.scale))[:, : len(self.layout.levels[0])]
        return self.scale[:, self.layout.places(level)] @ invert(self.scales[level])

    def columns_of(self, level: int) -> Floats:
        """Return Qᵢ' times each of a level's working columns, as (the level's q, q, m)."""
        if not level:
            return stacks.transpose(self.z[:, : len(self.layout.levels[0])])
        return stacks.transpose(stacks.times(self.z, self.loading(level)))

    def level1(self, groups: slice | Ints = slice(None)) -> Floats:
        """Return Qᵢ' times every level-1 column, as (q, p, groups)."""
        z = self.z[..., groups]
        out = np.empty((len(z), self.layout.n_columns, z.shape[-1]))
        out[:, self.layout.random] = stacks.times(z, self.scale)
        out[:, self.layout.nonrandom] = self.projected[:, :-1][..., groups]
        return out

    def residuals(self, params: Floats) -> Floats:
        """Return each group's projected residuals Qᵢ'(yᵢ - Xᵢγ), as (q, m)."""
        layout = self.layout
        out = self.projected[:, -1].copy()
        for part in chunks(len(self.sizes), layout.n_columns):
            coefficients = layout.coefficients(params, self.level2[:, part])
            out[:, part] -= stacks.apply(
                self.z[..., part], self.scale @ coefficients[layout.random]
            )
            out[:, part] -= stacks.apply(
                self.projected[:, :-1, part], coefficients[layout.nonrandom]
            )
        return out


class Projection(NamedTuple):
    """A run of groups, with k other columns and y projected on q leading ones."""

    groups: slice
    triangle: Floats  # (q, q + k + 1, groups)
    remainder: Floats  # (k + 1, rows), group by group


def column_scale(rows: Rows, which: Ints) -> Floats:
    """Return the triangle S for which columns·S⁻¹ are orthogonal, with a mean square of one."""
    n = len(rows.y)
    parts = chunks(n, len(which))
    whole = triangle_of_blocks(lambda part: [rows.columns[which, part]], parts, len(which))
    return whole / np.sqrt(n)


class _Run:
    """Sums within the groups of a run whose rows are sorted by group, and the reverse."""

    def __init__(self, sizes: Ints) -> None:
        self._sizes = sizes
        # reduceat and repeat pay for each group, and repeat lets no other thread run.
        short = len(sizes) >= _MANY_GROUPS and sizes.sum() <= _FEW_ROWS * len(sizes)
        self._codes = np.arange(len(sizes)).repeat(sizes) if short else None

    def dots(self, columns: Floats, other: Floats) -> Floats:
        """Return each group's products (k, groups) of the columns (k, rows) with one other."""
        if self._codes is None:
            return np.add.reduceat(columns * other, np.cumsum(self._sizes) - self._sizes, axis=1)
        return np.array([np.bincount(self._codes, column * other) for column in columns])

    def subtract(self, columns: Floats, multiples: Floats, other: Floats) -> None:
        """Take from the columns (k, rows) each group's multiples (k, groups) of one other."""
        if self._codes is None:
            shadow = np.repeat(multiples, self._sizes, axis=1)
            shadow *= other
            columns -= shadow
            return
        for column, multiple in zip(columns, multiples, strict=True):
            shadow = multiple.take(self._codes, mode="clip")  # which skips a check of the codes
            shadow *= other
            column -= shadow


def _runs(grouping: Grouping, q: int, n_others: int) -> Iterator[slice]:
    """Yield the runs of groups that are projected at a time."""
    width = q + n_others + 1
    max_rows = max(CACHE_CELLS // width, 8192)
    _ = grouping.order  # sort the rows here, or each thread might
    return grouping.batches(max_rows, 64 * CACHE_CELLS // (width * max(q, 1)))


def project(rows: Rows, leading: Ints, basis: Floats, others: Ints) -> Iterator[Projection]:
    """Project the `others` columns and y on the `leading` ones, for a run of groups at a time."""
    for groups in _runs(rows.grouping, len(leading), len(others)):
        yield _project_run(rows, groups, leading, basis, others)


def _project_run(
    rows: Rows, groups: slice, leading: Ints, basis: Floats, others: Ints
) -> Projection:
    """Do modified Gram-Schmidt within every group of a run, in the basis leading·`basis`."""
    q = len(leading)
    width = q + len(others) + 1
    which = rows.grouping.rows(groups)
    sizes = rows.grouping.sizes[groups]
    run = _Run(sizes)
    if isinstance(which, slice):
        columns = rows.columns[:, which]
    else:
        columns = rows.columns.take(which, axis=1)  # several times faster than indexing
    work = np.empty((width, columns.shape[1]))
    np.matmul(basis.T, columns[leading], out=work[:q])
    work[q:-1] = columns[others]
    work[-1] = rows.y[which]
    r = np.zeros((q, width, len(sizes)))
    room = sizes.copy()
    for j in range(q):
        dots = run.dots(work[j:], work[j])
        whole = sizes + dots[0] + einsum("im,im->m", r[:j, j], r[:j, j])
        independent = (dots[0] > _DEPENDENT**2 * whole) & (room > 0)
        room -= independent.astype(room.dtype)
        inverse = 1 / np.where(independent, dots[0], np.inf)
        r[j, j:] = dots * np.sqrt(inverse)
        run.subtract(work[j + 1 :], dots[1:] * inverse, work[j])
    return Projection(groups, r, work[q:])


def within_effects(layout: Layout) -> Ints:
    """Return the columns of [X y] that have a remainder: those of nonrandom coefficients, and y."""
    varies = np.zeros(layout.n_columns, bool)
    varies[layout.random] = True
    return np.append(np.flatnonzero(~varies[layout.column]), len(layout.column))


def remainder_rows(
    piece: Projection, layout: Layout, level2: Floats, sizes: Ints
) -> Iterator[Floats]:
    """Yield the remainder of the `within_effects` columns, a few rows at a time."""
    effects = within_effects(layout)[:-1]
    if not len(effects):
        yield piece.remainder[-1:]
        return
    source = np.searchsorted(layout.nonrandom, layout.column[effects])
    group = np.repeat(np.arange(piece.groups.start, piece.groups.stop), sizes[piece.groups])
    for part in chunks(len(group), len(effects)):
        values = level2[:, group[part]][layout.value[effects]]
        yield np.vstack([piece.remainder[source, part] * values, piece.remainder[-1, part]])


def reduce_rows(
    rows: Rows, layout: Layout, level2: Floats, scale: Floats, weights: Floats | None = None
) -> Reduction:
    """Reduce the rows in one pass. `weights` (m,) weigh the groups in the combined remainder."""
    q = len(layout.random)
    sizes = rows.grouping.sizes
    z = np.empty((q, q, len(sizes)))
    projected = np.empty((q, len(layout.nonrandom) + 1, len(sizes)))
    basis = invert(scale)

    def remainders(groups: slice) -> Iterator[Floats]:
        piece = _project_run(rows, groups, layout.random, basis, layout.nonrandom)
        z[..., groups] = piece.triangle[:, :q]
        projected[..., groups] = piece.triangle[:, q:]
        if weights is not None:
            piece.remainder[:] *= np.repeat(np.sqrt(weights[groups]), sizes[groups])
        return remainder_rows(piece, layout, level2, sizes)

    effects = within_effects(layout)
    runs = _runs(rows.grouping, q, len(layout.nonrandom))
    remainder = np.zeros((len(layout.column) + 1,) * 2)
    remainder[np.ix_(effects, effects)] = triangle_of_blocks(remainders, runs, len(effects))
    return Reduction(layout, level2, scale, z, projected, remainder, sizes)


class ReductionMerger:
    """A running total of the reductions of sets of rows, among which a group may be split.

    The two triangles of such a group are stacked, and reduced again as if they were rows.
    """

    def __init__(self, layout: Layout, level2: Floats, scale: Floats) -> None:
        q = len(scale)
        m = level2.shape[1]
        width = len(layout.column) + 1
        z = np.empty((q, q, m))
        projected = np.empty((q, len(layout.nonrandom) + 1, m))
        # The first writing to fresh memory is slow, so the threads share it.
        runs = (x[..., part] for x in (z, projected) for part in chunks(m, 1))
        for_each_block(lambda run: run.fill(0.0), runs)
        self._whole = Reduction(
            layout,
            level2,
            scale,
            z,
            projected,
            np.zeros((width, width)),
            np.zeros(m, np.intp),
        )

    def add(self, groups: slice | Ints, part: Reduction) -> None:
        """Add the reduction of some rows, which belong to these groups of the whole."""
        whole = self._whole
        within = within_effects(part.layout)
        effects = np.ix_(within, within)
        remainders = [whole.remainder, part.remainder]
        z = part.z
        projected = part.projected
        split = np.flatnonzero(whole.sizes[groups])
        if len(z) and len(split):
            seen = split + groups.start if isinstance(groups, slice) else groups[split]
            merged = self._merge(seen, z[..., split], projected[..., split])
            z = z.copy()
            projected = projected.copy()
            z[..., split] = merged.z
            projected[..., split] = merged.projected
            remainders.append(merged.remainder)
        whole.z[..., groups] = z
        whole.projected[..., groups] = projected
        whole.sizes[groups] += part.sizes
        whole.remainder[effects] = triangle((x[effects].T for x in remainders), effects[0].size)

    def _merge(self, groups: Ints, z: Floats, projected: Floats) -> Reduction:
        """Reduce the new triangles of groups seen before, together with their old ones."""
        whole = self._whole
        layout = self._whole.layout
        q = len(z)
        values = np.empty((layout.n_columns + 1, len(groups), 2 * q))
        values[layout.random] = np.concatenate([whole.z[..., groups], z]).transpose(1, 2, 0)
        values[[*layout.nonrandom, -1]] = np.concatenate(
            [whole.projected[..., groups], projected]
        ).transpose(1, 2, 0)
        flat = values.reshape(len(values), -1)
        rows = Rows(
            flat[-1], flat[:-1], Grouping(np.arange(len(groups)).repeat(2 * q), len(groups))
        )
        return reduce_rows(rows, layout, whole.level2[:, groups], np.eye(q))

    def rescale(self, scale: Floats) -> None:
        """Take the total to the working basis of another scale, which changes no Qᵢ."""
        whole = self._whole
        step = blas.dtrsm(1.0, scale, whole.scale, side=1) if len(scale) else scale
        runs = (whole.z[..., part] for part in chunks(len(whole.sizes), scale.size))
        for_each_block(lambda run: np.copyto(run, stacks.times(run, step)), runs)
        self._whole = replace(whole, scale=scale)

    @property
    def reduction(self) -> Reduction:
        return self._whole
