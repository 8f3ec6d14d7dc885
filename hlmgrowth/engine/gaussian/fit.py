"""Fit a problem, and hand back the estimates in the data's units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hlmgrowth.engine.arrays import EPS, Floats
from hlmgrowth.engine.gaussian import em, fisher
from hlmgrowth.engine.gaussian.derivatives import Derivatives, differentiate
from hlmgrowth.engine.gaussian.likelihood import evaluate, standardizer
from hlmgrowth.engine.gaussian.problem import Problem
from hlmgrowth.engine.gaussian.scoring import metric
from hlmgrowth.engine.gaussian.search import DEFAULT_TOL, Search
from hlmgrowth.engine.symmetric import compose, congruence, smat

METHODS = {"fisher": fisher.MAXITER, "em": em.MAXITER}  # with their default maxiter
# An eigenvalue of Ψ under this, in the working basis, is zero.
_SINGULAR = 1e-8
# With no degrees of freedom of its own, σ² is zero when Ψ passes this.
_NO_RESIDUAL = 1e6
_FLAT = 1e-10


class UnidentifiedError(Exception):
    """Adding `direction` to Ψ, in the working basis, leaves the likelihood as it is."""

    def __init__(self, direction: Floats, with_sigma2: bool, absorbed: bool) -> None:
        self.direction = direction
        self.with_sigma2 = with_sigma2  # provided that σ² changes too
        self.absorbed = absorbed  # because the fixed effects take up that variation


@dataclass(frozen=True, eq=False)
class Fit:
    params: Floats  # (P,)
    cov_root: Floats  # (P, P): cov(γ̂) = cov_root·cov_root'
    basis: Floats  # (q, q): the reduction's working basis
    factor: Floats  # (q, rank): Ψ = factor·factor' in that basis
    sigma2: float
    llf: float
    reml: bool
    method: str
    converged: bool
    gain: float  # the rise in log-likelihood still predicted at the last check
    zero_sigma2: bool
    history: Floats  # the log-likelihood at the start and after each iteration

    @cached_property
    def psi(self) -> Floats:
        return self.factor @ self.factor.T

    @cached_property
    def tau_root(self) -> Floats:
        return np.sqrt(self.sigma2) * self.basis @ self.factor

    @cached_property
    def tau(self) -> Floats:
        return self.tau_root @ self.tau_root.T

    @property
    def rank(self) -> int:
        return self.factor.shape[1]

    @property
    def singular(self) -> bool:
        return self.rank < len(self.factor) or self.zero_sigma2

    @property
    def n_parameters(self) -> int:
        q = len(self.factor)
        return len(self.params) + q * (q + 1) // 2 + 1


def fit_problem(
    problem: Problem,
    basis: Floats,
    *,
    reml: bool,
    method: str = "fisher",
    maxiter: int | None = None,
    tol: float | None = None,
    start: Floats | None = None,
) -> Fit:
    """`start` is a positive semidefinite Ψ in the working basis."""
    blocks = problem.blocks
    maxiter = METHODS[method] if maxiter is None else maxiter
    tol = DEFAULT_TOL if tol is None else tol
    point = evaluate(blocks, problem.start[None], reml)
    if not len(basis):
        search = Search.starting_at(point)
        search.converged[:], search.gain[:] = True, 0.0
        return read_fit(problem, basis, search, 0, reml, method)
    derivatives: Derivatives | None = None
    _check_identified(derivatives := differentiate(blocks, point, reml), problem.start)
    if start is not None:
        if method == "em":  # which can never raise the rank of Ψ
            values, vectors = np.linalg.eigh(start)
            start = compose(np.maximum(values, 1e-6 + 1e-12 * values[-1]), vectors)
        point, derivatives = evaluate(blocks, start[None], reml), None
    if method == "em":
        search = em.expectation_maximization(blocks, point, reml, maxiter, tol)
    else:
        search = fisher.fisher_scoring(blocks, point, reml, maxiter, tol, derivatives)
    return read_fit(problem, basis, search, 0, reml, method)


def read_fit(
    problem: Problem, basis: Floats, search: Search, replicate: int, reml: bool, method: str
) -> Fit:
    sigma2 = search.sigma2[replicate]
    u = standardizer(search.root[replicate], sigma2) * np.sqrt(sigma2)
    values, vectors = np.linalg.eigh(search.psi[replicate])
    kept = values > _SINGULAR + 4 * EPS * values.max(initial=0)
    return Fit(
        params=problem.params(-u[:-1, -1]),
        cov_root=problem.transform[:-1, :-1] @ u[:-1, :-1],
        basis=basis,
        factor=vectors[:, kept] * np.sqrt(values[kept]),
        sigma2=float(sigma2),
        llf=float(search.llf[replicate]),
        reml=reml,
        method=method,
        converged=bool(search.converged[replicate]),
        gain=float(search.gain[replicate]),
        zero_sigma2=bool(problem.within_df <= 0 and values.sum() > _NO_RESIDUAL),
        history=np.array(search.history[replicate]),
    )


def _check_identified(derivatives: Derivatives, psi: Floats) -> None:
    """V is linear in T and σ², so the information is singular everywhere or nowhere."""
    back = congruence(np.linalg.inv(metric(derivatives)[0]).T)
    n = len(back)
    scale = np.zeros((n + 1, n + 1))
    scale[:n, :n] = back / np.sqrt(np.trace(back.T @ derivatives.traces[0, 0] @ back))
    scale[n, n] = 1 / np.sqrt(derivatives.dof[0])
    for reml in (False, True):
        values, vectors = np.linalg.eigh(scale.T @ derivatives.expected(reml)[0] @ scale)
        if values[0] < _FLAT:
            null = scale @ vectors[:, 0]
            with_sigma2 = abs(vectors[n, 0]) > 1e-4
            raise UnidentifiedError(smat(null[:n]) + null[n] * psi, with_sigma2, absorbed=reml)
