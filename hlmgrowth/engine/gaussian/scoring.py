"""The step that the score and information propose, kept inside the cones of valid Ψ."""

from typing import NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import EPS, Bools, Floats, einsum
from hlmgrowth.engine.cone import best_step
from hlmgrowth.engine.gaussian.derivatives import Derivatives
from hlmgrowth.engine.gaussian.likelihood import Likelihood
from hlmgrowth.engine.space import Space
from hlmgrowth.engine.symmetric import compose, congruence

# Keeps the step finite in a direction where the likelihood is flat, as when σ² tends to zero.
_RIDGE = 1e-11
# The observed information is trusted down to this share of the expected.
_LEAST_CURVATURE = 0.02
# An element of α moves by about this at most. Its information vanishes faster than its score where
# a correlation tends to zero or one, so without a limit neither step nor gain would ever be small.
_REACH = 2.0
_NO_INFORMATION = 1e-7


class Proposal(NamedTuple):
    """Where the quadratic model of each replicate's likelihood is highest."""

    theta: Floats  # (b, n)
    gain: Floats  # (b,): the rise in log-likelihood that the quadratic model predicts
    resolution: Floats  # (b,): the change in log-likelihood from rounding θ
    flat: Bools  # (b, n_free): the elements of α that have run out to where they do not matter


def standard_basis(
    space: Space, derivatives: Derivatives, damping: Floats
) -> tuple[Floats, Floats]:
    """Return the map (b, n, n) to θ from coordinates whose information is near I, and its inverse.

    For a cone they are L'XL, scaled, where LL' is the sum of its groups' precisions.
    """
    information = derivatives.traces[:, 0] / 2
    back = np.zeros_like(information)
    forth = np.zeros_like(information)
    for block, span, loading, _ in space.cones:
        values, vectors = np.linalg.eigh(loading.T @ derivatives.precisions[block] @ loading)
        floor = EPS * np.abs(values).max(axis=1, keepdims=True)
        lengths = np.sqrt(np.maximum(values, floor))[:, None, :]
        part = congruence(vectors / lengths)
        size = np.sqrt(
            np.abs((part * (information[:, span, span] @ part)).sum(axis=1).mean(axis=1))
        )
        back[:, span, span] = part / size[:, None, None]
        forth[:, span, span] = congruence((vectors * lengths).swapaxes(1, 2)) * size[:, None, None]
    if space.n_free:
        free = np.arange(space.size)[space.free]
        size = np.sqrt(np.abs(information[:, free, free]) + damping + EPS**2)
        back[:, free, free] = 1 / size
        forth[:, free, free] = size
    return back, forth


def on_theta(likelihood: Likelihood, information: Floats) -> Floats:
    """Return the information (b, n, n) on θ alone, with σ² profiled out if it is estimated."""
    if likelihood.sigma2 is not None:
        return information[:, :-1, :-1].copy()
    edge = information[:, :-1, -1:]
    return information[:, :-1, :-1] - edge * edge.swapaxes(1, 2) / information[:, -1:, -1:]


def damping(space: Space, derivatives: Derivatives) -> Floats:
    """Return what to add (b, n_free) to the information on α. It vanishes at the optimum."""
    return np.abs(derivatives.score[:, space.free]) / _REACH


def propose(
    likelihood: Likelihood, theta: Floats, derivatives: Derivatives, newton: Bools
) -> Proposal:
    """Propose Fisher's step, or for replicates marked `newton` that of the observed information."""
    space = likelihood.space
    extra = damping(space, derivatives)
    free = np.arange(space.size)[space.free]
    back, forth = standard_basis(space, derivatives, extra)

    def standard(information: Floats) -> Floats:
        information = on_theta(likelihood, information)
        information[:, free, free] += extra
        return back.swapaxes(1, 2) @ information @ back

    expected = derivatives.expected()
    values, vectors = np.linalg.eigh(standard(expected))
    values = np.maximum(values, _RIDGE)
    curvature = compose(values, vectors)
    if newton.any():
        half = np.sqrt(values)[:, None, :]
        white = vectors / half
        ratios, axes = np.linalg.eigh(
            white.swapaxes(1, 2) @ standard(derivatives.observed()) @ white
        )
        observed = compose(np.maximum(np.abs(ratios), _LEAST_CURVATURE), (vectors * half) @ axes)
        curvature[newton] = observed[newton]
    x = (forth @ theta[..., None])[..., 0]
    gradient = (derivatives.score[:, None] @ back)[:, 0]
    step, gain = best_step(x, gradient, curvature, [cone.span for cone in space.cones])
    sizes = np.zeros(len(theta))
    for psi, precision in zip(space.psis(theta), derivatives.precisions, strict=True):
        sizes += einsum("bii->b", psi) * einsum("bii->b", precision)
    flat = on_theta(likelihood, expected)[:, free, free] < _NO_INFORMATION
    return Proposal((back @ (x + step)[..., None])[..., 0], gain, 8 * EPS * sizes, flat)
