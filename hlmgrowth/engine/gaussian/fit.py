"""Fit a problem, and hand back the estimates."""

import numpy as np
from scipy.linalg import block_diag

from hlmgrowth.engine.arrays import EPS, Bools, Floats
from hlmgrowth.engine.fitted import Fit, InvalidStartError
from hlmgrowth.engine.gaussian import em, fisher
from hlmgrowth.engine.gaussian.derivatives import Derivatives
from hlmgrowth.engine.gaussian.likelihood import Likelihood, standardizer
from hlmgrowth.engine.gaussian.posed import Posed
from hlmgrowth.engine.gaussian.problem import LinearProblem
from hlmgrowth.engine.gaussian.scoring import standard_basis
from hlmgrowth.engine.gaussian.search import DEFAULT_TOL, Search
from hlmgrowth.engine.symmetric import compose

METHODS = {"fisher": fisher.MAXITER, "em": em.MAXITER}  # with their default maxiter
# An eigenvalue of Ψ under this, in the working basis, is zero.
_SINGULAR = 1e-8
# With no degrees of freedom of its own, σ² is zero when Ψ passes this.
_NO_RESIDUAL = 1e6
_FLAT = 1e-10


class UnidentifiedError(Exception):
    """Adding `direction` to σ²θ leaves the likelihood as it is."""

    def __init__(
        self, direction: Floats, involved: Bools, with_sigma2: bool, absorbed: bool
    ) -> None:
        self.direction = direction
        self.involved = involved  # the elements of α that have to change
        self.with_sigma2 = with_sigma2  # provided that σ² changes too
        self.absorbed = absorbed  # because the fixed effects take up that variation


def fit_problem(
    problem: LinearProblem,
    *,
    reml: bool,
    method: str = "fisher",
    maxiter: int | None = None,
    tol: float | None = None,
    start: Floats | None = None,
) -> Fit:
    """Maximize the likelihood of a linear problem. `start`, if given, is a θ in the cones."""
    likelihood = problem.likelihood(reml)
    space = problem.space
    maxiter = METHODS[method] if maxiter is None else maxiter
    tol = DEFAULT_TOL if tol is None else tol
    point, derivatives = likelihood.first_point(problem.start)
    if not np.isfinite(point.llf[0]):
        raise InvalidStartError
    if not space.size:
        search = Search.starting_at(point)
        search.converged[:] = True
        search.gain[:] = 0.0
        return read_fit(problem, search, 0, reml, method)
    if derivatives is None:
        derivatives = likelihood.differentiate(point)
        check_identified(likelihood, derivatives, problem.start)
    if start is not None:
        if method == "em":  # which can never raise the rank of Ψ
            spectra = map(np.linalg.eigh, space.matrices(start))
            inside = [compose(np.maximum(x, 1e-6 + 1e-12 * x[-1]), axes) for x, axes in spectra]
            start = space.join(inside, start[space.free])
        point = likelihood.evaluate(start[None])
        derivatives = None
        if not np.isfinite(point.llf[0]):
            raise InvalidStartError
    if method == "em":
        search = em.expectation_maximization(likelihood, point, maxiter, tol)
    else:
        search = fisher.fisher_scoring(likelihood, point, maxiter, tol, derivatives)
    return read_fit(problem, search, 0, reml, method)


def read_fit(problem: Posed, search: Search, replicate: int, reml: bool, method: str) -> Fit:
    """Return one replicate's estimates, with eigenvalues of Ψ that are all but zero dropped."""
    space = problem.space
    theta = search.theta[replicate]
    sigma2 = search.sigma2[replicate]
    u = standardizer(search.root[replicate], sigma2) * np.sqrt(sigma2)
    factors = []
    for values, vectors in map(np.linalg.eigh, space.matrices(theta)):
        kept = values > _SINGULAR + 4 * EPS * values.max()
        factors.append(vectors[:, kept] * np.sqrt(values[kept]))
    return Fit(
        params=problem.params(-u[:-1, -1]),
        cov_root=problem.transform[:-1, :-1] @ u[:-1, :-1],
        space=space,
        factors=factors,
        alpha=theta[space.free],
        flat=np.zeros(space.n_free, bool) if search.flat is None else search.flat[0],
        sigma2=float(sigma2),
        llf=float(search.llf[replicate]),
        reml=reml,
        method=method,
        converged=bool(search.converged[replicate]),
        gain=float(search.gain[replicate]),
        zero_sigma2=bool(problem.can_fit_exactly and space.trace(theta) > _NO_RESIDUAL),
        history=np.array(search.history[replicate]),
    )


def check_identified(likelihood: Likelihood, derivatives: Derivatives, theta: Floats) -> None:
    """Raise UnidentifiedError if the information on the variance parameters is singular.

    V is linear in T and σ², so their information is singular everywhere or nowhere. For α that
    holds at all but special values, which the starting values avoid.
    """
    space = likelihood.space
    n = len(theta)
    back = standard_basis(space, derivatives, np.zeros(space.n_free))[0][0]
    scale = block_diag(back, 1 / np.sqrt(derivatives.dof[0]))
    if likelihood.sigma2 is not None:
        scale = scale[:, :n]
    for reml in (False, True):
        values, vectors = np.linalg.eigh(scale.T @ derivatives.expected(reml)[0] @ scale)
        if values[0] < _FLAT:
            null = scale @ vectors[:, 0]
            involved = np.abs(np.append(vectors[:, 0], 0.0)) > 1e-4
            raise UnidentifiedError(
                null[:n] + null[n] * theta, involved[space.free], involved[n], reml
            )
