"""The EM algorithm of Bryk & Raudenbush (1987, appendix), for ML and REML.

Write u = Λv with Var(v) = σ²I and Ψ = ΛΛ'. The missing data are v, and under REML also γ, with a
flat prior. Plain EM crawls near a boundary, so two devices speed it up without letting the
likelihood fall: the M step also re-estimates Λ by regression (parameter expansion), and every two
steps are extrapolated. Each level has its own E and M step, and α a conditional step of scoring.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.likelihood import Likelihood, Moments, Point, standardizer
from hlmgrowth.engine.gaussian.scoring import damping, on_theta, propose
from hlmgrowth.engine.gaussian.search import Search, rounding_error
from hlmgrowth.engine.space import Space
from hlmgrowth.engine.symmetric import compose

MAXITER = 5000
# The predicted gain costs as much as a step, so it is looked at only when steps rise this little.
_SLOW = 1e-3
_ONLY, _YES = np.array([0]), np.array([True])


class Step(NamedTuple):
    factors: list[Floats]  # a square root of each cone's matrix
    sigma2: float


def em_step(
    likelihood: Likelihood, point: Point, start: Step, level: int = 0, expand: bool = True
) -> Step:
    """One E and M step for a level. Without `expand` these are the paper's A10 and A11.

    `point` is the likelihood at the factors of `start`.
    """
    space, factors = likelihood.space, list(start.factors)
    standardize = standardizer(point.root, np.array([start.sigma2]))
    # E(e'e | y)/σ² for the level-1 errors e, once each block's part is taken off.
    errors = likelihood.nobs[0] + point.root[0, -1, -1] ** 2 / start.sigma2 - likelihood.dof[0]
    for block, moments in likelihood.moments(point, standardize, level).items():
        own = [i for i, cone in enumerate(space.cones) if cone.block == block]
        root = space.root(start.factors, block)
        errors -= np.trace(root.T @ moments.g @ root)
        changes, explained = _regress(space, own, root, moments)
        errors -= expand * explained
        for i, change in zip(own, changes, strict=True):
            part = space.cones[i].loading @ factors[i]
            excess = part.T @ moments.g @ part / moments.n_groups
            values, vectors = np.linalg.eigh(np.eye(len(excess)) + excess)
            spread = compose(np.sqrt(np.maximum(values, 0)), vectors)
            factors[i] = (factors[i] + expand * change) @ spread
    if likelihood.sigma2 is not None or space.blocks[-1].level:
        return Step(factors, start.sigma2)  # a conditional step, with σ² as it is
    shrinkage = errors / likelihood.nobs[0]
    return Step([factor / np.sqrt(shrinkage) for factor in factors], start.sigma2 * shrinkage)


def _regress(
    space: Space, own: list[int], root: Floats, moments: Moments
) -> tuple[list[Floats], float]:
    """Regress e on Zv, by Σ Z'Z Δ E(vv') = Σ E(Z'e v'): each cone's Δ, and what they explain."""
    q = len(root)
    tensor = root.T @ moments.products.reshape(q, q, q, q) @ root
    tensor += moments.zz[:, :, None, None] * np.eye(q)
    loadings = [space.cones[i].loading for i in own]
    sizes = [loading.shape[1] for loading in loadings]
    # From the cones' Δ to that of Λ, both column by column.
    allowed = block_diag(*(np.kron(np.eye(loading.shape[1]), loading) for loading in loadings))
    system = allowed.T @ tensor.transpose(2, 0, 3, 1).reshape(q * q, q * q) @ allowed
    right = allowed.T @ (moments.g @ root).T.ravel()
    change = np.linalg.lstsq(system, right, rcond=None)[0]
    pieces = np.split(change, np.cumsum(np.square(sizes))[:-1])
    return [x.reshape(n, n).T for x, n in zip(pieces, sizes, strict=True)], float(change @ right)


def _alpha_step(likelihood: Likelihood, point: Point) -> Point:
    derivatives, free = likelihood.differentiate(point), likelihood.space.free
    information = on_theta(likelihood, derivatives.expected())[0, free, free]
    information += np.diag(damping(likelihood.space, derivatives)[0] + 1e-300)
    step = np.zeros_like(point.theta)
    step[0, free] = np.linalg.solve(information, derivatives.score[0, free])
    for halvings in range(12):
        if (trial := likelihood.evaluate(point.theta + step / 2**halvings)).llf[0] >= point.llf[0]:
            return trial
    return point


def expectation_maximization(
    likelihood: Likelihood, point: Point, maxiter: int, tol: float
) -> Search:
    """Climb from positive definite Ψ, for one replicate. γ and σ² are profiled between steps."""
    space = likelihood.space
    sizes = [cone.loading.shape[1] for cone in space.cones]
    levels = sorted({space.blocks[cone.block].level for cone in space.cones})

    def join(factors: list[Floats], point: Point) -> Floats:
        return np.concatenate([*(factor.ravel() for factor in factors), point.theta[0, space.free]])

    def split(x: Floats) -> tuple[list[Floats], Floats]:
        *pieces, alpha = np.split(x, np.cumsum(np.square(sizes), dtype=int))
        return [piece.reshape(n, n) for piece, n in zip(pieces, sizes, strict=True)], alpha

    def step(x: Floats, point: Point) -> tuple[Floats, Point]:
        factors, alpha = split(x)
        for level in levels:
            if np.isfinite(point.llf[0]):
                factors = em_step(likelihood, point, Step(factors, point.sigma2[0]), level).factors
                point = likelihood.evaluate(space.from_factors(factors, alpha)[None])
        if space.n_free and np.isfinite(point.llf[0]):
            point = _alpha_step(likelihood, point)
        return join(factors, point), point

    search, reach = Search.starting_at(point), 4.0
    x = join([np.linalg.cholesky(matrix) for matrix in space.matrices(point.theta[0])], point)
    for _ in range(maxiter):
        before, origin = point.llf[0], x
        middle, point = step(origin, point)
        x, point = step(middle, point)
        velocity, bend = middle - origin, x - 2 * middle + origin
        stride = min(float(np.linalg.norm(velocity) / (np.linalg.norm(bend) + 1e-300)), reach)
        if stride > 1:
            far: Floats = origin + 2 * stride * velocity + stride**2 * bend
            far, far_point = step(far, likelihood.evaluate(space.from_factors(*split(far))[None]))
            if far_point.llf[0] >= point.llf[0]:
                x, point, reach = far, far_point, max(reach, 4 * stride)
            else:
                reach = max(stride / 4, 2.0)
        if not np.isfinite(point.llf[0]):
            break
        if point.llf[0] >= search.llf[0]:  # it is lower only by rounding
            search.move(_ONLY, point, _YES)
        if point.llf[0] - before < _SLOW:
            proposal = propose(likelihood, point.theta, likelihood.differentiate(point), _YES)
            if search.judge(_ONLY, proposal, tol)[0]:
                _settle(likelihood, search, proposal.theta[0])
                break
        if likelihood.runaway(point.theta)[0]:
            break
    return search


def _settle(likelihood: Likelihood, search: Search, target: Floats) -> None:
    """EM nears a boundary without reaching it: zero the eigenvalues that vanish at the optimum."""
    space, theta, settled, any_vanish = likelihood.space, search.theta[0], [], False
    for matrix, limit in zip(space.matrices(theta), space.matrices(target), strict=True):
        values, vectors = np.linalg.eigh(matrix)
        vanishing = np.linalg.eigvalsh(limit) < 1e-3 * values
        settled.append(compose(np.where(vanishing, 0, values), vectors))
        any_vanish |= bool(vanishing.any())
    if any_vanish:
        point = likelihood.evaluate(space.join(settled, theta[space.free])[None])
        search.move(_ONLY, point, point.llf >= search.llf - rounding_error(likelihood, search.llf))
