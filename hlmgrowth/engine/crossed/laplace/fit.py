"""Maximize Laplace's approximation."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.crossed.laplace.likelihood import LaplaceLikelihood, Point
from hlmgrowth.engine.crossed.laplace.modes import Place
from hlmgrowth.engine.crossed.laplace.problem import LaplaceProblem, joined
from hlmgrowth.engine.crossed.laplace.solution import LaplaceSolution
from hlmgrowth.engine.fitted import InvalidStartError
from hlmgrowth.engine.glmm.information import observed_information
from hlmgrowth.engine.glmm.search import FamilyObjective
from hlmgrowth.engine.glmm.separation import Separation
from hlmgrowth.engine.glmm.solution import Optimum
from hlmgrowth.engine.search import MAXITER, TOL, Search, positive

_STEP = 1e-5  # of the working vector
_ROUGH_STEPS = 8  # the most that are each taken by a new rough information
_NEAR = 2.0  # a gain under which the likelihood is quadratic enough for secants


@dataclass(frozen=True, eq=False)
class LaplaceObjective(FamilyObjective):
    """The objective of a model with crossed factors."""

    likelihood: LaplaceLikelihood

    def evaluate(self, x: Floats, near: Point) -> Point:
        assert near.place is not None
        return self.likelihood.evaluate(x, near.modes, near.place.equations)

    def _gradient_at(self, x: Floats, near: Point) -> Floats:
        moved = self.evaluate(x, near)
        return moved.gradient if np.isfinite(moved.llf) else np.full(len(x), np.nan)

    def information(self, point: Point) -> Floats:
        n_rows = self.likelihood.problem.nobs
        return observed_information(
            lambda x: self._gradient_at(x, point), point.x, point.gradient, n_rows
        )

    def rough_information(self, point: Point) -> Floats:
        """Return the average information of the linear model that matches this one at its mode.

        Only the family's own parameters cost an evaluation each.
        """
        problem = self.likelihood.problem
        mode = point.place
        assert mode is not None
        unit = np.eye(problem.family.n_predictors)
        fixed = einsum("ab,pn->apbn", unit, problem.x).reshape(-1, *mode.eta.shape)
        rough = block_diag(
            _weighted_squares(mode, fixed),
            _weighted_squares(mode, _covariance_slopes(mode)) / 2,
            np.zeros((problem.family.n_extras,) * 2),
        )
        for k in range(len(rough) - problem.family.n_extras, len(rough)):
            moved = point.x + _STEP * np.eye(len(rough))[k]
            rough[k] = rough[:, k] = (point.gradient - self._gradient_at(moved, point)) / _STEP
        return np.nan_to_num(rough)


def _covariance_slopes(mode: Place) -> Floats:
    """Return the derivative of ZΛΛ'Z' in each element of the factors, times the rows' scores."""
    problem = mode.integrand.problem
    scores = problem.design.sums(mode.terms.eta[1])
    moved = []
    for units in zip(*problem.coordinates.units, strict=True):
        halves = [unit @ x.T for unit, x in zip(units, mode.integrand.loadings, strict=True)]
        pairs = zip(halves, scores, strict=True)
        moved.append(problem.design.times([(half + half.T) @ score for half, score in pairs]))
    return np.array(moved)


def _weighted_squares(mode: Place, columns: Floats) -> Floats:
    """Return columns'V⁻¹columns, for columns (any, K, N) and V = W⁻¹ + ZΛΛ'Z'."""
    integrand = mode.integrand
    weights = mode.weights
    size = len(columns)
    effects = np.empty((size, len(mode.effects)))
    left = np.empty(columns.shape)
    for k, column in enumerate(columns):
        effects[k] = integrand.solve(mode.equations, integrand.pull(stacks.apply(weights, column)))
        left[k] = column - integrand.push(effects[k])
    flat = size, mode.eta.size
    return left.reshape(flat) @ stacks.apply(weights, left).reshape(flat).T + effects @ effects.T


def fit_laplace(
    problem: LaplaceProblem,
    *,
    maxiter: int | None = None,
    tol: float | None = None,
    start: Floats | None = None,
) -> LaplaceSolution:
    """Maximize the likelihood, from the working vector `start` if one is given."""
    start = problem.start if start is None else problem.coordinates.off_the_boundary(start)
    search = _begin(problem, start, None, tol, maxiter)
    search.finish()
    return _solution(problem, search)


def refit_laplace(
    solution: LaplaceSolution, problem: LaplaceProblem, confirmed: bool
) -> LaplaceSolution | None:
    """Fit the same model to other data, or return None if that fails.

    Unless `confirmed`, the information of the result is only rough.
    """
    columns = problem.with_constant()
    values = np.linalg.eigvalsh(columns @ columns.T)
    if (len(values) and values[0] < 1e-12 * values[-1]) or Separation(problem).exists():
        return None
    optimum = solution.optimum
    start = problem.coordinates.off_the_boundary(optimum.x)
    try:
        search = _begin(problem, start, None if solution.fit.singular else optimum.information)
    except InvalidStartError:
        return None
    search.climb()
    if confirmed or search.gain > search.tol:
        search.finish()
    refitted = _solution(problem, search)
    return refitted if refitted.fit.converged else None


def _begin(
    problem: LaplaceProblem,
    start: Floats,
    curvature: Floats | None,
    tol: float | None = None,
    maxiter: int | None = None,
) -> Search[Point]:
    """Return a search that has a fair curvature, or raise InvalidStartError."""
    objective = LaplaceObjective(LaplaceLikelihood(problem))
    point = objective.likelihood.evaluate(start)
    if not np.isfinite(point.llf):
        raise InvalidStartError
    maxiter = MAXITER if maxiter is None else maxiter
    if curvature is not None:
        return Search.starting_at(objective, point, curvature, tol or TOL, maxiter)
    search = Search.starting_at(objective, point, objective.rough_information(point), tol or TOL, 0)
    # Far from the maximum the curvature changes faster than secants can follow.
    while search.gain > _NEAR and search.maxiter < min(_ROUGH_STEPS, maxiter):
        search.maxiter += 1
        search.climb()
        if search.trouble != "stopped":
            break
        search.curvature = positive(objective.rough_information(search.point))
    search.maxiter = maxiter
    return search


def _solution(problem: LaplaceProblem, search: Search[Point]) -> LaplaceSolution:
    """Return the solution at the point where the search ended."""
    point = search.point
    assert point.place is not None
    trouble = search.trouble
    # Where the units' effects give every outcome away, the maximum is an artefact of the method.
    if problem.family.bounded and point.place.log_densities.min() > np.log(0.5):
        trouble = trouble or "runaway"
    signs, flips = problem.coordinates.upright(point.x)
    widths = [width for width, _ in problem.design.shapes]
    by_factor = np.split(np.concatenate(signs)[:, None], np.cumsum(widths)[:-1])
    information = search.curvature if search.information is None else search.information
    optimum = Optimum(
        x=point.x * flips,
        information=information * np.outer(flips, flips),
        modes=joined(list(map(np.multiply, by_factor, problem.design.split(point.modes)))),
        points=1,
        history=np.array([*search.history[:-1], point.llf]),
        gain=search.gain,
        trouble=trouble,
        check=None,
    )
    return LaplaceSolution(problem.coordinates, optimum, problem.nobs, problem)
