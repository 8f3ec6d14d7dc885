"""The mixed-model equations A = I + Λ'Z'WZΛ at one Λ, which has a square matrix for each factor.

The *standard* effects v are independent with unit variance, and a unit's coefficients are Λv.
Scaling by Λ, rather than adding the inverse of ΛΛ', makes a singular matrix an ordinary point.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.crossed.fronts import Cholesky
from hlmgrowth.engine.crossed.pattern import Pattern, Products
from hlmgrowth.engine.crossed.rows import mix, stacked


def between(left: Floats, values: Floats, right: Floats) -> Floats:
    """Return left'·value·right for each matrix of a stack (q, q', n)."""
    if left.size == right.size == 1:
        return values * (left * right)
    return stacks.times(mix(left.T, values), right)


def _totals(values: Floats, units: Ints, n_units: int) -> Floats:
    """Sum a stack (q, q', n) within units."""
    return np.array([[np.bincount(units, x, n_units) for x in row] for row in values], float)


class Equations:
    """A factored. `log_det` is NaN if that failed, and then nothing else may be asked."""

    def __init__(self, pattern: Pattern, products: Products, loadings: Sequence[Floats]) -> None:
        self.pattern = pattern
        self.loadings = loadings
        self.log_det = 0.0
        self._links: dict[int, Floats] = {}  # scaled on both sides, and whitened
        if pattern.absorbed is not None:
            own = loadings[pattern.absorbed]
            self._own = between(own, products.absorbed, own)
            self._whitener, log_dets = stacks.ridge_root(self._own.copy())
            self.log_det += float(log_dets.sum())
            for k, links in pattern.links.items():
                scaled = between(own, products.links[k], loadings[k])
                self._links[k] = stacks.product(self._whitener.take(links.owners, -1), scaled)
        self._remainder = []  # Λ'Z'WZΛ of the other factors, once the absorbed one is taken out
        flat = np.zeros(pattern.chain.size)
        for couple, values, slots in zip(
            pattern.couples, products.couples, pattern.slots, strict=True
        ):
            cells = between(loadings[couple.first], values, loadings[couple.second])
            if couple.through is not None:
                cells -= couple.through.gram(self._links[couple.first], self._links[couple.second])
            cells *= couple.shares
            self._remainder.append(cells)
            np.add.at(flat, slots.ravel(), cells.ravel())
        flat[pattern.diagonal] = 2 * flat[pattern.diagonal] + 1
        self._cholesky = Cholesky(pattern.chain, flat)
        self.log_det += self._cholesky.log_det

    def solve(self, sums: Sequence[Floats]) -> list[Floats]:
        """Return the standard effects A⁻¹Λ'·sums, where `sums` are such as Z'Wy: (q, m, k) each."""
        return self.solve_standard([mix(x.T, y) for x, y in zip(self.loadings, sums, strict=True)])

    def solve_standard(self, right: Sequence[Floats]) -> list[Floats]:
        """Return A⁻¹·right, with (q, m, k) for each factor."""
        pattern = self.pattern
        absorbed, others = self._half_solved(right)
        others = self._cholesky.backward(others)
        solved = {k: others[places] for k, places in pattern.places.items()}
        if pattern.absorbed is not None:
            for k, matrix in self._link_matrices.items():
                absorbed -= matrix @ stacked(solved[k])
            shape = right[pattern.absorbed].shape
            solved[pattern.absorbed] = (self._whitening.T @ absorbed).reshape(shape)
        return [solved[k] for k in range(len(right))]

    def inverse_form(self, right: Sequence[Floats]) -> Floats:
        """Return right'A⁻¹right (k, k), which takes half the work of solving."""
        absorbed, others = self._half_solved(right)
        return absorbed.T @ absorbed + others.T @ others

    def _half_solved(self, right: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Return L⁻¹·right, where A = LL': the absorbed factor's rows, and all the others'."""
        pattern = self.pattern
        width = right[0].shape[-1]
        absorbed: Floats = np.empty((0, width))
        others = np.empty((pattern.chain.n_columns, width))
        for k, places in pattern.places.items():
            others[places] = right[k]
        if pattern.absorbed is not None:
            absorbed = self._whitening @ stacked(right[pattern.absorbed])
            for k, matrix in self._link_matrices.items():
                others[pattern.places[k].ravel()] -= matrix.T @ absorbed
        return absorbed, self._cholesky.forward(others)

    def coefficients(self, standard: Sequence[Floats]) -> list[Floats]:
        """Return Λv for each factor."""
        return [mix(loading, v) for loading, v in zip(self.loadings, standard, strict=True)]

    @cached_property
    def _whitening(self) -> sparse.csr_array:
        """The absorbed units' whiteners, as one matrix."""
        return self.pattern.absorbed_blocks.filled(self._whitener)

    @cached_property
    def _link_matrices(self) -> dict[int, sparse.csr_array]:
        """Each factor's links, as a matrix of the absorbed factor's columns by its own."""
        return {k: self.pattern.link_blocks[k].filled(x) for k, x in self._links.items()}

    @cached_property
    def _inverse_cells(self) -> list[Floats]:
        """A⁻¹ in the cells of each couple."""
        flat = self._cholesky.inverse()
        return [flat.take(slots) for slots in self.pattern.slots]

    @cached_property
    def _links_times_inverse(self) -> dict[int, Floats]:
        """The whitened links times the other factors' part of A⁻¹, at the links."""
        out = {k: np.zeros_like(values) for k, values in self._links.items()}
        for couple, inverse in zip(self.pattern.couples, self._inverse_cells, strict=True):
            assert couple.through is not None
            x, y = self._links[couple.first], self._links[couple.second]
            at_x, at_y = couple.through.times(inverse * couple.shares, x, y)
            out[couple.first] += at_x
            out[couple.second] += at_y
        return out

    @cached_property
    def _borrowed(self) -> Floats:
        """What the other factors' uncertainty adds to each absorbed unit's block of A⁻¹."""
        total = np.zeros_like(self._own)
        for k, values in self._links_times_inverse.items():
            products = stacks.product(values, stacks.transpose(self._links[k]))
            total += _totals(products, self.pattern.links[k].owners, total.shape[-1])
        return self._unwhitened(stacks.product(total, self._whitener))

    def _unwhitened(self, values: Floats) -> Floats:
        return stacks.product(stacks.transpose(self._whitener), values)

    def inverse(self) -> Products:
        """Return A⁻¹, the posterior covariance of the standard effects, wherever Z'WZ has parts."""
        if self.pattern.absorbed is None:
            return Products(np.empty((0, 0, 0)), {}, self._inverse_cells)
        links = {}
        for k, values in self._links_times_inverse.items():
            whitener = self._whitener.take(self.pattern.links[k].owners, -1)
            links[k] = -stacks.product(stacks.transpose(whitener), values)
        absorbed = self._unwhitened(self._whitener) + self._borrowed
        return Products(absorbed, links, self._inverse_cells)

    def explained(self) -> list[Floats]:
        """Return I - A⁻¹ in each unit's own block (q, q, m), which is Λ'Z'V⁻¹ZΛ there.

        It is summed from products and never subtracted from I. So it keeps its digits where a
        column of Λ is tiny, and can be divided by that column's length.
        """
        pattern = self.pattern
        out = [np.zeros((q, q, m)) for q, m in zip(pattern.widths, pattern.n_units, strict=True)]
        if pattern.absorbed is not None:
            alone = self._unwhitened(stacks.product(self._whitener, self._own))
            out[pattern.absorbed] = alone - self._borrowed
        for couple, cells, inverse in zip(
            pattern.couples, self._remainder, self._inverse_cells, strict=True
        ):
            across = stacks.product(cells, stacks.transpose(inverse))
            down = across if across.size == cells.size == len(couple.shares) else None
            if down is None:
                down = stacks.product(stacks.transpose(cells), inverse)
            out[couple.first] += _totals(across, couple.cells.first, pattern.n_units[couple.first])
            out[couple.second] += _totals(down, couple.cells.second, pattern.n_units[couple.second])
        return [(values + stacks.transpose(values)) / 2 for values in out]

    def row_covariances(self, columns: Sequence[Floats]) -> list[Floats]:
        """Return the posterior covariance of each row's effects with what its own units add.

        `columns` (K, q, N) are each factor's, in the standard basis: Λ'z. The result (K, q, N) is
        A⁻¹ times the row of ZΛ, summed over the row's units of that factor with their weights. Its
        product with `columns`, summed over the factors, is the variance of the row's whole effect.
        """
        out = [np.zeros_like(values) for values in columns]
        for first, second, values in self.pattern.row_parts(self.inverse()):
            out[first] += einsum("abn,kbn->kan", values, columns[second])
            out[second] += einsum("abn,kan->kbn", values, columns[first])
        return out
