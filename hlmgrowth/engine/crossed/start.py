"""A start for a large linear model, from the moments of its absorbed factor alone."""

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.crossed.problem import CrossedProblem
from hlmgrowth.engine.gaussian.conditioning import psi_from_moments

_MANY_UNITS = 2000
_HUGE_PSI = 1e6  # which shrinks no unit's own regression, yet needs none to have full rank
_TRUSTED_PSI = 1e3  # past which even that shrinkage distorts the level-1 variance


def moment_start(problem: CrossedProblem) -> Floats | None:
    """Return a θ whose absorbed factor has the spread of its units' own regressions.

    It is None unless that factor has one unstructured Ψ, and many units with rows to spare.
    """
    space = problem.space
    absorbed = problem.structure.pattern.absorbed
    cones = [k for k, cone in enumerate(space.cones) if space.blocks[cone.block].level == absorbed]
    if absorbed is None or len(cones) > 1 or problem.factors[absorbed].n_units < _MANY_UNITS:
        return None
    squares = problem.structure.products.absorbed  # each unit's Z'Z
    sums = problem.column_sums[absorbed][..., -1]  # and its Z'r, for the OLS residuals r
    q, _, m = squares.shape
    whitener, _ = stacks.ridge_root(_HUGE_PSI * squares)
    spare_rows = problem.nobs - q * m + np.square(whitener).sum()
    explained = _HUGE_PSI * np.square(stacks.apply(whitener, sums)).sum()
    within = np.square(problem.columns[:, -1]).sum() - explained
    if spare_rows < m or not within > 0:
        return None
    sigma2 = within / spare_rows
    weights = 1 / (1 + squares.trace() / q)
    s = (squares * weights).reshape(q * q, m)
    d = sums * weights / np.sqrt(sigma2)
    excess = d @ d.T - (s @ weights).reshape(q, q)
    psi = psi_from_moments(s @ s.T, excess, problem.nobs / m)
    if not np.trace(psi) < _TRUSTED_PSI:
        return None
    matrices = list(space.matrices(problem.start))
    matrices[cones[0]] = psi
    return space.join(matrices, np.empty(0))
