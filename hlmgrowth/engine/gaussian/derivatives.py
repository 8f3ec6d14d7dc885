"""Score and information in θ and φ = log σ².

Vₐ is the derivative of V in θₐ. H is V⁻¹X with X orthonormal under V⁻¹, and d is V⁻¹r/σ.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from hlmgrowth.engine.arrays import Floats, einsum

# The score is always exact. The information is exact, approximate, or not to be used.
Detail = Literal["exact", "rough", "score"]


@dataclass(frozen=True, eq=False)
class Derivatives:
    """The sums from which the score and both kinds of information follow, for b replicates."""

    reml: bool
    dof: Floats  # (b,)
    precisions: list[Floats]  # (b, q, q) for each block: the sum of its groups' Z'V⁻¹Z
    trace: Floats  # (b, n): tr(V⁻¹Vₐ)
    traces: Floats  # (b, 3, n, n): tr(VₐV⁻¹V_b A) for A = V⁻¹, HH' and dd'
    slopes: Floats  # (b, n, P + 1, P + 1): [H d]'Vₐ[H d]
    # (n, n): what V's second derivatives add to the observed information
    bend: Floats | float = 0.0

    def restricted(self, embedding: Floats | None) -> "Derivatives":
        """Return the derivatives in θ, from these in the full coordinates."""
        if embedding is None:
            return self
        return replace(
            self,
            trace=self.trace @ embedding,
            traces=embedding.T @ self.traces @ embedding,
            slopes=einsum("bnij,nk->bkij", self.slopes, embedding, optimize=True),
        )

    @property
    def fixed_slopes(self) -> Floats:
        """The derivative (b, n, P, P) of cov(γ̂) in θ, in a basis where cov(γ̂) is I."""
        return self.slopes[..., :-1, :-1]

    @cached_property
    def score(self) -> Floats:
        """The score (b, n) for θ, at fixed φ."""
        return (self.slopes[..., -1, -1] - self._expected_square(self.reml)) / 2

    def _expected_square(self, reml: bool) -> Floats:
        """Return the expectation (b, n) of d'Vₐd."""
        return self.trace - einsum("bnii->bn", self.fixed_slopes) if reml else self.trace

    def _expected_theta(self, reml: bool) -> Floats:
        """Return the expected information (b, n, n) on θ at fixed φ."""
        if not reml:
            return self.traces[:, 0] / 2
        b, n, size, _ = self.fixed_slopes.shape
        flat = self.fixed_slopes.reshape(b, n, size * size)
        return (self.traces[:, 0] + flat @ flat.swapaxes(1, 2)) / 2 - self.traces[:, 1]

    def expected(self, reml: bool | None = None) -> Floats:
        """Return the expected information (b, n + 1, n + 1) on θ and φ."""
        reml = self.reml if reml is None else reml
        n_fixed = self.slopes.shape[-1] - 1
        dof = self.dof
        if self.reml and not reml:
            dof = dof + n_fixed
        elif reml and not self.reml:
            dof = dof - n_fixed
        return bordered(self._expected_theta(reml), self._expected_square(reml) / 2, dof / 2)

    def observed(self, profiled: bool = True) -> Floats:
        """Return minus the Hessian (b, n + 1, n + 1), with γ profiled out or held fixed.

        The last element takes σ² to be at its optimum.
        """
        theta = self.traces[:, 2] - self._expected_theta(self.reml) + self.bend
        if profiled:
            cross = self.slopes[..., :-1, -1]
            theta = theta - cross @ cross.swapaxes(1, 2)
        return bordered(theta, self.slopes[..., -1, -1] / 2, self.dof / 2)


def bordered(body: Floats, edge: Floats, corner: Floats) -> Floats:
    """Return the symmetric matrices that have `body` with one more row and column."""
    b, n = edge.shape
    out = np.empty((b, n + 1, n + 1))
    out[:, :n, :n] = body
    out[:, n, n] = corner
    out[:, :n, n] = edge
    out[:, n, :n] = edge
    return out
