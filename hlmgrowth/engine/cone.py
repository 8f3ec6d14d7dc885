"""Maximise a quadratic model over the cone of positive semidefinite matrices."""

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.symmetric import compose, congruence, pairs, smat, svec

_MAX_NEWTON_STEPS = 25


def best_step(x: Floats, gradient: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    """The δ that maximises g'δ - δ'Hδ/2 with x + δ in the cone, and that maximum.

    `x` and `gradient` are svecs (b, n); `curvature` (b, n, n) is positive definite.
    """
    step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
    outside = np.linalg.eigvalsh(smat(x + step))[:, 0] < 0
    if outside.any():
        step[outside] = _step_to_boundary(
            x[outside], gradient[outside], curvature[outside], step[outside]
        )
    return step, _gain(step, gradient, curvature)


def _times(matrix: Floats, vector: Floats) -> Floats:
    return (matrix @ vector[..., None])[..., 0]


def _gain(step: Floats, gradient: Floats, curvature: Floats) -> Floats:
    return (step * (gradient - _times(curvature, step) / 2)).sum(axis=-1)


def _project(u: Floats) -> tuple[Floats, Floats]:
    """The nearest point of the cone, and the Jacobian of that projection."""
    values, vectors = np.linalg.eigh(smat(u))
    kept = np.maximum(values, 0)
    row, column = pairs(values.shape[-1])
    # The divided differences of max(λ, 0), in a form that holds at equal eigenvalues too.
    size = np.abs(values[:, row]) + np.abs(values[:, column])
    slopes = (kept[:, row] + kept[:, column]) / np.where(size > 0, size, 1.0)
    return svec(compose(kept, vectors)), compose(slopes, congruence(vectors))


def _step_to_boundary(x: Floats, gradient: Floats, curvature: Floats, free: Floats) -> Floats:
    """Newton's method on the optimality condition H(Π(u) - x) - g + c(u - Π(u)) = 0.

    Each Π(u) is feasible, and the best is kept. A projected gradient step is among the
    candidates, so the step rises even if Newton's method should cycle.
    """
    n = x.shape[-1]
    trace = np.trace(curvature, axis1=-2, axis2=-1)[:, None]
    c = trace / n
    best = _project(x + gradient / trace)[0] - x
    best_gain = _gain(best, gradient, curvature)
    u = x + free
    for _ in range(_MAX_NEWTON_STEPS):
        point, jacobian = _project(u)
        step = point - x
        gain = _gain(step, gradient, curvature)
        residual = _times(curvature, step) - gradient + c * (u - point)
        better = gain >= best_gain
        best[better], best_gain[better] = step[better], gain[better]
        system = curvature @ jacobian + c[..., None] * (np.eye(n) - jacobian)
        change = np.linalg.solve(system, residual[..., None])[..., 0]
        enough = 1e-6 * np.abs(step).max(axis=-1) + 1e-13 * np.abs(u).max(axis=-1)
        if (np.abs(change).max(axis=-1) <= enough).all():
            break
        u = u - change
    return best
