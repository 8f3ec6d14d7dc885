"""Which units of two factors meet: in a row, or through a unit of the absorbed factor.

A *cell* is two units that meet, and holds a small matrix (q, q'). Arrays of cells have their axis
last. Within one factor only the cells on and below the diagonal are kept, and those on it count
half, so that the whole matrix is what is kept plus its transpose.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from hlmgrowth.engine.arrays import Floats, Ints

# One pair of links costs about as much as this many multiplications inside a dense product.
_PAIR_COST = 40


class Cells(NamedTuple):
    """The unit of the first factor and that of the second, in each cell, in sorted order."""

    first: Ints
    second: Ints


class Meetings(NamedTuple):
    """Pairs of entries, one from each of two sparse matrices, that are in the same row."""

    starts: Ints  # where each left entry's pairs begin, and then their number
    left: Ints
    right: Ints


def has_one_each(matrix: sparse.csr_array) -> bool:
    """Tell whether every row has exactly one entry."""
    return matrix.nnz == matrix.shape[0] and bool((np.diff(matrix.indptr) == 1).all())


def count_meetings(a: sparse.csr_array, b: sparse.csr_array) -> float:
    """Count about how many pairs `meetings` would list."""
    count = float(np.diff(a.indptr).astype(float) @ np.diff(b.indptr))
    return (count + a.nnz) / 2 if a is b else count


def meetings(a: sparse.csr_array, b: sparse.csr_array) -> Meetings:
    """List the pairs of entries in each row. Those of one matrix with itself are listed once."""
    entries = np.arange(a.nnz)
    if has_one_each(a) and has_one_each(b):
        return Meetings(np.arange(a.nnz + 1), entries, entries)
    sizes = np.diff(a.indptr)
    firsts = np.repeat(b.indptr[:-1], sizes)
    counts = entries - firsts + 1 if a is b else np.repeat(np.diff(b.indptr), sizes)
    starts = np.concatenate([[0], np.cumsum(counts)])
    right = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts)
    return Meetings(starts, np.repeat(entries, counts), right)


def keys_of(a: sparse.csr_array, b: sparse.csr_array, pairs: Meetings) -> Ints:
    """Number the two units of each pair, as the place of their cell in a full table."""
    first = a.indices.astype(np.intp) * b.shape[1]
    return first.take(pairs.left) + b.indices.take(pairs.right)


def distinct(keys: list[Ints], n_first: int, n_second: int) -> tuple[Cells, list[Ints]]:
    """Return the cells that occur among some lists of keys, and each key's place among those."""
    size = n_first * n_second
    if size > 8 * sum(map(len, keys)):
        occurring, places = np.unique(np.concatenate(keys), return_inverse=True)
        return Cells(*np.divmod(occurring, n_second)), np.split(places, _cuts(keys))
    table = np.zeros(size, bool)
    for some in keys:
        table[some] = True
    occurring = np.flatnonzero(table)
    numbers = np.empty(size, np.intp)
    numbers[occurring] = np.arange(len(occurring))
    return Cells(*np.divmod(occurring, n_second)), [numbers.take(some) for some in keys]


def _cuts(keys: list[Ints]) -> Ints:
    return np.cumsum([len(some) for some in keys])[:-1]


def row_adder(
    a: sparse.csr_array, b: sparse.csr_array, pairs: Meetings, cells: Ints, n_cells: int
) -> sparse.csr_array:
    """Return the matrix (N, cells) of each row's product of weights in each of its cells."""
    weights = a.data.take(pairs.left) * b.data.take(pairs.right)
    return sparse.csr_array((weights, cells, pairs.starts[a.indptr]), (a.shape[0], n_cells))


class Through(Protocol):
    """The meetings of two factors through the absorbed one.

    A *link* is an absorbed unit with a unit of another factor, and holds a matrix (q₀, q).
    """

    def gram(self, x: Floats, y: Floats) -> Floats:
        """Sum x'y over the pairs of links in each cell, giving (q, q', cells)."""

    def times(self, cells: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return y·cells' at the links of x, and x·cells at those of y."""


def is_dense(a: sparse.csr_array, b: sparse.csr_array) -> bool:
    """Tell whether dense products serve two factors' links better than a list of their pairs."""
    return float(a.shape[0]) * a.shape[1] * b.shape[1] < _PAIR_COST * count_meetings(a, b)


class SparseThrough(Through):
    """Lists every pair of links, for absorbed units that each meet few of the others."""

    def __init__(self, pairs: Meetings, cells: Ints, n_cells: int, n_right: int) -> None:
        self._cells = cells
        self._right = pairs.right
        n_left = len(pairs.starts) - 1
        unset = np.empty(len(cells))
        self._by_cell = sparse.csr_array((unset, cells, pairs.starts), (n_left, n_cells))
        self._by_link = sparse.csr_array((unset, pairs.right, pairs.starts), (n_left, n_right))

    def gram(self, x: Floats, y: Floats) -> Floats:
        out = np.zeros((x.shape[1], y.shape[1], self._by_cell.shape[1]))
        for c, b in np.ndindex(y.shape[:2]):
            adder = with_values(self._by_cell, y[c, b].take(self._right)).T
            for a, column in enumerate(x[c]):
                out[a, b] += adder @ column
        return out

    def times(self, cells: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        at_x = np.zeros_like(x)
        at_y = np.zeros_like(y)
        for a, b in np.ndindex(cells.shape[:2]):
            matrix = with_values(self._by_link, cells[a, b].take(self._cells))
            transposed = matrix.T
            for c in range(len(x)):  # one vector at a time needs no copy in another order
                at_x[c, a] += matrix @ y[c, b]
                at_y[c, b] += transposed @ x[c, a]
        return at_x, at_y


def with_values(pattern: sparse.csr_array, values: Floats) -> sparse.csr_array:
    """Return a matrix with these values in the places of another's."""
    return sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)


class BlockPattern:
    """The places of a matrix that has a small one (q, q') for each entry of a sparse `pattern`.

    Its rows are all the pattern's for the first of the q, then for the second; its columns too.
    """

    def __init__(self, pattern: sparse.csr_array, n_down: int, n_across: int) -> None:
        n_rows, n_columns = pattern.shape
        self._shape = (n_down * n_rows, n_across * n_columns)
        self._indices = np.empty((n_down, pattern.nnz, n_across), np.intp)
        for column in range(n_across):
            self._indices[..., column] = pattern.indices + np.intp(column * n_columns)
        ends = pattern.indptr[1:] + pattern.nnz * np.arange(n_down)[:, None]
        self._starts = np.append(0, n_across * ends)

    def filled(self, blocks: Floats) -> sparse.csr_array:
        """Return the matrix with these small ones (q, q', entries)."""
        values = np.stack(list(blocks.swapaxes(0, 1)), axis=-1)
        return sparse.csr_array((values.ravel(), self._indices.ravel(), self._starts), self._shape)


class DenseThrough(Through):
    """Spreads the links over full tables, as when every subject meets most items."""

    def __init__(self, a: sparse.csr_array, b: sparse.csr_array, cells: Cells) -> None:
        self._n_absorbed = a.shape[0]
        self._sizes = (a.shape[1], b.shape[1])
        self._places = [_flat_places(links) for links in (a, b)]
        self._cells = cells.first * b.shape[1] + cells.second

    @staticmethod
    def keys(a: sparse.csr_array, b: sparse.csr_array) -> Ints:
        """Return the keys of the cells in which the two factors meet."""
        meet = a.toarray().T @ b.toarray() > 0
        return np.flatnonzero(np.tril(meet) if a is b else meet)

    def _table(self, side: int, links: Floats) -> Floats:
        """Spread one column (q₀, links) of the links over a table (q₀ × absorbed units, units)."""
        table = np.zeros((len(links), self._n_absorbed * self._sizes[side]))
        table[:, self._places[side]] = links
        return table.reshape(-1, self._sizes[side])

    def _tables(self, x: Floats, y: Floats) -> tuple[list[Floats], list[Floats]]:
        left = [self._table(0, column) for column in x.swapaxes(0, 1)]
        return left, left if y is x else [self._table(1, column) for column in y.swapaxes(0, 1)]

    def gram(self, x: Floats, y: Floats) -> Floats:
        left, right = self._tables(x, y)
        return np.array([[(a.T @ b).take(self._cells) for b in right] for a in left])

    def times(self, cells: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        left, right = self._tables(x, y)
        at_x = np.zeros_like(x)
        at_y = np.zeros_like(y)
        table = np.zeros(self._sizes)
        for a, b in np.ndindex(cells.shape[:2]):
            table.ravel()[self._cells] = cells[a, b]
            at_x[:, a] += (right[b] @ table.T).reshape(len(x), -1).take(self._places[0], axis=1)
            at_y[:, b] += (left[a] @ table).reshape(len(x), -1).take(self._places[1], axis=1)
        return at_x, at_y


def _flat_places(links: sparse.csr_array) -> Ints:
    rows = np.repeat(np.arange(links.shape[0]), np.diff(links.indptr))
    return rows * links.shape[1] + links.indices
