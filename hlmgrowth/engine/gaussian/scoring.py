"""The step that the score and information propose, kept inside the cone of valid Ψ."""

from typing import NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import EPS, Bools, Floats
from hlmgrowth.engine.cone import best_step
from hlmgrowth.engine.gaussian.derivatives import Derivatives
from hlmgrowth.engine.symmetric import compose, congruence, smat, svec

# Keeps the step finite in a direction where the likelihood is flat, as when σ² tends to zero.
_RIDGE = 1e-11
# The observed information is trusted down to this share of the expected.
_LEAST_CURVATURE = 0.02


class Proposal(NamedTuple):
    psi: Floats  # (b, q, q)
    gain: Floats  # (b,): the rise in log-likelihood that the quadratic model predicts
    resolution: Floats  # (b,): the change in log-likelihood from rounding Ψ


def metric(derivatives: Derivatives) -> Floats:
    """L with LL' = ΣS. The information on L'ΨL is close to a multiple of the identity."""
    values, vectors = np.linalg.eigh(derivatives.totals[:, 0])
    return vectors * np.sqrt(np.maximum(values, EPS * values[:, -1:]))[:, None, :]


def _profile_scale(information: Floats) -> Floats:
    edge = information[:, :-1, -1:]
    return information[:, :-1, :-1] - edge * edge.swapaxes(1, 2) / information[:, -1:, -1:]


def propose(psi: Floats, derivatives: Derivatives, newton: Bools) -> Proposal:
    """Fisher's step, or for the replicates marked `newton` that of the observed information."""
    root = metric(derivatives)
    back = congruence(np.linalg.inv(root).swapaxes(1, 2))  # from svec(L'ΨL) to svec(Ψ)
    forth = back.swapaxes(1, 2)
    values, vectors = np.linalg.eigh(forth @ _profile_scale(derivatives.expected()) @ back)
    floor = _RIDGE * np.abs(np.einsum("bij,bjk,bki->b", forth, derivatives.traces[:, 0], back))
    values = np.maximum(values, floor[:, None])
    curvature = compose(values, vectors)
    if newton.any():
        half = np.sqrt(values)[:, None, :]
        white = back @ (vectors / half)
        relative = white.swapaxes(1, 2) @ _profile_scale(derivatives.observed()) @ white
        ratios, axes = np.linalg.eigh(relative)
        observed = compose(np.maximum(np.abs(ratios), _LEAST_CURVATURE), (vectors * half) @ axes)
        curvature[newton] = observed[newton]
    x = svec(root.swapaxes(1, 2) @ psi @ root)
    step, gain = best_step(x, (forth @ derivatives.score[..., None])[..., 0], curvature)
    target = smat((back @ (x + step)[..., None])[..., 0])
    sizes = np.einsum("bii->b", psi) * np.einsum("bii->b", derivatives.totals[:, 0])
    return Proposal(target, gain, 8 * EPS * sizes)
