"""The likelihood of two levels with one Ψ and independent, equal errors, for many replicates.

`Batched` gives the same numbers. Here every derivative has a closed form in each group's
S = Z'V⁻¹Z, K = Z'HH'Z and Z'dd'Z, which is several times faster.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, chunks, einsum
from hlmgrowth.engine.gaussian.conditioning import Columns
from hlmgrowth.engine.gaussian.derivatives import Derivatives, Detail
from hlmgrowth.engine.gaussian.likelihood import LARGE, Likelihood, Moments, Point, whitener
from hlmgrowth.engine.symmetric import sandwich, svec, units
from hlmgrowth.engine.threads import sum_blocks

_DWARFS = 10  # times


@dataclass(frozen=True, eq=False, kw_only=True)
class Plain(Likelihood):
    """The likelihood of b replicates, computed from each group's reduced rows."""

    z: Floats  # (q, q, m)
    columns: Floats | Columns  # (b, q, P + 1, m): Qᵢ'[Xᵢ yᵢ] in the working basis
    weights: Floats | None = None  # (b, m): how many times each group counts
    gathers: bool = False  # whether to sum for the rough derivatives while evaluating

    @property
    def large(self) -> bool:
        return self.z.shape[-1] > LARGE * (self.n_fixed + 1)

    def take(self, replicates: Ints) -> Self:
        changed: dict[str, Any] = {}
        for name in ("columns", "within", "nobs", "weights"):
            values = getattr(self, name)
            # An array with one replicate is shared by all.
            if isinstance(values, np.ndarray) and len(values) not in (1, len(replicates)):
                changed[name] = values[replicates]
        return replace(self, **changed) if changed else self

    def with_rough_derivatives(self) -> Self:
        return replace(self, gathers=True)

    def first_point(self, theta: Floats) -> tuple[Point, Derivatives | None]:
        """Save a large problem a pass, if its information dwarfs what a rough pass leaves out.

        In a direction of unit length that is at most P/λ², for the least eigenvalue λ of Ψ.
        """
        if not self.large or not len(theta) or self.space.embedding is not None:
            return super().first_point(theta)
        point = self.with_rough_derivatives().evaluate(theta[None])
        if not np.isfinite(point.llf[0]):
            return point, None
        rough = self.differentiate(point, detail="rough")
        (information,) = rough.expected(reml=True)
        with_sigma2 = information[:-1, -1]
        on_psi = information[:-1, :-1] - np.outer(with_sigma2, with_sigma2) / information[-1, -1]
        (psi,) = self.space.psis(theta)
        margin = np.linalg.eigvalsh(on_psi)[0] * np.linalg.eigvalsh(psi)[0] ** 2
        return point, rough if margin > _DWARFS * (self.n_fixed + 1) else None

    def _parts(self, b: int) -> Iterator[slice]:
        q, _, m = self.z.shape
        return chunks(m, b * q * max(self.n_fixed + 1, q))

    def _columns(self, part: slice) -> Floats:
        if isinstance(self.columns, Columns):
            return self.columns.of(part)[None]
        return self.columns[..., part]

    def _weigh(self, values: Floats, part: slice) -> Floats:
        """Multiply values (b, ..., groups) by their groups' weights."""
        if self.weights is None:
            return values
        return values * self.weights[(slice(None), *[None] * (values.ndim - 2), part)]

    def _factorize(self, theta: Floats) -> tuple[Floats, Floats, Floats | list[Floats]]:
        """Return [X y]'V⁻¹[X y] without `within`, log|V|, and what the derivatives can reuse.

        That is the groups' whiteners if they are stored, or else the rough `_derivative_sums`.
        """
        b = len(theta)
        (psi,) = self.space.psis(theta)
        gather = self.gathers and b == 1
        # With `Columns` memory is short, so the whiteners are made again instead of stored.
        store = not gather and not isinstance(self.columns, Columns)
        whiteners = np.empty((b, *self.z.shape) if store else (b, 0))

        def sums(part: slice) -> tuple[Floats, ...]:
            j = whitener(self.z[..., part], psi)
            if store:
                whiteners[..., part] = j
            columns = self._columns(part)
            white = stacks.product(j, columns)
            gram = stacks.total_products(self._weigh(white, part), white).sum(axis=1)
            log_det = -2 * self._weigh(np.log(stacks.diagonal(j).prod(axis=1)), part).sum(axis=1)
            if not gather:
                return gram, log_det
            return gram, log_det, *self._derivative_sums(part, j, columns, None)

        gram, log_det, *gathered = sum_blocks(sums, self._parts(b))
        return gram, log_det, gathered if gather else whiteners

    def _whiteners(self, point: Point, psi: Floats, part: slice) -> Floats:
        if isinstance(point.state, np.ndarray) and point.state.ndim > 2:
            return point.state[..., part]
        return whitener(self.z[..., part], psi)

    def _terms(
        self, part: slice, j: Floats, columns: Floats, standardize: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return a run of groups' Z'[H d], and (b, 3, q, q, groups) of S, K and Z'dd'Z.

        Without `standardize`, the first is Z'V⁻¹[X y], and the second holds only S.
        """
        white_z = stacks.transpose(stacks.product(j, self.z[..., part]))
        if standardize is not None:
            columns = stacks.times(columns, standardize)
        hd = stacks.product(stacks.product(white_z, j), columns)
        factors = [white_z] if standardize is None else [white_z, hd[:, :, :-1], hd[:, :, -1:]]
        moments = np.empty((len(j), len(factors), *j.shape[1:]))
        for k, factor in enumerate(factors):
            einsum("bikm,bjkm->bijm", factor, factor, out=moments[:, k])
        return hd, moments

    def _derivative_sums(
        self, part: slice, j: Floats, columns: Floats, standardize: Floats | None
    ) -> tuple[Floats, ...]:
        """Sum over a run of groups: S, its products with the moments, and those of Z'[H d]."""
        hd, moments = self._terms(part, j, columns, standardize)
        b, q, width, size = hd.shape
        depth = moments.shape[1] * q * q
        weighted = self._weigh(moments, part)
        s = moments[:, 0].reshape(b, q * q, size)
        products = np.zeros((b, 3 * q * q, q * q))
        products[:, :depth] = stacks.total_products(weighted.reshape(b, depth, size), s)
        flat = hd.reshape(b, q * width, size)
        gram = stacks.total_products(self._weigh(flat, part), flat)
        return weighted[:, 0].sum(axis=-1), products, gram

    def _differentiate(self, point: Point, standardize: Floats, detail: Detail) -> Derivatives:
        """Return the derivatives.

        A rough pass leaves out the traces with K and dd', which are of relative size P/m.
        """
        rough = detail != "exact"
        b = len(point.theta)
        q = len(self.z)
        width = self.n_fixed + 1
        (psi,) = self.space.psis(point.theta)

        def sums(part: slice) -> tuple[Floats, ...]:
            j = self._whiteners(point, psi, part)
            columns = self._columns(part)
            return self._derivative_sums(part, j, columns, None if rough else standardize)

        if rough and isinstance(point.state, list):
            precision, products, gram = point.state
        else:
            precision, products, gram = sum_blocks(sums, self._parts(b))
        by_pair = gram.reshape(b, q, width, q, width).swapaxes(2, 3).reshape(b, q * q, width**2)
        slopes = (units(q) @ by_pair).reshape(b, len(units(q)), width, width)
        if rough:
            slopes = standardize.swapaxes(1, 2)[:, None] @ slopes @ standardize[:, None]
        traces = sandwich(products.reshape(b, 3, q, q, q, q))
        return Derivatives(self.reml, self.dof, [precision], svec(precision), traces, slopes)

    def moments(self, point: Point, standardize: Floats, level: int) -> dict[int, Moments]:
        (psi,) = self.space.psis(point.theta)

        def sums(part: slice) -> Moments:
            j = self._whiteners(point, psi, part)
            (moments,) = self._terms(part, j, self._columns(part), standardize)[1]
            z = self.z[..., part]
            g = np.tensordot([-1.0, 1.0 if self.reml else 0.0, 1.0], moments, 1)
            weights = self._weigh(np.ones((1, z.shape[-1])), part)[0]
            return Moments.from_groups(stacks.product(stacks.transpose(z), z), g, weights)

        return {0: Moments(*sum_blocks(sums, self._parts(len(point.theta))))}
