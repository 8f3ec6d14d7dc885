"""Each group's random effects given its data, with γ taken as known."""

from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, chunks
from hlmgrowth.engine.gaussian.fit import Fit
from hlmgrowth.engine.gaussian.reduction import Reduction


class Posterior(NamedTuple):
    """In the working basis."""

    mean: Floats  # (q, m)
    root: Floats  # (q, rank, m): F, where the variance is σ²FF'


def posterior(reduction: Reduction, fit: Fit) -> Posterior:
    """FF' = Λ(I + Λ'R'RΛ)⁻¹Λ' for Ψ = ΛΛ', which needs no inverse of Ψ or of R."""
    q, _, m = reduction.z.shape
    residuals = reduction.residuals(fit.params)
    mean, root = np.empty((q, m)), np.empty((q, fit.rank, m))
    for part in chunks(m, q * q):
        loadings = stacks.transpose(stacks.times(reduction.z[..., part], fit.factor))
        precision = stacks.product(loadings, stacks.transpose(loadings))
        stacks.diagonal(precision)[...] += 1
        g = stacks.inverse_root(precision)
        root[..., part] = stacks.transpose(stacks.times(g, fit.factor.T))
        white = stacks.apply(g, stacks.apply(loadings, residuals[:, part]))
        mean[:, part] = stacks.apply(root[..., part], white)
    return Posterior(mean, root)
