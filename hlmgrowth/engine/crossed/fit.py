"""Maximize the likelihood of a linear model with crossed factors.

The exact information costs a factorization for each parameter. So the search takes two
multiplicative steps, which find each variance's size, and then steps by the average information,
corrected by secants. Only if those fail does Fisher scoring take over.
"""

from dataclasses import replace

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.crossed.problem import CrossedProblem
from hlmgrowth.engine.crossed.start import moment_start
from hlmgrowth.engine.fitted import Fit, InvalidStartError
from hlmgrowth.engine.gaussian import fisher
from hlmgrowth.engine.gaussian.derivatives import Derivatives
from hlmgrowth.engine.gaussian.fit import read_fit
from hlmgrowth.engine.gaussian.likelihood import Likelihood, Point
from hlmgrowth.engine.gaussian.scoring import on_theta, propose
from hlmgrowth.engine.gaussian.search import DEFAULT_TOL, Search, rounding_error
from hlmgrowth.engine.symmetric import compose, psd_root, smat

_MULTIPLICATIVE_STEPS = 2
_MOST_AVERAGE_STEPS = 25
_RATIOS = (0.05, 1e4)  # the most that a multiplicative step shrinks and stretches a variance
_CLOSE_RATIO = 5.0  # after a start from moments, which has the largest factor's size already
_SHARES = (1.0, 0.5, 0.2, 0.05)  # of a proposed step, which are tried in turn
_NEAR = 2.0  # a gain under which the likelihood is quadratic enough for secants
_FALL = 0.01  # the ratio of one gain to the last, under which convergence counts as fast
_ONLY = np.zeros(1, np.intp)  # the one replicate
_YES = np.ones(1, bool)


def fit_crossed(
    problem: CrossedProblem,
    *,
    reml: bool,
    maxiter: int | None = None,
    tol: float | None = None,
    start: Floats | None = None,
) -> Fit:
    """Return the estimates. `start`, if given, is a θ in the cones."""
    likelihood = problem.likelihood(reml)
    maxiter = fisher.MAXITER if maxiter is None else maxiter
    tol = DEFAULT_TOL if tol is None else tol
    informed = moment_start(problem) if start is None else start
    point = likelihood.evaluate((problem.start if informed is None else informed)[None])
    if not np.isfinite(point.llf[0]):
        raise InvalidStartError
    search = Search.starting_at(point)
    if start is None:
        close = 1.0 if informed is None else _CLOSE_RATIO
        point = _multiply(likelihood, search, point, min(_MULTIPLICATIVE_STEPS, maxiter), close)
    point = _climb(likelihood, search, point, min(_MOST_AVERAGE_STEPS, maxiter), tol)
    steps_left = maxiter - (len(search.history[0]) - 1)
    if not search.converged[0] and steps_left > 0:
        history = search.history[0][:-1]
        search = fisher.fisher_scoring(likelihood, point, steps_left, tol)
        search.history[0][:0] = history
    fit = read_fit(problem, search, 0, reml, "fisher")
    # Effects that are fewer than the rows can still reproduce an outcome that has no noise.
    return replace(fit, zero_sigma2=True) if likelihood.runaway(fit.theta[None])[0] else fit


def _multiply(
    likelihood: Likelihood, search: Search, point: Point, n_steps: int, close: float
) -> Point:
    """Scale each Ψ by its effects' observed squares over their expected ones (Fellner-Schall).

    A step that changes no variance by a factor of `close` is the last.
    """
    space = likelihood.space
    for _ in range(n_steps):
        derivatives = likelihood.differentiate(point, detail="score")
        observed = derivatives.slopes[0, :, -1, -1]
        expected = observed - 2 * derivatives.score[0]
        matrices = []
        is_close = True
        for cone, matrix in zip(space.cones, space.matrices(point.theta[0]), strict=True):
            root = psd_root(matrix)
            values, axes = np.linalg.eigh(root.T @ smat(expected[cone.span]) @ root)
            white = root @ compose(1 / np.sqrt(np.maximum(values, 1e-12)), axes)
            ratios, axes = np.linalg.eigh(white.T @ smat(observed[cone.span]) @ white)
            matrices.append(compose(np.clip(ratios, *_RATIOS), root @ axes))
            is_close &= bool(1 / close < ratios[0] and ratios[-1] < close)
        trial = likelihood.evaluate(space.join(matrices, np.empty(0))[None])
        if not trial.llf[0] > point.llf[0]:
            break
        point = trial
        search.move(_ONLY, point, _YES)
        if is_close:
            break
    return point


def _climb(likelihood: Likelihood, search: Search, point: Point, maxiter: int, tol: float) -> Point:
    """Step by the average information until converged, or until a step fails."""
    bend: Floats = np.zeros((likelihood.space.size,) * 2)
    before: tuple[Floats, Derivatives] | None = None
    while not likelihood.runaway(point.theta)[0]:
        derivatives = likelihood.differentiate(point, detail="rough")
        if before is not None and search.gain[0] < _NEAR:
            bend = _secant(likelihood, bend, point.theta[0] - before[0], before[1], derivatives)
        proposal = propose(likelihood, point.theta, replace(derivatives, bend=bend), _YES)
        # Where gains fall this fast, the step about to be taken leaves less than `tol` to gain.
        gain = proposal.gain[0]
        is_last = 0 < gain < _FALL * search.gain[0] < np.inf and gain * _FALL < tol
        is_done = search.judge(_ONLY, proposal, tol)[0]
        if len(search.history[0]) > maxiter:
            break
        if is_done and fisher.well_inside(likelihood.space, point.theta, proposal.theta, 1e-4)[0]:
            break
        # The step that follows convergence is the one that lands exactly on a boundary.
        slack = rounding_error(likelihood, point.llf)[0] + proposal.resolution[0]
        needed = -tol if is_done else 0.02 * proposal.gain[0]
        trial = _line_search(likelihood, point, proposal.theta, needed, slack)
        if trial is None:
            break
        before = point.theta[0], derivatives
        point = trial
        search.move(_ONLY, point, _YES)
        if is_done or (is_last and np.array_equal(point.theta, proposal.theta)):
            search.converged[:] = True
            break
    return point


def _line_search(
    likelihood: Likelihood, point: Point, target: Floats, needed: float, slack: float
) -> Point | None:
    """Return the first point on the way to `target` that rises enough, if any."""
    for share in _SHARES:
        trial = likelihood.evaluate((1 - share) * point.theta + share * target)
        if trial.llf[0] - point.llf[0] >= share * needed - slack:
            return trial
    return None


def _secant(
    likelihood: Likelihood, bend: Floats, step: Floats, old: Derivatives, new: Derivatives
) -> Floats:
    """Correct the guess of what the average information misses, by BFGS along the last step."""
    average = on_theta(likelihood, (old.expected() + new.expected()) / 2)[0]
    assumed = (average + bend) @ step
    measured = old.score[0] - new.score[0]
    if not (step @ assumed > 0 and step @ measured > 0.05 * step @ assumed):
        return bend
    gained = np.outer(measured, measured) / (step @ measured)
    return bend + gained - np.outer(assumed, assumed) / (step @ assumed)
