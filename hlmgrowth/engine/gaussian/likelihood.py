"""The log-likelihood, with γ and σ² profiled out, for b replicates at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Bools, Floats, Ints, chunks
from hlmgrowth.engine.triangles import cholesky


@dataclass(frozen=True, eq=False)
class Blocks:
    """Reduced data in the working bases. A replicate axis of length one serves all replicates."""

    z: Floats  # (q, q, m)
    columns: Floats  # (b, q, P + 1, m): Qᵢ'[Xᵢ yᵢ]
    within: Floats  # (b, P + 1, P + 1): cross-products of the remainder, weighted already
    nobs: Floats  # (b,), weighted already
    log_jacobian: float  # log|X'V⁻¹X| in the data's units less that in the working basis
    weights: Floats | None = None  # (b, m): how many times each group counts
    ceiling: float = np.inf  # past this trace of Ψ, σ² is heading for zero and the search ends

    @property
    def n_fixed(self) -> int:
        return self.columns.shape[2] - 1

    @property
    def n_groups(self) -> Floats:
        if self.weights is None:
            return np.array([float(self.z.shape[-1])])
        return self.weights.sum(axis=-1)

    def dof(self, reml: bool) -> Floats:
        return self.nobs - self.n_fixed * reml

    def runaway(self, psi: Floats, margin: float = 1.0) -> Bools:
        return np.einsum("bii->b", psi) > margin * self.ceiling

    def take(self, replicates: Ints) -> "Blocks":
        def pick(a: Floats) -> Floats:
            return a if len(a) in (1, len(replicates)) else a[replicates]

        weights = None if self.weights is None else pick(self.weights)
        shared = (pick(self.columns), pick(self.within), pick(self.nobs))
        return Blocks(self.z, *shared, self.log_jacobian, weights, self.ceiling)

    def parts(self, b: int) -> Iterator[slice]:
        q, _, m = self.z.shape
        return chunks(m, b * q * max(self.n_fixed + 1, q))

    def weigh(self, values: Floats, part: slice) -> Floats:
        """Values (b, ..., groups) times their groups' weights."""
        if self.weights is None:
            return values
        return values * self.weights[(slice(None), *[None] * (values.ndim - 2), part)]


@dataclass(frozen=True, eq=False)
class Point:
    """The likelihood at Ψ. V stands for ZΨZ' + I, the covariance in units of σ²."""

    psi: Floats  # (b, q, q)
    whitener: Floats  # (b, q, q, m): Jᵢ with Jᵢ'Jᵢ = (RᵢΨRᵢ' + I)⁻¹
    root: Floats  # (b, P + 1, P + 1): the lower Cholesky factor of [X y]'V⁻¹[X y]
    log_det: Floats  # (b,): log|V|, plus log|X'V⁻¹X| under REML
    sigma2: Floats  # (b,)
    llf: Floats  # (b,): NaN where V or X'V⁻¹X is not positive definite

    def take(self, kept: Bools) -> "Point":
        return self if kept.all() else Point(*(field[kept] for field in vars(self).values()))


def whitener(z: Floats, psi: Floats) -> Floats:
    covariance = stacks.product(stacks.times(z, psi), stacks.transpose(z))
    stacks.diagonal(covariance)[...] += 1
    return stacks.inverse_root(covariance)


def evaluate(blocks: Blocks, psi: Floats, reml: bool) -> Point:
    b = len(psi)
    whiteners = np.empty((b, *blocks.z.shape))
    gram = np.zeros((b, 1, 1)) + blocks.within
    log_det = np.zeros(b)
    for part in blocks.parts(b):
        whiteners[..., part] = j = whitener(blocks.z[..., part], psi)
        white = stacks.product(j, blocks.columns[..., part])
        gram += (blocks.weigh(white, part) @ white.swapaxes(-1, -2)).sum(axis=1)
        log_det -= 2 * blocks.weigh(np.log(stacks.diagonal(j).prod(axis=1)), part).sum(axis=1)
    root = cholesky(gram)
    pivots = np.diagonal(root, axis1=1, axis2=2)
    if reml:
        log_det += 2 * np.log(pivots[:, :-1]).sum(axis=1) + blocks.log_jacobian
    dof = blocks.dof(reml)
    sigma2 = pivots[:, -1] ** 2 / dof
    llf = -(dof * (np.log(2 * np.pi * sigma2) + 1) + log_det) / 2
    llf[blocks.runaway(psi, margin=100)] = np.nan  # rounding would be all that is left
    return Point(psi, whiteners, root, log_det, sigma2, llf)


def standardizer(root: Floats, sigma2: Floats) -> Floats:
    """U such that [X y]U is X made orthonormal under V⁻¹, then the GLS residual over σ."""
    u = np.linalg.inv(root.swapaxes(-1, -2))
    u[..., -1] *= (root[..., -1, -1] / np.sqrt(sigma2))[..., None]
    return u
