"""The sums behind the derivatives of `Batched`, in one pass over the subjects.

Taking EE' from an inverse covariance Π changes tr(ΠVₐΠV_b) by

    -2 tr(E'VₐΠV_bE) + tr(E'VₐE · E'V_bE),

and that one rule serves the subjects' F and the schools' E. Each Vₐ is only ever applied to a few
columns, so nothing is quadratic in the size of a subject or a school.
"""

from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.gaussian.absorption import Batch, Schools, Subjects, flat, inner, mix
from hlmgrowth.engine.gaussian.derivatives import Detail
from hlmgrowth.engine.space import Space
from hlmgrowth.engine.symmetric import pairs, sandwich, svec, units


class SchoolTerms(NamedTuple):
    """What each school adds to the derivatives. U is its random columns."""

    mixing: Floats  # (k + rank + q, q, schools): ΠU times these is [H d] less its own part, E, V⁻¹U
    precision: Floats  # (q, q, schools): U'V⁻¹U
    hd: Floats  # (k, q, schools): U'[H d]
    rank: int
    weights: Floats

    @classmethod
    def from_sums(cls, schools: Schools, standardize: Floats, weights: Floats) -> "SchoolTerms":
        """Derive the terms from the schools' sums, with [X y] standardized."""
        variance = stacks.product(schools.root, stacks.transpose(schools.root))
        cross = stacks.transpose(stacks.times(schools.cross, standardize))
        kept = -stacks.product(variance, schools.precision)
        stacks.diagonal(kept)[...] += 1
        parts = [-stacks.product(cross, variance), *map(stacks.transpose, (schools.root, kept))]
        precision = stacks.product(schools.precision, kept)
        hd = stacks.product(cross, kept)
        return cls(np.concatenate(parts), precision, hd, schools.root.shape[1], weights)


def _apply_units(z: Floats, vectors: Floats) -> Floats:
    """Return ZEₐv (columns, n, rows, m) for each unit matrix Eₐ and vectors v (columns, q, m)."""
    out = np.empty((len(vectors), len(units(len(z))), z.shape[1], vectors.shape[2]))
    for a, (i, j) in enumerate(zip(*pairs(len(z)), strict=True)):
        if i == j:
            np.multiply(vectors[:, i, None], z[i], out=out[:, a])
        else:
            einsum("inm,cim->cnm", z[[i, j]] * 0.5**0.5, vectors[:, [j, i]], out=out[:, a])
    return out


def unit_forms(vectors: Floats, weighted: Floats) -> Floats:
    """Return Σ A'EₐA (n, k, k) over the groups, for A given as (k, q, m)."""
    k, q, m = vectors.shape
    gram = (weighted.reshape(k * q, m) @ vectors.reshape(k * q, m).T).reshape(k, q, k, q)
    return svec(gram.swapaxes(1, 2)).transpose(2, 0, 1)


def _pair_traces(precision: Floats, weighted: Floats) -> Floats:
    """Return Σ tr(EₐSE_bS) (n, n) over the groups, where S is a group's precision."""
    q, _, m = precision.shape
    return sandwich(
        (weighted.reshape(q * q, m) @ precision.reshape(q * q, m).T).reshape(q, q, q, q)
    )


def _gram(left: Floats, right: Floats) -> Floats:
    """Return the cross-products (columns, n, n) of two arrays (columns, n, any, m)."""
    return flat(left) @ flat(right).swapaxes(-1, -2)


class Traces:
    """Running sums for the fields of `Derivatives`, in the full coordinates.

    Only "exact" has the traces with HH' and dd', and "score" has none of second order in α.
    """

    def __init__(
        self,
        space: Space,
        size: int,
        schools: SchoolTerms | None,
        detail: Detail,
        blend: Floats | None,
    ) -> None:
        self._spans = space.spans
        self._schools = schools
        self._detail = detail
        self._blend = blend
        self._k = size + 1
        n = space.spans[-1].stop
        # The columns are [H d E V⁻¹U]. Each Vₐ is applied to those from `_first` on.
        self._first = 0 if detail == "exact" else self._k
        self._rank = 0 if schools is None else schools.rank
        self.precisions = [np.zeros_like(block.scale) for block in space.blocks]
        self.trace = np.zeros(n)
        self.traces = np.zeros((3, n, n))
        self.slopes = np.zeros((n, size + 1, size + 1))
        self.blended = np.zeros((size, size))
        if schools is not None:  # [E V⁻¹U]'Vₐ times those columns, for each school
            columns = len(schools.mixing)
            count = len(schools.weights)
            self._by_school = np.zeros((columns - self._first, n, columns - self._k, count))

    def add_subjects(self, batch: Batch, subjects: Subjects, solved: Floats) -> None:
        """Add one batch's part of every sum. `solved` is its rows of [H d E V⁻¹U]."""
        z = subjects.z
        k = self._k
        span = self._spans[batch.arm]
        used = self._k + self._rank
        solved_z = subjects.solve(z)
        on_z = inner(z, solved)
        precision = inner(z, solved_z)
        weighted = batch.weigh(precision)
        self.precisions[batch.arm] += weighted.sum(axis=-1)
        self.trace[span] += svec(weighted.sum(axis=-1))
        self.traces[0, span, span] += _pair_traces(precision, weighted)
        self.slopes[span] += unit_forms(on_z[:k], batch.weigh(on_z[:k]))
        which = np.arange(span.start, span.stop)
        products = _apply_units(z, on_z[self._first :])
        solved_products = _apply_units(solved_z, on_z[self._first : used])
        if subjects.whitener is not None:
            touched = self._spans[-1].start + subjects.whitener.touched
            more = self._add_errors(batch, subjects, solved, solved_z, touched)[self._first :]
            which = np.concatenate([which, touched])
            products = np.concatenate([products, more], axis=1)
            more = subjects.solve(more[: len(solved_products)])
            solved_products = np.concatenate([solved_products, more], axis=1)
        self._add_products(which, batch.weigh(products[: len(solved_products)]), solved_products)
        if self._schools is not None:
            schools, sums = batch.by_school(inner(solved[k:], products))
            self._by_school[:, which[:, None], :, schools] += sums.transpose(1, 3, 0, 2)

    def _add_errors(
        self, batch: Batch, subjects: Subjects, solved: Floats, solved_z: Floats, touched: Ints
    ) -> Floats:
        """Add the sums under Π that involve α, and return each Ωₐ times `solved`."""
        assert subjects.whitener is not None
        f = subjects.f
        k = self._k
        span = self._spans[batch.arm]
        action = subjects.whitener.differentiate(np.concatenate([solved, f, solved_z]))
        products, on_f, on_z = np.split(action.products, [len(solved), len(solved) + len(f)])
        products = np.ascontiguousarray(products)
        small = inner(f, on_f)
        self.trace[touched] += batch.weigh(action.trace - einsum("iaim->am", small)).sum(axis=1)
        forms = flat(products[:k]) @ flat(batch.weigh(solved[:k])).T
        self.slopes[touched] += forms.swapaxes(0, 1)
        if self._detail != "score":
            self.traces[0][np.ix_(touched, touched)] += sum(
                sign * _gram(batch.weigh(part), part).sum(axis=0)
                for sign, part in ((1, action.elements[None]), (-2, on_f), (1, small))
            )
            cross = svec(batch.weigh(inner(solved_z, on_z)).sum(axis=-1).swapaxes(0, 1))
            self.traces[0][touched, span] += cross
            self.traces[0][span, touched] += cross.T
        return products

    def _add_products(self, which: Ints, left: Floats, right: Floats) -> None:
        """Add a part of Y'VₐV⁻¹V_bY, for the columns Y from `_first` to the end of d or of E."""
        size = self._k - 1
        square = np.ix_(which, which)
        by_column = _gram(left, right)
        self.traces[0][square] -= 2 * by_column[self._k - self._first :].sum(axis=0)
        if self._detail != "exact":
            return
        self.traces[1][square] += by_column[:size].sum(axis=0)
        self.traces[2][square] += by_column[size]
        if self._blend is not None:
            blended = self._blend[square] @ flat(right[:size])
            self.blended += flat(flat(left[:size])) @ flat(blended).T

    def add_schools(self) -> None:
        """Add the schools' part of every sum, once all the subjects have been added."""
        schools = self._schools
        if schools is None:
            return
        k = self._k - self._first
        rank = self._rank
        span = self._spans[-2]
        weights = schools.weights
        on_e = self._by_school[:, :, :rank]
        on_u = self._by_school[:, :, rank:]
        small = on_e[k : k + rank]
        self.precisions[-1] += schools.precision @ weights
        self.trace -= einsum("iaim->am", small) @ weights
        self.trace[span] = svec(self.precisions[-1])
        self.slopes[span] = unit_forms(schools.hd, schools.hd * weights)
        cross = svec((on_u[k + rank :] @ weights).swapaxes(0, 1))
        self.traces[0] += _gram(small * weights, small).sum(axis=0)
        self.traces[0, :, span] += cross
        self.traces[0, span] += cross.T
        self.traces[0, span, span] = _pair_traces(schools.precision, schools.precision * weights)
        if self._detail != "exact":
            return
        unit_products = np.zeros_like(on_u[:k])
        unit_products[:, span] = _apply_units(np.eye(len(schools.precision))[..., None], schools.hd)
        left = np.concatenate([-on_e[:k], on_u[:k], unit_products], axis=2) * weights
        right = np.concatenate(
            [on_e[:k], unit_products, on_u[:k] + mix(schools.precision, unit_products)], axis=2
        )
        self._add_products(np.arange(len(self.trace)), left, right)
