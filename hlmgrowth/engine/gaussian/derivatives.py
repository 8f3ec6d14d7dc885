"""Score and information in θ and φ = log σ².

Vₐ is the derivative of V in θₐ. H is V⁻¹X with X orthonormal under V⁻¹, and d is V⁻¹r/σ.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from hlmgrowth.engine.arrays import Floats

# The score is always exact. The information is exact, approximate, or not to be used.
Detail = Literal["exact", "rough", "score"]


@dataclass(frozen=True, eq=False)
class Derivatives:
    reml: bool
    dof: Floats  # (b,)
    precisions: list[Floats]  # (b, q, q) for each block: the sum of its groups' Z'V⁻¹Z
    trace: Floats  # (b, n): tr(V⁻¹Vₐ)
    traces: Floats  # (b, 3, n, n): tr(VₐV⁻¹V_b A) for A = V⁻¹, HH' and dd'
    slopes: Floats  # (b, n, P + 1, P + 1): [H d]'Vₐ[H d]
    bend: Floats | float = (
        0.0  # (n, n): what V's second derivatives add to the observed information
    )

    def restricted(self, embedding: Floats | None) -> "Derivatives":
        if embedding is None:
            return self
        return replace(
            self,
            trace=self.trace @ embedding,
            traces=embedding.T @ self.traces @ embedding,
            slopes=np.einsum("bnij,nk->bkij", self.slopes, embedding, optimize=True),
        )

    @property
    def fixed_slopes(self) -> Floats:
        """(b, n, P, P): the derivative in θ of cov(γ̂), where that is the identity."""
        return self.slopes[..., :-1, :-1]

    @cached_property
    def score(self) -> Floats:
        """(b, n), at fixed φ."""
        return (self.slopes[..., -1, -1] - self._expected_square(self.reml)) / 2

    def _expected_square(self, reml: bool) -> Floats:
        return self.trace - np.einsum("bnii->bn", self.fixed_slopes) if reml else self.trace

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
        return _bordered(self._expected_theta(reml), self._expected_square(reml) / 2, dof / 2)

    def observed(self, profiled: bool = True) -> Floats:
        """(b, n + 1, n + 1): minus the Hessian, with γ profiled out or held fixed.

        The last element takes σ² to be at its optimum.
        """
        theta = self.traces[:, 2] - self._expected_theta(self.reml) + self.bend
        if profiled:
            cross = self.slopes[..., :-1, -1]
            theta = theta - cross @ cross.swapaxes(1, 2)
        return _bordered(theta, self.slopes[..., -1, -1] / 2, self.dof / 2)


def _bordered(body: Floats, edge: Floats, corner: Floats) -> Floats:
    b, n = edge.shape
    out = np.empty((b, n + 1, n + 1))
    out[:, :n, :n], out[:, n, n] = body, corner
    out[:, :n, n] = out[:, n, :n] = edge
    return out
