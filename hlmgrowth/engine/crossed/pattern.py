"""What the mixed-model equations keep from one θ to the next: which units meet, and where.

The factor with the most columns is *absorbed*, unit by unit, if each row has one of its units. What
remains is a sparse matrix over the other factors' columns, which `fronts` factors.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.crossed import cells
from hlmgrowth.engine.crossed.fronts import Chain
from hlmgrowth.engine.crossed.ordering import order_units
from hlmgrowth.engine.crossed.rows import members_of

MAX_BYTES = 4e9
_BYTES_PER_PAIR = 40  # beside the values that a pair of links holds for a moment
_BYTES_PER_CELL_VALUE = 56


class TooLargeError(Exception):
    """The equations would need about `n_bytes`, which is over the limit."""

    def __init__(self, n_bytes: float) -> None:
        self.n_bytes = n_bytes


class Links(NamedTuple):
    """The units of one factor that each absorbed unit meets."""

    pattern: sparse.csr_array  # (absorbed units, units), of ones
    owners: Ints  # the absorbed unit of each link
    rows: sparse.csr_array  # (N, links): each row's weight on each link


class Couple(NamedTuple):
    """Two factors that are not absorbed, or one with itself, and the cells where they meet."""

    first: int
    second: int
    cells: cells.Cells
    shares: Floats  # a half for a unit with itself, and else one
    rows: sparse.csr_array  # (N, cells): each row's weight on each cell
    through: cells.Through | None


class Products(NamedTuple):
    """Z'WZ, by the pattern's parts."""

    absorbed: Floats  # (q₀, q₀, m₀)
    links: dict[int, Floats]  # (q₀, q, links) for each other factor
    couples: list[Floats]  # (q, q', cells)


class Pattern:
    """The sparsity of the equations, for these memberships (N, m) and numbers of columns."""

    def __init__(self, members: Sequence[sparse.csr_array], widths: Sequence[int]) -> None:
        self.widths = list(widths)
        self.n_units = [matrix.shape[1] for matrix in members]
        single = [k for k, matrix in enumerate(members) if np.diff(matrix.indptr).max() <= 1]
        self.absorbed = max(single, key=lambda k: widths[k] * self.n_units[k], default=None)
        self.others = [k for k in range(len(members)) if k != self.absorbed]
        self.n_bytes = 0.0
        self.links: dict[int, Links] = {}
        if self.absorbed is not None:
            own = members[self.absorbed]
            self.absorbed_rows = cells.with_values(own, np.square(own.data))
            self.links = {k: self._links(own, members[k]) for k in self.others}
        pairs = list(combinations_with_replacement(self.others, 2))
        for first, second in pairs:
            self._reserve(self._bytes_of_couple(members, first, second))
        self.couples = [self._couple(members, first, second) for first, second in pairs]
        self.places, self.chain = self._arrange()
        self._reserve(8.0 * (4 * self.chain.size + 3 * self.chain.widest**2))
        self.slots = [self._slots(couple) for couple in self.couples]
        columns = np.arange(self.chain.n_columns)
        self.diagonal = self.chain.slots(columns, columns)

    @cached_property
    def absorbed_blocks(self) -> cells.BlockPattern:
        """The places of the absorbed factor's own part of the equations."""
        assert self.absorbed is not None
        width = self.widths[self.absorbed]
        n_units = self.n_units[self.absorbed]
        return cells.BlockPattern(members_of(np.arange(n_units), n_units), width, width)

    @cached_property
    def link_blocks(self) -> dict[int, cells.BlockPattern]:
        """The places of the part that links it to each other factor."""
        assert self.absorbed is not None
        width = self.widths[self.absorbed]
        links = self.links.items()
        return {k: cells.BlockPattern(x.pattern, width, self.widths[k]) for k, x in links}

    def _reserve(self, n_bytes: float) -> None:
        """Count memory that is about to be used, and refuse before it passes the limit."""
        self.n_bytes += n_bytes
        if self.n_bytes > MAX_BYTES:
            raise TooLargeError(self.n_bytes)

    @staticmethod
    def _links(own: sparse.csr_array, other: sparse.csr_array) -> Links:
        pairs = cells.meetings(own, other)
        shape = (own.shape[1], other.shape[1])
        (owners, units), (places,) = cells.distinct([cells.keys_of(own, other, pairs)], *shape)
        starts = np.searchsorted(owners, np.arange(shape[0] + 1))
        pattern = sparse.csr_array((np.ones(len(units)), units, starts), shape)
        return Links(pattern, owners, cells.row_adder(own, other, pairs, places, len(units)))

    def _bytes_of_couple(
        self, members: Sequence[sparse.csr_array], first: int, second: int
    ) -> float:
        """Estimate the memory of two factors' meetings, without listing them."""
        q_first, q_second = self.widths[first], self.widths[second]
        n_pairs = cells.count_meetings(members[first], members[second])
        n_bytes = _BYTES_PER_PAIR * n_pairs
        if self.absorbed is not None:
            a, b = self.links[first].pattern, self.links[second].pattern
            per_link = 8.0 * self.widths[self.absorbed]
            n_pairs += cells.count_meetings(a, b)
            if cells.is_dense(a, b):
                n_bytes += (
                    2 * per_link * a.shape[0] * (q_first * a.shape[1] + q_second * b.shape[1])
                )
            else:
                per_pair = _BYTES_PER_PAIR + per_link * (q_first + q_second)
                n_bytes += per_pair * cells.count_meetings(a, b)
        n_cells = min(n_pairs, float(self.n_units[first]) * self.n_units[second])
        return n_bytes + _BYTES_PER_CELL_VALUE * n_cells * q_first * q_second / 2

    def _couple(self, members: Sequence[sparse.csr_array], first: int, second: int) -> Couple:
        a, b = members[first], members[second]
        in_rows = cells.meetings(a, b)
        keys = [cells.keys_of(a, b, in_rows)]
        through: cells.Through | None = None
        if self.absorbed is None:
            found, places = cells.distinct(keys, a.shape[1], b.shape[1])
        else:
            found, places, through = self._through(keys[0], first, second)
        shares = np.ones(len(found.first))
        if first == second:
            shares[found.first == found.second] = 0.5
        rows = cells.row_adder(a, b, in_rows, places[0], len(shares))
        return Couple(first, second, found, shares, rows, through)

    def _through(
        self, row_keys: Ints, first: int, second: int
    ) -> tuple[cells.Cells, list[Ints], cells.Through]:
        """Find the cells of two factors that meet in rows, or through the absorbed units."""
        a, b = self.links[first].pattern, self.links[second].pattern
        shape = (a.shape[1], b.shape[1])
        if cells.is_dense(a, b):
            found, places = cells.distinct([row_keys, cells.DenseThrough.keys(a, b)], *shape)
            return found, places, cells.DenseThrough(a, b, found)
        pairs = cells.meetings(a, b)
        found, places = cells.distinct([row_keys, cells.keys_of(a, b, pairs)], *shape)
        return found, places, cells.SparseThrough(pairs, places[1], len(found.first), b.nnz)

    def _arrange(self) -> tuple[dict[int, Ints], Chain]:
        """Order the other factors' units. Return each one's columns (q, m), and the fronts."""
        counts = [self.n_units[k] for k in self.others]
        starts = dict(zip(self.others, np.cumsum([0, *counts]), strict=False))
        widths = np.repeat([self.widths[k] for k in self.others], counts).astype(np.intp)
        none = [np.empty(0, np.intp)]
        first = np.concatenate(none + [x.cells.first + starts[x.first] for x in self.couples])
        second = np.concatenate(none + [x.cells.second + starts[x.second] for x in self.couples])
        order, earliest = order_units(first, second, widths)
        first_columns = np.cumsum(widths[order]) - widths[order]
        by_unit = np.empty_like(first_columns)
        by_unit[order] = first_columns
        places = {
            k: by_unit[starts[k] : starts[k] + self.n_units[k]] + np.arange(self.widths[k])[:, None]
            for k in self.others
        }
        return places, Chain(np.repeat(first_columns[earliest], widths[order]))

    def _slots(self, couple: Couple) -> Ints:
        """Return where each value (q, q', cells) of a couple is in the fronts' flat array."""
        rows = self.places[couple.first].take(couple.cells.first, axis=1)
        columns = self.places[couple.second].take(couple.cells.second, axis=1)
        return self.chain.slots(rows[:, None], columns[None])

    def products(self, columns: Sequence[Floats]) -> Products:
        """Sum the products of each factor's columns (K, q, N).

        A row has K columns of each name, which are summed, so that its weight may be a matrix.
        """
        absorbed: Floats = np.empty((0, 0, 0))
        links = {}
        if self.absorbed is not None:
            own = columns[self.absorbed]
            absorbed = _add_up(self.absorbed_rows, own, own)
            links = {k: _add_up(x.rows, own, columns[k]) for k, x in self.links.items()}
        couples = [_add_up(x.rows, columns[x.first], columns[x.second]) for x in self.couples]
        return Products(absorbed, links, couples)

    def row_parts(self, parts: Products) -> Iterator[tuple[int, int, Floats]]:
        """Yield two factors, and the values (q, q', N) of their parts summed over each row's units.

        This is the transpose of `products`. A factor with itself is yielded at half its value, so
        that every part counts once as it is and once transposed.
        """
        if self.absorbed is not None:
            yield self.absorbed, self.absorbed, _spread(self.absorbed_rows, parts.absorbed / 2)
            for k, links in self.links.items():
                yield self.absorbed, k, _spread(links.rows, parts.links[k])
        for couple, values in zip(self.couples, parts.couples, strict=True):
            yield couple.first, couple.second, _spread(couple.rows, values * couple.shares)


def _add_up(rows: sparse.csr_array, a: Floats, b: Floats) -> Floats:
    adder = rows.T
    sums = [[adder @ einsum("kn,kn->n", x, y) for y in b.swapaxes(0, 1)] for x in a.swapaxes(0, 1)]
    return np.array(sums)


def _spread(rows: sparse.csr_array, values: Floats) -> Floats:
    return np.array([[rows @ element for element in row] for row in values])
