"""The likelihood of a covariance over visits, from sums within each pattern of attendance.

Without random effects, subjects who were seen at the same visits share their V. So the rows are
read once, and an iteration costs the same for any number of subjects. Arrays are
(..., patterns, n, n) for at most n visits, with zeros for padding.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import Bools, Floats, Ints, complex_step, einsum
from hlmgrowth.engine.gaussian.absorption import Batch, flat
from hlmgrowth.engine.gaussian.batched import Batched
from hlmgrowth.engine.gaussian.derivatives import Derivatives, Detail
from hlmgrowth.engine.gaussian.likelihood import Moments, Point, standardizer
from hlmgrowth.engine.gaussian.problem import LinearProblem
from hlmgrowth.engine.gaussian.whitening import ErrorRows

_MOST_SUMS = 20_000_000  # beyond this many numbers, the subjects are taken one by one


class Patterns(NamedTuple):
    """All that the likelihood needs of the rows."""

    places: ErrorRows  # one row for each distinct coordinate, which is a visit in an arm
    seen_at: Ints  # (patterns, n): into `places`, or -1 for padding
    counts: Ints  # (patterns,): of subjects
    sums: Floats  # (patterns·n·n, k·k): the products of [X y] at each two visits, over the subjects

    @property
    def real(self) -> Bools:
        """Which elements (patterns, n, n) are not padding."""
        return (self.seen_at >= 0)[:, :, None] & (self.seen_at >= 0)[:, None]

    def gather(self, tables: Floats) -> Floats:
        """Take each pattern's block from matrices (..., places, places)."""
        return np.where(self.real, tables[..., self.seen_at[:, :, None], self.seen_at[:, None]], 0)

    def forms(self, matrices: Floats, k: int) -> Floats:
        """Return [X y]'A[X y] (..., k, k), where A is block diagonal with these blocks."""
        leading = matrices.shape[:-3]
        return (matrices.reshape(*leading, -1) @ self.sums).reshape(*leading, k, k)


def _sum_by_pattern(batches: list[Batch], errors: ErrorRows) -> Patterns | None:
    """Reduce the rows, or return None if their patterns are too many."""
    values, examples = np.unique(errors.coordinates[0], return_index=True)
    n = max(batch.columns.shape[1] for batch in batches)
    k = len(batches[0].columns)
    n_subjects = sum(len(batch.subjects) for batch in batches)
    seen_at = np.full((n_subjects, n), -1)
    for batch in batches:
        assert batch.rows is not None and batch.rows.errors is not None
        places = np.searchsorted(values, batch.rows.errors.coordinates[0])
        seen_at[batch.subjects, : len(places)] = np.where(batch.rows.real > 0, places, -1).T
    distinct, pattern, counts = np.unique(seen_at, axis=0, return_inverse=True, return_counts=True)
    if len(distinct) * (n * k) ** 2 > _MOST_SUMS:
        return None
    sums = np.zeros((len(distinct), n, n, k, k))
    for batch in batches:
        size = batch.columns.shape[1]
        in_batch = pattern.ravel()[batch.subjects]
        for number in np.unique(in_batch):
            columns = batch.columns[..., in_batch == number].reshape(k * size, -1)
            products = (columns @ columns.T).reshape(k, size, k, size)
            sums[number, :size, :size] += products.transpose(1, 3, 0, 2)
    return Patterns(errors.take(examples), distinct, counts, sums.reshape(-1, k * k))


@dataclass(frozen=True, eq=False, kw_only=True)
class ByPattern(Batched):
    """The same likelihood as `Batched`. A point's state is each pattern's Π = V⁻¹."""

    patterns: Patterns

    def _covariance(self, alpha: Floats) -> Floats:
        """Return V (places, places). Only the elements that some pattern has mean anything."""
        assert self.errors is not None
        places = self.patterns.places
        sd = np.exp(places.log_variance(self.errors, alpha) / 2)
        correlation = self.errors.correlate(
            alpha[: self.errors.n_correlation],
            places.coordinates[..., None],
            places.coordinates[:, None],
        )
        return sd[:, None] * correlation * sd

    def _factorize(self, theta: Floats) -> tuple[Floats, Floats, Any]:
        patterns = self.patterns
        unit = np.eye(patterns.seen_at.shape[1])
        with np.errstate(all="ignore"):  # a trial far out may overflow, and is then rejected
            blocks = np.where(patterns.real, patterns.gather(self._covariance(theta[0])), unit)
            try:
                factor = np.linalg.cholesky(blocks)
                inverse = np.linalg.inv(factor)
            except np.linalg.LinAlgError:
                factor = inverse = np.full_like(blocks, np.nan)
            precision = (inverse.swapaxes(1, 2) @ inverse) * patterns.real
            log_det = 2 * patterns.counts @ np.log(einsum("pii->pi", factor)).sum(axis=1)
            gram = patterns.forms(precision, self.n_fixed + 1)
        if not (np.isfinite(log_det) and np.isfinite(gram).all()):
            return np.full_like(self.within, np.nan), np.array([np.nan]), None
        return gram[None], np.array([log_det]), precision

    def _operators(self, point: Point) -> tuple[Floats, Floats]:
        """Return ΠVₐ and ΠVₐΠ for each element of α."""
        slopes = complex_step(self._covariance, point.theta[0])
        one_sided = point.state @ self.patterns.gather(slopes)
        return one_sided, one_sided @ point.state

    def _differentiate(self, point: Point, standardize: Floats, detail: Detail) -> Derivatives:
        patterns = self.patterns
        u = standardize[0]
        one_sided, two_sided = self._operators(point)
        trace = einsum("apii->ap", one_sided) @ patterns.counts
        slopes = u.T @ patterns.forms(two_sided, len(u)) @ u
        traces = np.zeros((3, len(trace), len(trace)))
        if detail != "score":
            transposed = one_sided.swapaxes(2, 3)
            traces[0] = _inner(one_sided * patterns.counts[:, None, None], transposed)
            for number, columns in ((1, u[:, :-1]), (2, u[:, -1:])):
                moments = patterns.sums @ (columns @ columns.T).ravel()
                traces[number] = _inner(two_sided, transposed @ moments.reshape(point.state.shape))
        no_effects: list[Floats] = [np.zeros((1, 0, 0))]
        return Derivatives(self.reml, self.dof, no_effects, trace[None], traces[None], slopes[None])

    def blended_products(self, point: Point, blend: Floats) -> Floats:
        one_sided, two_sided = self._operators(point)
        blended = (one_sided @ np.tensordot(blend, two_sided, 1)).sum(axis=0)
        u = standardizer(point.root, point.sigma2)[0, :, :-1]
        return u.T @ self.patterns.forms(blended, len(u)) @ u

    def moments(self, point: Point, standardize: Floats, level: int) -> dict[int, Moments]:
        return {}


def _inner(left: Floats, right: Floats) -> Floats:
    """Return the sums (a, b) of the products of all elements of two stacks of blocks."""
    return flat(flat(left)) @ flat(flat(right)).T


class PatternProblem(LinearProblem):
    """A problem without random effects or weights, whose variances follow one coordinate."""

    @cached_property
    def _patterns(self) -> Patterns | None:
        assert self.raw is not None and self.raw.errors is not None
        return _sum_by_pattern(self._raw_batches, self.raw.errors)

    def batched(self, reml: bool, raw: bool = False) -> Batched:
        if raw or self._patterns is None:
            return super().batched(reml, raw)
        shared = self._shared(reml)
        shared["within"] = np.zeros_like(shared["within"])
        return ByPattern(
            batches=[], errors=self.errors, school_weights=None, patterns=self._patterns, **shared
        )
