"""Score and information in θ = svec(Ψ) and φ = log σ², from the reduced blocks.

For group i let S = Z'V⁻¹Z, H = Z'V⁻¹X with X orthonormal under V⁻¹, K = HH' and d = Z'V⁻¹r/σ.
Every derivative is a sum over groups of products of these.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.likelihood import Blocks, Point, standardizer
from hlmgrowth.engine.symmetric import sandwich, smat, svec, units


class GroupTerms(NamedTuple):
    part: slice
    hd: Floats  # (b, q, P + 1, groups): H, then d
    moments: Floats  # (b, 3, q, q, groups): S, K and dd'


def group_terms(blocks: Blocks, point: Point, standardize: Floats) -> Iterator[GroupTerms]:
    for part in blocks.parts(len(point.psi)):
        j = point.whitener[..., part]
        white_z = stacks.transpose(stacks.product(j, blocks.z[..., part]))
        hd = stacks.product(
            stacks.product(white_z, j), stacks.times(blocks.columns[..., part], standardize)
        )
        moments = np.empty((len(j), 3, *j.shape[1:]))
        for k, factor in enumerate((white_z, hd[:, :, :-1], hd[:, :, -1:])):
            np.einsum("bikm,bjkm->bijm", factor, factor, out=moments[:, k])
        yield GroupTerms(part, hd, moments)


@dataclass(frozen=True, eq=False)
class Derivatives:
    reml: bool
    dof: Floats  # (b,)
    totals: Floats  # (b, 3, q, q): the sums of S, K and dd'
    traces: Floats  # (b, 3, n, n): the sums of tr(Eₐ S E_b A) for A = S, K and dd'
    slopes: Floats  # (b, n, P + 1, P + 1): the sum of [H d]'Eₐ[H d]

    @property
    def fixed_slopes(self) -> Floats:
        """(b, n, P, P): the derivative in θ of cov(γ̂), where that is the identity."""
        return self.slopes[..., :-1, :-1]

    @cached_property
    def score(self) -> Floats:
        """(b, n), at fixed φ."""
        return (svec(self.totals[:, 2]) - self._expected_dd(self.reml)) / 2

    def _expected_dd(self, reml: bool) -> Floats:
        return svec(self.totals[:, 0] - reml * self.totals[:, 1])

    def _expected_theta(self, reml: bool) -> Floats:
        if not reml:
            return self.traces[:, 0] / 2
        b, n, size, _ = self.fixed_slopes.shape
        flat = self.fixed_slopes.reshape(b, n, size * size)
        return (self.traces[:, 0] + flat @ flat.swapaxes(1, 2)) / 2 - self.traces[:, 1]

    def expected(self, reml: bool | None = None) -> Floats:
        """(b, n + 1, n + 1): the expected information on θ and φ."""
        reml = self.reml if reml is None else reml
        dof = self.dof + (self.slopes.shape[-1] - 1) * (self.reml - reml)
        return _bordered(self._expected_theta(reml), self._expected_dd(reml) / 2, dof / 2)

    def observed(self, profiled: bool = True) -> Floats:
        """(b, n + 1, n + 1): minus the Hessian, with γ profiled out or held fixed.

        The last element takes σ² to be at its optimum.
        """
        theta = self.traces[:, 2] - self._expected_theta(self.reml)
        if profiled:
            cross = self.slopes[..., :-1, -1]
            theta = theta - cross @ cross.swapaxes(1, 2)
        return _bordered(theta, svec(self.totals[:, 2]) / 2, self.dof / 2)


def _bordered(body: Floats, edge: Floats, corner: Floats) -> Floats:
    b, n = edge.shape
    out = np.empty((b, n + 1, n + 1))
    out[:, :n, :n], out[:, n, n] = body, corner
    out[:, :n, n] = out[:, n, :n] = edge
    return out


def differentiate(
    blocks: Blocks, point: Point, reml: bool, standardize: Floats | None = None
) -> Derivatives:
    """At the profiled γ and σ², unless `standardize` says how to form the residual."""
    if standardize is None:
        standardize = standardizer(point.root, point.sigma2)
    b, q, _ = point.psi.shape
    width = blocks.n_fixed + 1
    totals = np.zeros((b, 3, q, q))
    products = np.zeros((b, 3 * q * q, q * q))
    gram = np.zeros((b, q * width, q * width))
    for part, hd, moments in group_terms(blocks, point, standardize):
        size = hd.shape[-1]
        weighted = blocks.weigh(moments, part)
        totals += weighted.sum(axis=-1)
        s = moments[:, 0].reshape(b, q * q, size)
        products += weighted.reshape(b, 3 * q * q, size) @ s.swapaxes(1, 2)
        flat = hd.reshape(b, q * width, size)
        gram += blocks.weigh(flat, part) @ flat.swapaxes(1, 2)
    traces = sandwich(products.reshape(b, 3, q, q, q, q))
    return Derivatives(reml, blocks.dof(reml), totals, traces, _slopes(gram, q, width))


def _slopes(gram: Floats, q: int, width: int) -> Floats:
    b = len(gram)
    by_pair = gram.reshape(b, q, width, q, width).swapaxes(2, 3).reshape(b, q * q, width * width)
    return (units(q) @ by_pair).reshape(b, len(units(q)), width, width)


def differentiate_roughly(blocks: Blocks, point: Point, reml: bool) -> Derivatives:
    """The exact score at half the cost, with an expected information that is off by about P/m.

    The traces with K and dd' are left at zero, so there is no observed information.
    """
    b, q, _ = point.psi.shape
    width = blocks.n_fixed + 1
    totals, products = np.zeros((b, 3, q, q)), np.zeros((b, 3, q * q, q * q))
    gram = np.zeros((b, q * width, q * width))
    for part in blocks.parts(b):
        j = point.whitener[..., part]
        white_z = stacks.transpose(stacks.product(j, blocks.z[..., part]))
        s = stacks.product(white_z, stacks.transpose(white_z)).reshape(b, q * q, -1)
        flat = stacks.product(stacks.product(white_z, j), blocks.columns[..., part])
        flat = flat.reshape(b, q * width, -1)
        weighted = blocks.weigh(s, part)
        totals[:, 0] += weighted.sum(axis=-1).reshape(b, q, q)
        products[:, 0] += weighted @ s.swapaxes(1, 2)
        gram += blocks.weigh(flat, part) @ flat.swapaxes(1, 2)
    u = standardizer(point.root, point.sigma2)[:, None]
    slopes = u.swapaxes(2, 3) @ _slopes(gram, q, width) @ u
    diagonals = np.einsum("bnii->bin", slopes)
    totals[:, 1], totals[:, 2] = smat(diagonals[:, :-1].sum(axis=1)), smat(diagonals[:, -1])
    traces = sandwich(products.reshape(b, 3, q, q, q, q))
    return Derivatives(reml, blocks.dof(reml), totals, traces, slopes)
