"""The likelihood and its derivatives in the data's units: γ, T's lower triangle by columns, σ²."""

from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.derivatives import Derivatives, differentiate
from hlmgrowth.engine.gaussian.fit import Fit
from hlmgrowth.engine.gaussian.likelihood import evaluate, standardizer
from hlmgrowth.engine.gaussian.problem import Problem
from hlmgrowth.engine.symmetric import congruence, pairs, smat, svec
from hlmgrowth.engine.triangles import invert


def pack(fit: Fit) -> Floats:
    return np.concatenate([fit.params, fit.tau[pairs(len(fit.tau))], [fit.sigma2]])


def to_working(scale: Floats) -> Floats:
    """(n, n): from T's lower triangle to its svec in the working basis."""
    row, column = pairs(len(scale))
    return congruence(scale) * np.where(row == column, 1.0, np.sqrt(2))


def unpack_psi(packed: Floats, scale: Floats) -> Floats:
    matrix = to_working(scale)
    return smat(matrix @ packed[-1 - len(matrix) : -1]) / packed[-1]


def variance_jacobian(psi: Floats, sigma2: float, scale: Floats) -> Floats:
    """(n + 1, n + 1): the derivative of θ and φ in T's lower triangle and σ²."""
    jacobian = block_diag(to_working(scale), 1.0)
    jacobian[:-1, -1] = -svec(psi)
    return jacobian / sigma2


class PackedLikelihood:
    """The likelihood at one parameter vector with σ² > 0. Nothing is profiled out."""

    def __init__(self, problem: Problem, scale: Floats, packed: Floats, reml: bool) -> None:
        self._blocks, self._scale, self._reml = problem.blocks, scale, reml
        size = problem.blocks.n_fixed
        self._sigma2 = float(packed[-1])
        self._point = evaluate(problem.blocks, unpack_psi(packed, scale)[None], reml)
        to_data = invert(problem.transform)
        self._contrast = to_data @ np.append(-packed[:size], 1.0) / np.sqrt(self._sigma2)
        root = self._point.root[0]
        self._residual = root.T @ self._contrast  # r/σ, in coordinates orthonormal under V⁻¹
        self._fixed = root[:size, :size].T @ to_data[:size, :size] / np.sqrt(self._sigma2)
        self._dof = float(problem.blocks.dof(reml)[0])

    @property
    def value(self) -> float:
        """Minus infinity where some group's covariance is not positive definite."""
        constant = self._dof * np.log(2 * np.pi * self._sigma2) + self._point.log_det[0]
        value = -(constant + self._residual @ self._residual) / 2
        return float(value) if np.isfinite(value) else -np.inf

    @cached_property
    def _derivatives(self) -> Derivatives:
        standardize = standardizer(self._point.root, self._point.sigma2)
        standardize[0, :, -1] = self._contrast
        return differentiate(self._blocks, self._point, self._reml, standardize)

    @cached_property
    def _jacobian(self) -> Floats:
        variance = variance_jacobian(self._point.psi[0], self._sigma2, self._scale)
        return block_diag(self._fixed, variance)

    @cached_property
    def _working_score(self) -> Floats:
        phi = (self._residual @ self._residual - self._dof) / 2
        return np.concatenate([self._residual[:-1], self._derivatives.score[0], [phi]])

    def score(self) -> Floats:
        return self._jacobian.T @ self._working_score

    def information(self) -> Floats:
        working = block_diag(np.eye(len(self._fixed)), self._derivatives.expected()[0])
        return self._jacobian.T @ working @ self._jacobian

    def hessian(self) -> Floats:
        size = len(self._fixed)
        working = block_diag(np.eye(size), self._derivatives.observed(profiled=False)[0])
        working[-1, -1] = self._residual @ self._residual / 2
        cross = np.vstack([self._derivatives.slopes[0, :, :-1, -1], self._residual[:-1]])
        working[size:, :size], working[:size, size:] = cross, cross.T
        hessian = -self._jacobian.T @ working @ self._jacobian
        # θ = T/σ² and φ = log σ² are curved in σ², which matters away from the optimum.
        score = self.score()
        bend = score[size:] / self._sigma2
        hessian[size:-1, -1] -= bend[:-1]
        hessian[-1, size:-1] -= bend[:-1]
        hessian[-1, -1] -= 2 * bend[-1] - self._working_score[-1] / self._sigma2**2
        return hessian
