"""The EM algorithm of Bryk & Raudenbush (1987, appendix), for ML and REML.

Write u = Λv with Var(v) = σ²I and Ψ = ΛΛ'. The missing data are v, and under REML also γ, with a
flat prior. Plain EM crawls near a boundary, so two devices speed it up without letting the
likelihood fall: the M step also re-estimates Λ by regression (parameter expansion; Liu, Rubin & Wu
1998), and every two steps are extrapolated (Varadhan & Roland 2008).
"""

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.derivatives import differentiate, group_terms
from hlmgrowth.engine.gaussian.likelihood import Blocks, Point, evaluate, standardizer
from hlmgrowth.engine.gaussian.scoring import propose
from hlmgrowth.engine.gaussian.search import Search, rounding_error
from hlmgrowth.engine.symmetric import compose

MAXITER = 5000
# The predicted gain costs as much as a step, so it is looked at only when steps rise this little.
_SLOW = 1e-3
_ONLY, _YES = np.array([0]), np.array([True])


def em_step(
    blocks: Blocks, point: Point, factor: Floats, sigma2: float, reml: bool, expand: bool = True
) -> tuple[Floats, float]:
    """One E and M step from Ψ = factor·factor' and σ², to the new factor and σ².

    `point` is the likelihood at that Ψ. Without `expand` these are the paper's A10 and A11.
    """
    q, groups, nobs = len(factor), blocks.n_groups[0], blocks.nobs[0]
    # E(vᵢvᵢ' | y)/σ² = I + Λ'GᵢΛ, where Gᵢ = dd' + K - S, without K under ML.
    signs = np.array([-1.0, reml, 1.0])
    g_total, zz_total, products = np.zeros((q, q)), np.zeros((q, q)), np.zeros((q * q, q * q))
    standardize = standardizer(point.root, np.array([sigma2]))
    for part, _, moments in group_terms(blocks, point, standardize):
        g = (signs @ moments[0].reshape(3, -1)).reshape(1, q * q, -1)
        z = blocks.z[..., part]
        zz = stacks.product(stacks.transpose(z), z).reshape(1, q * q, -1)
        weighted = blocks.weigh(zz, part)[0]
        g_total += blocks.weigh(g, part).sum(axis=-1).reshape(q, q)
        zz_total += weighted.sum(axis=-1).reshape(q, q)
        products += weighted @ g[0].T
    excess = factor.T @ g_total @ factor
    # E(e'e | y)/σ², for the level-1 errors e.
    errors = nobs + point.root[0, -1, -1] ** 2 / sigma2 - blocks.dof(reml)[0] - np.trace(excess)
    if expand:
        # Regress e on Zv: Σ Z'Z Δ E(vv') = Σ E(Z'e v').
        tensor = factor.T @ products.reshape(q, q, q, q) @ factor
        tensor += zz_total[:, :, None, None] * np.eye(q)
        right = (g_total @ factor).ravel()
        change = np.linalg.lstsq(tensor.swapaxes(1, 2).reshape(q * q, q * q), right, rcond=None)[0]
        errors -= change @ right
        factor = factor + change.reshape(q, q)
    shrinkage = errors / nobs
    values, vectors = np.linalg.eigh(np.eye(q) + excess / groups)
    spread = compose(np.sqrt(np.maximum(values, 0) / shrinkage), vectors)
    return factor @ spread, sigma2 * shrinkage


def expectation_maximization(
    blocks: Blocks, point: Point, reml: bool, maxiter: int, tol: float
) -> Search:
    """Climb from a positive definite Ψ, for one replicate. γ and σ² are profiled between steps."""

    def at(factor: Floats) -> Point:
        return evaluate(blocks, (factor @ factor.T)[None], reml)

    def step(factor: Floats, point: Point) -> tuple[Floats, Point]:
        factor = em_step(blocks, point, factor, point.sigma2[0], reml)[0]
        return factor, at(factor)

    search = Search.starting_at(point)
    factor = np.linalg.cholesky(point.psi[0])
    reach = 4.0
    for _ in range(maxiter):
        before, origin = point.llf[0], factor
        middle, point = step(origin, point)
        if not np.isfinite(point.llf[0]):
            break
        factor, point = step(middle, point)
        velocity, bend = middle - origin, factor - 2 * middle + origin
        stride = min(float(np.linalg.norm(velocity) / (np.linalg.norm(bend) + 1e-300)), reach)
        if stride > 1:
            far = origin + 2 * stride * velocity + stride**2 * bend
            far_point = at(far)
            if np.isfinite(far_point.llf[0]):
                far, far_point = step(far, far_point)
            if far_point.llf[0] >= point.llf[0]:
                factor, point, reach = far, far_point, max(reach, 4 * stride)
            else:
                reach = max(stride / 4, 2.0)
        if not np.isfinite(point.llf[0]):
            break
        if point.llf[0] >= search.llf[0]:  # it is lower only by rounding
            search.move(_ONLY, point, _YES)
        if point.llf[0] - before < _SLOW:
            proposal = propose(point.psi, differentiate(blocks, point, reml), _YES)
            if search.judge(_ONLY, proposal.gain, proposal.resolution, tol)[0]:
                _settle(blocks, search, proposal.psi[0], reml)
                break
        if blocks.runaway(point.psi)[0]:
            break
    return search


def _settle(blocks: Blocks, search: Search, target: Floats, reml: bool) -> None:
    """EM nears a boundary without reaching it: zero the eigenvalues that vanish at the optimum."""
    limits = np.linalg.eigvalsh(target)
    values, vectors = np.linalg.eigh(search.psi[0])
    vanishing = limits < 1e-3 * values
    if vanishing.any():
        point = evaluate(blocks, compose(np.where(vanishing, 0, values), vectors)[None], reml)
        search.move(_ONLY, point, point.llf >= search.llf - rounding_error(blocks, search.llf))
