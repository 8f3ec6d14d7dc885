"""Cholesky's factorization of a sparse matrix by a chain of dense fronts, and its inverse there.

A front is a run of columns, with the later ones that are *waiting*: those that this run or an
earlier one has met. A band is a chain of small fronts, and a dense matrix is one front. The lower
triangle is stored as one flat array, in which each front has a panel (own + waiting, own).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.crossed.ordering import waiting

_NARROWEST = 48  # columns of a front; fewer would not repay the calls
_MOSTLY_WAITING = 0.6  # of the remaining columns, which then all make one front
_LEAF = 100  # columns; LAPACK factors more at a third of the speed of the products that halve them


class Front(NamedTuple):
    """One run of columns that are eliminated together."""

    own: slice
    waiting: Ints
    panel: slice  # in the flat array

    @property
    def width(self) -> int:
        return self.own.stop - self.own.start

    @property
    def columns(self) -> Ints:
        return np.concatenate([np.arange(self.own.start, self.own.stop), self.waiting])


class Chain:
    """The fronts of a matrix, given the earliest column that each column meets."""

    def __init__(self, earliest: Ints) -> None:
        n = len(earliest)
        counts = waiting(np.ones(n, np.intp), earliest)
        by_entry = np.argsort(earliest, kind="stable")
        entries = earliest[by_entry]
        self.n_columns = n
        self.fronts: list[Front] = []
        self.size = 0
        start = 0
        later = np.empty(0, np.intp)
        while start < n:
            stop = min(start + max(_NARROWEST, int(counts[start]) // 3), n)
            if counts[stop - 1] > _MOSTLY_WAITING * (n - stop):
                stop = n
            entering = by_entry[slice(*np.searchsorted(entries, [start, stop]))]
            later = np.sort(np.concatenate([later, entering]))
            later = later[later >= stop]
            end = self.size + (stop - start + len(later)) * (stop - start)
            self.fronts.append(Front(slice(start, stop), later, slice(self.size, end)))
            self.size = end
            start = stop
        self.widest = max((x.width + len(x.waiting) for x in self.fronts), default=0)

    def slots(self, rows: Ints, columns: Ints) -> Ints:
        """Return the places in the flat array of some elements of the symmetric matrix."""
        rows, columns = np.maximum(rows, columns), np.minimum(rows, columns)
        if len(self.fronts) < 2:
            return rows * self.n_columns + columns
        widths = np.array([front.width for front in self.fronts])
        numbers = np.repeat(np.arange(len(widths)), widths).take(columns)
        keys = [k * self.n_columns + front.columns for k, front in enumerate(self.fronts)]
        # Where each row of each panel would have the matrix's first column.
        origins = [
            front.panel.start - front.own.start + front.width * np.arange(len(its_keys))
            for front, its_keys in zip(self.fronts, keys, strict=True)
        ]
        wanted = numbers * self.n_columns + rows
        if len(widths) * self.n_columns > 8 * wanted.size:
            found = np.searchsorted(np.concatenate(keys), wanted)
            return np.concatenate(origins).take(found) + columns
        table = np.empty(len(widths) * self.n_columns, np.intp)
        table[np.concatenate(keys)] = np.concatenate(origins)
        return table.take(wanted) + columns


class Cholesky:
    """The factorization of a positive definite matrix, given as a chain's flat array."""

    def __init__(self, chain: Chain, flat: Floats) -> None:
        """Factor in place. `log_det` is NaN if the matrix is not positive definite."""
        self._chain = chain
        self._flat = flat  # each panel becomes L⁻¹ above the multipliers of the waiting columns
        self._carried: list[Ints] = []  # where each front has the columns that waited before it
        self.log_det = 0.0
        update: Floats = np.empty((0, 0))  # what is to be subtracted from the waiting columns
        waited = np.empty(0, np.intp)
        for front in chain.fronts:
            places = np.searchsorted(front.columns, waited)
            self._carried.append(places)
            cut = int(np.searchsorted(places, front.width))
            panel = self._panel(front)
            _add_at(panel, places, places[:cut], -update[:, :cut])
            below = self._eliminate(panel, front.width)
            if below is None:
                self.log_det = np.nan
                return
            earlier = update[cut:, cut:]
            update = below @ below.T
            _add_at(update, places[cut:] - front.width, places[cut:] - front.width, earlier)
            waited = front.waiting

    def _panel(self, front: Front) -> Floats:
        return self._flat[front.panel].reshape(-1, front.width)

    def _eliminate(self, panel: Floats, width: int) -> Floats | None:
        """Factor a panel, and return the factor's rows for the waiting columns."""
        inverse = panel[:width]
        if not _to_inverse_factor(inverse):
            return None
        self.log_det -= 2 * float(np.log(np.diag(inverse)).sum())
        below = panel[width:] @ inverse.T
        panel[width:] = below @ inverse
        return below

    def forward(self, right: Floats) -> Floats:
        """Return L⁻¹·right, for columns (n, k) that are overwritten."""
        for front in self._chain.fronts:
            moved = self._panel(front) @ right[front.own]
            right[front.own] = moved[: front.width]
            right[front.waiting] -= moved[front.width :]
        return right

    def backward(self, right: Floats) -> Floats:
        """Return the same for the transpose of L, which completes a solution."""
        for front in reversed(self._chain.fronts):
            known = np.concatenate([right[front.own], -right[front.waiting]])
            right[front.own] = self._panel(front).T @ known
        return right

    def inverse(self) -> Floats:
        """Return the inverse's elements in the flat array, by Takahashi's recursion."""
        flat = np.empty_like(self._flat)
        among_waiting: Floats = np.empty((0, 0))
        for front, carried in zip(self._chain.fronts[::-1], self._carried[::-1], strict=True):
            width = front.width
            factor, multipliers = np.split(self._panel(front), [width])
            panel = flat[front.panel].reshape(-1, width)
            panel[width:] = among_waiting @ -multipliers
            panel[:width] = factor
            lapack.dlauum(panel[:width].T, overwrite_c=True)
            if len(carried):
                panel[:width] += np.tril(panel[:width], -1).T
            if len(multipliers):
                panel[:width] -= multipliers.T @ panel[width:]
            among_waiting = _part_of_front(panel, among_waiting, carried)
        return flat


def _to_inverse_factor(matrix: Floats) -> bool:
    """Replace a lower triangle of LL' by L⁻¹, and tell whether it was positive definite.

    LAPACK and BLAS are given transposes, so their upper triangles are our lower ones.
    """
    if len(matrix) <= _LEAF:
        upper, failed = lapack.dpotrf(matrix.T)
        if not failed:
            matrix[:] = lapack.dtrtri(upper, overwrite_c=True)[0].T
        return not failed
    half = len(matrix) // 2
    first, corner, second = matrix[:half, :half], matrix[half:, :half], matrix[half:, half:]
    if not _to_inverse_factor(first):
        return False
    first = np.asfortranarray(first.T)
    below = blas.dtrmm(1.0, first, corner.T, trans_a=True)
    second -= below.T @ below
    if not _to_inverse_factor(second):
        return False
    below = blas.dtrmm(-1.0, first, below, overwrite_b=True)
    corner[:] = blas.dtrmm(1.0, second.T, below, side=True, overwrite_b=True).T
    matrix[:half, half:] = 0.0
    return True


def _is_a_run(places: Ints) -> bool:
    """Tell whether sorted places are the first ones without a gap, as in a dense matrix."""
    return not len(places) or places[-1] == len(places) - 1


def _add_at(matrix: Floats, rows: Ints, columns: Ints, values: Floats) -> None:
    """Add values to some sorted rows and columns of a matrix."""
    if not _is_a_run(columns):
        # Gathering with a column of zeros for the gaps is several times faster than scattering.
        sources = np.full(columns[-1] + 1, len(columns))
        sources[columns] = np.arange(len(columns))
        values = np.hstack([values, np.zeros((len(values), 1))]).take(sources, axis=1)
    matrix[slice(len(rows)) if _is_a_run(rows) else rows, : values.shape[1]] += values


def _part(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    """Return some sorted rows and columns of a matrix."""
    matrix = matrix[: len(rows)] if _is_a_run(rows) else matrix.take(rows, axis=0)
    return matrix[:, : len(columns)] if _is_a_run(columns) else matrix.take(columns, axis=1)


def _part_of_front(panel: Floats, among_waiting: Floats, places: Ints) -> Floats:
    """Return the rows and columns of a symmetric front at some sorted places."""
    width = panel.shape[1]
    cut = int(np.searchsorted(places, width))
    later = places[cut:] - width
    part = np.empty((len(places), len(places)))
    part[:, :cut] = _part(panel, places, places[:cut])
    part[:cut, cut:] = part[cut:, :cut].T
    part[cut:, cut:] = _part(among_waiting, later, later)
    return part
