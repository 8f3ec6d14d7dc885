"""The level-1 errors of rows to fill, given those of the observed rows, for many draws at once.

Rows are sorted by subject and time. Errors have unit variance here, and arrays are (D, rows, ...).
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import Bools, Floats, Ints, einsum
from hlmgrowth.errors import DataError
from hlmgrowth.formula.limits import MAX_DENSE_ROWS
from hlmgrowth.structures.error_structure import ErrorStructure


class Conditional(ABC):
    """The distribution of the errors under some draws of the correlation's parameters."""

    @abstractmethod
    def whiten(self, values: Floats) -> Floats:
        """Make the observed rows of columns (D, N, k) independent. The other rows become zero."""

    @abstractmethod
    def complete(self, errors: Floats, normals: Floats) -> Floats:
        """Return errors (D, N) with those of unobserved rows drawn, from their `normals` (D, N)."""


class Arrangement(ABC):
    """What can be worked out from the rows' times before any parameter is drawn."""

    cells: int  # about how many numbers one draw takes

    def valid(self, alpha: Floats) -> Bools:
        """Tell for each draw (D, n) whether every subject's correlation matrix is possible."""
        return np.ones(len(alpha), bool)

    @abstractmethod
    def given(self, alpha: Floats) -> Conditional:
        """Return the distribution under these draws of α."""


def arrange(
    structure: ErrorStructure | None, coordinates: Floats, subjects: Ints, observed: Bools
) -> Arrangement:
    """Choose the quickest exact method for a structure."""
    if structure is None or structure.correlation is None:
        return _Independent(observed)
    if structure.block:  # errors are correlated only on one occasion, which stands for a subject
        occasions, outcomes = np.divmod(coordinates, structure.block)
        codes = np.unique(occasions[0], return_inverse=True)[1]
        return _Patterns(structure, outcomes, codes, observed)
    if structure.markov:
        return _Series(structure, coordinates, subjects, observed)
    return _Patterns(structure, coordinates, subjects, observed)


def _correlations(structure: ErrorStructure, alpha: Floats, a: Floats, b: Floats) -> Floats:
    """Return the correlations (D, pairs) of the rows at the coordinates a and b (d, pairs)."""
    return np.array(
        [structure.correlate(draw, a, b) for draw in alpha[:, : structure.n_correlation]]
    )


class _Independent(Arrangement, Conditional):
    """Uncorrelated errors, of which the observed ones say nothing about the rest."""

    def __init__(self, observed: Bools) -> None:
        self._observed = observed
        self.cells = len(observed)

    def given(self, alpha: Floats) -> Conditional:
        return self

    def whiten(self, values: Floats) -> Floats:
        return np.where(self._observed[:, None], values, 0.0)

    def complete(self, errors: Floats, normals: Floats) -> Floats:
        return np.where(self._observed, errors, normals)


class _Series(Arrangement):
    """Markov errors, for which a row depends only on its nearest known neighbours."""

    def __init__(
        self, structure: ErrorStructure, coordinates: Floats, subjects: Ints, observed: Bools
    ) -> None:
        self._structure = structure
        self._coordinates = coordinates
        self.observed = observed
        self.cells = 4 * len(observed)
        rows = np.arange(len(observed))
        last_observed = np.maximum.accumulate(np.where(observed, rows, -1))
        next_observed = np.minimum.accumulate(np.where(observed, rows, len(rows))[::-1])[::-1]
        # An observed row follows the observed one before it, and a missing row whichever is before.
        before = np.where(observed, np.append(-1, last_observed[:-1]), rows - 1)
        neighbours = np.array([before, next_observed])
        self.neighbours = np.clip(neighbours, 0, len(rows) - 1)
        self._exist = (self.neighbours == neighbours) & (subjects[self.neighbours] == subjects)
        rank_in_gap = rows - np.maximum(last_observed, np.searchsorted(subjects, subjects) - 1)
        by_rank = np.argsort(rank_in_gap, kind="stable")
        self.rounds = np.split(by_rank, np.cumsum(np.bincount(rank_in_gap))[:-1])[1:]

    def given(self, alpha: Floats) -> Conditional:
        here = self._coordinates[:, None]
        links = _correlations(self._structure, alpha, here, self._coordinates[:, self.neighbours])
        return _LinkedSeries(self, np.where(self._exist, links, 0.0))


class _LinkedSeries(Conditional):
    """Markov errors at some draws of their correlation."""

    def __init__(self, series: _Series, links: Floats) -> None:
        self._series = series
        self._links = links  # (D, 2, N): each row's correlation with its two neighbours

    def whiten(self, values: Floats) -> Floats:
        observed = self._series.observed[:, None]
        known = np.where(observed, values, 0.0)
        rho = self._links[:, 0, :, None]
        innovations = known - rho * known[:, self._series.neighbours[0]]
        return np.where(observed, innovations / np.sqrt(1 - rho**2), 0.0)

    def complete(self, errors: Floats, normals: Floats) -> Floats:
        """Draw each gap from its start, given the row before and the next observed one."""
        errors = np.where(self._series.observed, errors, 0.0)
        for rows in self._series.rounds:
            before, after = self._series.neighbours[:, rows]
            a = self._links[:, 0, rows]
            b = self._links[:, 1, rows]
            determinant = 1 - (a * b) ** 2
            pull = a * (1 - b**2) * errors[:, before] + b * (1 - a**2) * errors[:, after]
            spread = np.sqrt((1 - a**2) * (1 - b**2) / determinant)
            errors[:, rows] = pull / determinant + spread * normals[:, rows]
        return errors


class _Batch(NamedTuple):
    """Subjects with as many rows, and as many observed ones, as each other."""

    rows: Ints  # (m, n), the observed ones first
    n_observed: int
    pattern: Ints  # (m,): which set of times each subject has
    pairs: Ints  # (patterns, n, n): the place of each two rows among all distinct pairs of times


class _Patterns(Arrangement):
    """Any correlation, through a Cholesky factor for each distinct set of times."""

    def __init__(
        self, structure: ErrorStructure, coordinates: Floats, subjects: Ints, observed: Bools
    ) -> None:
        self._structure = structure
        sizes = np.bincount(subjects)
        if sizes.max() > MAX_DENSE_ROWS:
            raise DataError(
                f"A subject has {sizes.max()} rows with those to fill, and the limit for this "
                f"correlation is {MAX_DENSE_ROWS}. hg.AR1 and hg.CAR1 have no limit."
            )
        places, times = np.unique(coordinates, axis=1, return_inverse=True)
        times = times.ravel()
        order = np.lexsort([~observed, subjects])
        starts = np.cumsum(sizes) - sizes
        shapes = np.column_stack([sizes, np.bincount(subjects[observed], minlength=len(sizes))])
        batches = []
        for shape in np.unique(shapes, axis=0):
            rows = order[starts[(shapes == shape).all(axis=1), None] + np.arange(shape[0])]
            patterns, pattern = np.unique(times[rows], axis=0, return_inverse=True)
            pairs = patterns[:, :, None] * places.shape[1] + patterns[:, None]
            batches.append(_Batch(rows, int(shape[1]), pattern.ravel(), pairs))
        keys = np.unique(np.concatenate([batch.pairs.ravel() for batch in batches]))
        self._batches = [x._replace(pairs=np.searchsorted(keys, x.pairs)) for x in batches]
        self._ends = [places[:, end] for end in np.divmod(keys, places.shape[1])]
        self.cells = int(np.square(sizes).sum())

    def valid(self, alpha: Floats) -> Bools:
        correlations = _correlations(self._structure, alpha, *self._ends)
        valid = np.isfinite(correlations.sum(axis=1))
        correlations = np.nan_to_num(correlations)
        for batch in self._batches:
            matrices = correlations[:, batch.pairs]
            try:
                np.linalg.cholesky(matrices)
            except np.linalg.LinAlgError:  # which does not say for which draws
                valid &= np.linalg.eigvalsh(matrices).min(axis=(1, 2)) > 1e-12
        return valid

    def given(self, alpha: Floats) -> Conditional:
        correlations = _correlations(self._structure, alpha, *self._ends)
        factors = [np.linalg.cholesky(correlations[:, batch.pairs]) for batch in self._batches]
        return _FactoredPatterns(self._batches, factors)


class _FactoredPatterns(Conditional):
    """Each pattern's Cholesky factor, at some draws of the correlation."""

    def __init__(self, batches: list[_Batch], factors: list[Floats]) -> None:
        self._parts = list(zip(batches, factors, strict=True))

    def whiten(self, values: Floats) -> Floats:
        white = np.zeros_like(values)
        for batch, factor in self._parts:
            rows = batch.rows[:, : batch.n_observed]
            white[:, rows] = _forward_solve(factor, batch.pattern, values[:, rows])
        return white

    def complete(self, errors: Floats, normals: Floats) -> Floats:
        """Colour the observed rows' innovations and the new normals together."""
        errors = errors.copy()
        for batch, factor in self._parts:
            observed, missing = np.split(batch.rows, [batch.n_observed], axis=1)
            if not missing.size:
                continue
            known = _forward_solve(factor, batch.pattern, errors[:, observed, None])[..., 0]
            innovations = np.concatenate([known, normals[:, missing]], axis=2)
            last_rows = factor[:, batch.pattern, batch.n_observed :]
            errors[:, missing] = einsum("dmij,dmj->dmi", last_rows, innovations)
        return errors


def _forward_solve(factor: Floats, pattern: Ints, values: Floats) -> Floats:
    """Solve each subject's lower triangle, or the first rows of it, for values (D, m, n, k)."""
    solved = np.empty_like(values)
    for i in range(values.shape[2]):
        row = factor[:, pattern, i, : i + 1]
        earlier = einsum("dmj,dmjk->dmk", row[..., :i], solved[:, :, :i])
        solved[:, :, i] = (values[:, :, i] - earlier) / row[..., i:]
    return solved
