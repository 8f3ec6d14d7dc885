"""The log-likelihood, with γ and σ² profiled out, as the fitters see it.

V stands for the covariance of all rows in units of σ². Everything follows from log|V| and
[X y]'V⁻¹[X y], so a subclass supplies those two and their derivatives. Arrays have a leading axis
of b replicates.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Bools, Floats, Ints
from hlmgrowth.engine.gaussian.derivatives import Derivatives, Detail
from hlmgrowth.engine.space import Space
from hlmgrowth.engine.triangles import cholesky

LARGE = 1000  # subjects for each fixed effect


@dataclass(frozen=True, eq=False)
class Point:
    """The likelihood of b replicates, each at its own θ."""

    theta: Floats  # (b, n)
    state: Any  # the factorizations that the derivatives reuse
    root: Floats  # (b, P + 1, P + 1): the lower Cholesky factor of [X y]'V⁻¹[X y]
    log_det: Floats  # (b,): log|V|, plus log|X'V⁻¹X| under REML
    sigma2: Floats  # (b,)
    llf: Floats  # (b,): NaN where V or X'V⁻¹X is not positive definite

    def take(self, kept: Bools) -> "Point":
        """Return the point of the replicates that are `kept`."""
        return self if kept.all() else Point(*(field[kept] for field in vars(self).values()))


class Moments(NamedTuple):
    """What an EM step needs of one block's groups, where E(vv' | y)/σ² = I + Λ'GΛ for u = Λv."""

    n_groups: float
    g: Floats  # (q, q): ΣG
    zz: Floats  # (q, q): ΣZ'Z
    products: Floats  # (q², q²): Σ vec(Z'Z)vec(G)'

    @classmethod
    def from_groups(cls, zz: Floats, g: Floats, weights: Floats) -> "Moments":
        """Sum the groups' Z'Z and G, both (q, q, m), with their weights."""
        q, _, m = zz.shape
        products = (zz * weights).reshape(q * q, m) @ g.reshape(q * q, m).T
        return cls(float(weights.sum()), g @ weights, zz @ weights, products)

    @classmethod
    def total(cls, parts: list["Moments"]) -> "Moments":
        return cls._make(map(sum, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood(ABC):
    """The ML or REML log-likelihood of a linear model, as a function of θ."""

    space: Space
    reml: bool
    within: Floats  # (b, P + 1, P + 1): weighted cross-products of rows that θ does not touch
    nobs: Floats  # (b,), weighted; here and above, one replicate may stand for all
    log_jacobian: float  # log|X'V⁻¹X| in the data's units less that in the working basis
    sigma2: float | None = None  # if it is not estimated
    ceiling: float = np.inf  # past this trace of Ψ, σ² is heading for zero and the search ends

    @property
    def n_fixed(self) -> int:
        return self.within.shape[-1] - 1

    @property
    def dof(self) -> Floats:
        """The divisor (b,) of the estimate of σ²: N, less P under REML."""
        return self.nobs - self.n_fixed if self.reml else self.nobs

    @property
    def large(self) -> bool:
        """Whether a pass over the groups costs enough to be worth saving."""
        return False

    def runaway(self, theta: Floats, margin: float = 1.0) -> Bools:
        """Tell for each replicate whether the trace of Ψ is past `margin` times the ceiling."""
        return self.space.trace(theta) > margin * self.ceiling

    def take(self, replicates: Ints) -> Self:
        """Return the likelihood of these replicates alone."""
        return self

    def with_rough_derivatives(self) -> Self:
        """Return a likelihood that may gather the rough derivatives in the pass that evaluates."""
        return self

    def first_point(self, theta: Floats) -> tuple[Point, Derivatives | None]:
        """Evaluate at θ (n,), with any rough derivatives that prove the variances identified."""
        return self.evaluate(theta[None]), None

    @abstractmethod
    def _factorize(self, theta: Floats) -> tuple[Floats, Floats, Any]:
        """Return [X y]'V⁻¹[X y] without `within`, log|V|, and the factorizations behind them."""

    @abstractmethod
    def _differentiate(self, point: Point, standardize: Floats, detail: Detail) -> Derivatives:
        """Return the derivatives in the full coordinates of `space`."""

    def moments(self, point: Point, standardize: Floats, level: int) -> dict[int, Moments]:
        """Return what an EM step needs for each block of a level, with one replicate."""
        raise NotImplementedError(f"{type(self).__name__} is not fitted by EM.")

    def evaluate(self, theta: Floats) -> Point:
        """Return the point at θ (b, n), with γ and σ² profiled out."""
        gram, log_det, state = self._factorize(theta)
        root = cholesky(gram + self.within)
        pivots = np.diagonal(root, axis1=1, axis2=2)
        if self.reml:
            log_det = log_det + 2 * np.log(pivots[:, :-1]).sum(axis=1) + self.log_jacobian
        squares = pivots[:, -1] ** 2
        sigma2 = squares / self.dof if self.sigma2 is None else np.full_like(squares, self.sigma2)
        llf = self.value(log_det, squares, sigma2)
        llf[self.runaway(theta, margin=100)] = np.nan  # rounding would be all that is left
        return Point(theta, state, root, log_det, sigma2, llf)

    def value(self, log_det: Floats, squares: Floats, sigma2: Floats) -> Floats:
        """Return the log-likelihood at any σ², and at any γ through `squares` = r'V⁻¹r."""
        return -(self.dof * np.log(2 * np.pi * sigma2) + squares / sigma2 + log_det) / 2

    def differentiate(
        self, point: Point, standardize: Floats | None = None, detail: Detail = "exact"
    ) -> Derivatives:
        """Differentiate at the profiled γ and σ², or at the residual that `standardize` forms."""
        if standardize is None:
            standardize = standardizer(point.root, point.sigma2)
        return self._differentiate(point, standardize, detail).restricted(self.space.embedding)

    def curved(
        self, point: Point, derivatives: Derivatives, residual: Floats | None = None
    ) -> Derivatives:
        """Return the derivatives with what V's second derivatives add, their `bend`.

        γ is profiled out, or else held where [X y]·`residual` is r/σ.
        """
        return derivatives


def standardizer(root: Floats, sigma2: Floats) -> Floats:
    """Return U such that [X y]U is X made orthonormal under V⁻¹, then the GLS residual over σ."""
    u = np.linalg.inv(root.swapaxes(-1, -2))
    u[..., -1] *= (root[..., -1, -1] / np.sqrt(sigma2))[..., None]
    return u


def whitener(z: Floats, psi: Floats) -> Floats:
    """Return each group's triangle Jᵢ (..., q, q, m), for which Jᵢ'Jᵢ = (RᵢΨRᵢ' + I)⁻¹."""
    covariance = stacks.product(stacks.times(z, psi), stacks.transpose(z))
    stacks.diagonal(covariance)[...] += 1
    return stacks.inverse_root(covariance)
