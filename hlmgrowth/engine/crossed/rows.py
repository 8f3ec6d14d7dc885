"""The engine's input: for each random factor, the units of every row and their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from hlmgrowth.engine.arrays import Floats, Ints, consecutive_spans, einsum
from hlmgrowth.engine.crossed.cells import BlockPattern, has_one_each, with_values
from hlmgrowth.engine.space import Block, Space
from hlmgrowth.engine.triangles import invert, tall_triangle


class Term(NamedTuple):
    """Consecutive columns of a factor, whose coefficients are independent of its other terms'."""

    width: int
    diagonal: bool = False


def spans_of(terms: Sequence[Term]) -> list[slice]:
    """Return where each term is among its factor's columns."""
    return consecutive_spans(term.width for term in terms)


@dataclass(frozen=True, eq=False)
class FactorRows:
    """One random factor, row by row.

    A row's effect is the sum over its units of weight × (the unit's coefficients · the columns).
    """

    members: sparse.csr_array  # (N, m): each row's weight on each unit, with sorted indices
    columns: Floats  # (q, N)
    terms: tuple[Term, ...]

    @property
    def n_units(self) -> int:
        return self.members.shape[1]

    @property
    def spans(self) -> list[slice]:
        """Where each term is among the columns."""
        return spans_of(self.terms)

    @cached_property
    def scales(self) -> list[Floats]:
        """For each term, the triangle R whose R'R is its weighted columns' mean cross-product."""
        squares = with_values(self.members, np.square(self.members.data))
        lengths = np.sqrt(squares @ np.full(self.n_units, 1 / self.members.shape[0]))
        return [tall_triangle(self.columns[span] * lengths) for span in self.spans]

    def in_basis(self, scale: Floats) -> "FactorRows":
        """Return the factor with its columns in the working basis of this triangle."""
        return replace(self, columns=invert(scale).T @ self.columns)

    def effect(self, coefficients: Floats) -> Floats:
        """Return each row's effect (N,), from the units' coefficients (q, m)."""
        return einsum("nq,qn->n", self.members @ coefficients.T, self.columns)


def members_of(codes: Ints, n_units: int) -> sparse.csr_array:
    """Return the members of a factor in which a row has one unit, or none for a code of -1."""
    has_unit = codes >= 0
    starts = np.concatenate([[0], np.cumsum(has_unit)])
    return sparse.csr_array((np.ones(starts[-1]), codes[has_unit], starts), (len(codes), n_units))


def space_of(factors: Sequence[FactorRows]) -> Space:
    """Lay θ out with a block for each term. A block's `level` is the number of its factor."""
    return Space(
        [
            Block(number, scale, term.diagonal)
            for number, factor in enumerate(factors)
            for scale, term in zip(factor.scales, factor.terms, strict=True)
        ]
    )


def by_factor(space: Space, matrices: Sequence[Floats]) -> list[Floats]:
    """Join a matrix for each block into a block-diagonal one for each factor."""
    parts: dict[int, list[Floats]] = {}
    for block, matrix in zip(space.blocks, matrices, strict=True):
        parts.setdefault(block.level, []).append(matrix)
    return [terms[0] if len(terms) == 1 else block_diag(*terms) for terms in parts.values()]


def block_spans(space: Space) -> list[slice]:
    """Return where each block's coefficients are among those of its factor."""
    used: dict[int, int] = {}
    spans = []
    for block in space.blocks:
        start = used.get(block.level, 0)
        used[block.level] = start + len(block.scale)
        spans.append(slice(start, used[block.level]))
    return spans


class RandomDesign:
    """The sparse matrix Z. Values for its columns are a list, with (q, m, k) for each factor."""

    def __init__(self, matrices: list[sparse.csr_array], shapes: list[tuple[int, int]]) -> None:
        self._matrices = matrices
        self._transposes = [matrix.T for matrix in matrices]
        self.shapes = shapes

    @classmethod
    def of(cls, factors: Sequence[FactorRows]) -> "RandomDesign":
        """Build Z from each factor's units and columns."""
        matrices = []
        for factor in factors:
            members = factor.members
            by_entry = factor.columns
            if not has_one_each(members):
                by_entry = np.repeat(by_entry, np.diff(members.indptr), axis=1)
            blocks = (by_entry * members.data)[None]
            matrices.append(BlockPattern(members, 1, len(by_entry)).filled(blocks))
        return cls(matrices, [(len(factor.columns), factor.n_units) for factor in factors])

    def first_rows(self, n_rows: int) -> "RandomDesign":
        """Return the first rows of Z, with all its columns."""
        return RandomDesign([matrix[:n_rows] for matrix in self._matrices], self.shapes)

    def of_factor(self, number: int, coefficients: Floats) -> Floats:
        """Multiply one factor's part of Z by its coefficients (q, m, k), giving (N, k)."""
        return self._matrices[number] @ stacked(coefficients)

    def times(self, coefficients: Sequence[Floats]) -> Floats:
        """Multiply Z by every factor's coefficients, giving (N, k)."""
        total = self.of_factor(0, coefficients[0])
        for number in range(1, len(coefficients)):
            total += self.of_factor(number, coefficients[number])
        return total

    def sums(self, values: Floats) -> list[Floats]:
        """Multiply Z' by the rows' values (N, k)."""
        parts = zip(self._transposes, self.shapes, strict=True)
        return [(matrix @ values).reshape(*shape, values.shape[1]) for matrix, shape in parts]


def stacked(values: Floats) -> Floats:
    """Return a factor's values (q, m, k) as a matrix (q·m, k)."""
    return values.reshape(-1, values.shape[-1])


def mix(matrix: Floats, values: Floats) -> Floats:
    """Multiply a matrix (r, q) into the first axis of values (q, ...)."""
    return (matrix @ values.reshape(len(values), -1)).reshape(len(matrix), *values.shape[1:])
