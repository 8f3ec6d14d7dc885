"""The sampling covariance of θ = svec(Ψ) and φ = log σ², also at a boundary."""

import numpy as np
from scipy.linalg import block_diag

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.engine.symmetric import congruence, pairs, smat

_FLAT = 1e-10


def variance_root(solution: Solution) -> Floats:
    """(n + 1, any): A with AA' the inverse of the observed information, γ profiled out.

    At a singular fit Ψ moves only among matrices of its rank. In its eigenbasis these are
    [[D + A, B'], [B, BD⁻¹B']] to second order, and the score on the last block, which is not
    zero there, adds to the curvature in B. Short of the optimum the observed information may be
    indefinite, so the expected one stands in.
    """
    fit, derivatives = solution.fit, solution.derivatives
    q, rank = fit.factor.shape
    vectors, lengths, _ = np.linalg.svd(fit.factor)
    null = vectors[:, rank:]
    slopes, turn = np.linalg.eigh(null.T @ smat(derivatives.score[0]) @ null)
    row, column = pairs(q)
    free = column < rank
    tangent = block_diag(congruence(np.hstack([vectors[:, :rank], null @ turn]))[:, free], 1.0)
    information = (derivatives.observed() if fit.converged else derivatives.expected())[0]
    information = tangent.T @ information @ tangent
    bend = np.append(np.zeros(rank), np.maximum(-slopes, 0))[row[free]] / lengths[column[free]] ** 2
    return tangent @ inverse_root(information + np.diag(np.append(bend, 0.0)))


def inverse_root(information: Floats) -> Floats:
    """A root of the inverse, leaving out directions in which the likelihood is flat."""
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(information)), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(scale[:, None] * information * scale)
    kept = values > _FLAT
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
