"""Profile-likelihood intervals.

An end of the interval is the extreme of the component over the region where the log-likelihood is
within χ²/2 of its maximum, so each end is one constrained optimization. Its variables are a
triangular factor of each cone's matrix, α and φ, scaled to have about unit information.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from scipy import optimize

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.likelihood import standardizer
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.engine.gaussian.whitening import complex_step
from hlmgrowth.engine.symmetric import pairs, smat, svec
from hlmgrowth.errors import SpecificationError
from hlmgrowth.inference.components import Component
from hlmgrowth.inference.wald import critical

MAX_PARAMETERS = 60
_ON_THE_EDGE = 1e-4  # of the region, in log-likelihood
_FAR_OUT = 12.0  # an element of α that can move this far has no bound


class Profile:
    def __init__(self, solution: Solution, alpha: float) -> None:
        fit, information = solution.fit, solution.information
        if fit.space.size > MAX_PARAMETERS:
            raise SpecificationError(
                f"The model has {fit.space.size} variance parameters, and the limit for "
                f"method='profile' is {MAX_PARAMETERS}. Use method='wald' or 'bootstrap'."
            )
        self._likelihood, self._fit = solution.problem.likelihood(fit.reml), fit
        self._z = float(critical(alpha, np.array(np.inf)))
        self._fixed_scale = solution.problem.sigma2 is not None
        self._axes, centre, extra = [], [], []
        for cone, factor in zip(fit.space.cones, fit.factors, strict=True):
            axes, lengths, _ = np.linalg.svd(factor)
            row, column = pairs(len(axes))
            self._axes.append(axes)
            centre.append((row == column) * np.append(lengths, np.zeros(len(axes)))[column])
            # Where a factor is zero its information is too, and the score or a quartic takes over.
            own = svec(axes.T[:, :, None] * axes.T[:, None, :])
            quartic = np.einsum("ia,ab,ib->i", own, information.expected[cone.span, cone.span], own)
            extra.append((2 * np.abs(own @ information.score[cone.span]) + np.sqrt(quartic))[row])
        rest = np.append(fit.alpha, [] if self._fixed_scale else np.log(fit.sigma2))
        self._centre = np.concatenate([*centre, rest])
        jacobian = complex_step(self._position, self._centre)
        curvature = jacobian @ information.expected @ jacobian.T
        curvature += np.diag(np.concatenate([*extra, np.full(len(rest), 0.1)]))
        self._scale = np.linalg.inv(np.linalg.cholesky(curvature)).T
        # A factor that is exactly zero is a saddle point, so the search starts beside it.
        diagonals = np.concatenate([*(np.equal(*pairs(len(x))) for x in self._axes), 0 * rest])
        self._nudge = np.linalg.solve(
            self._scale, 0.3 * diagonals * (self._centre == 0) / np.sqrt(np.diag(curvature))
        )
        across = (diagonals == 0) & (np.arange(len(diagonals)) < fit.space.free.start)
        self._sideways = across / np.sqrt(max(across.sum(), 1))
        self._room = lru_cache(maxsize=2)(self._evaluate)

    def _position(self, x: Floats) -> Floats:
        """w, from the unscaled variables."""
        space, factors = self._fit.space, []
        for cone, axes in zip(space.cones, self._axes, strict=True):
            factor = np.zeros(axes.shape, x.dtype)
            factor[pairs(len(axes))] = x[cone.span]
            factors.append(axes @ factor)
        phi = np.log(self._fit.sigma2) if self._fixed_scale else x[-1]
        return np.append(space.from_factors(factors, x[space.free]), phi)

    def _at(self, v: Floats) -> Floats:
        return self._position(self._centre + self._scale @ v)

    def _pull_back(self, v: Floats, gradient: Floats) -> Floats:
        """A gradient in w as one in the scaled variables."""
        x, out = self._centre + self._scale @ v, gradient[: len(v)].copy()
        for cone, axes in zip(self._fit.space.cones, self._axes, strict=True):
            factor = np.zeros(axes.shape)
            factor[pairs(len(axes))] = x[cone.span]
            out[cone.span] = (2 * axes.T @ smat(gradient[cone.span]) @ axes @ factor)[
                pairs(len(axes))
            ]
        return out @ self._scale

    def _evaluate(self, key: bytes) -> tuple[float, Floats]:
        """How far the log-likelihood is above the region's edge, with its gradient."""
        v, likelihood = np.frombuffer(key), self._likelihood
        w = self._at(v)
        point, sigma2 = likelihood.evaluate(w[None, :-1]), np.exp(w[-1:])
        squares = point.root[:, -1, -1] ** 2
        llf = likelihood.value(point.log_det, squares, sigma2)[0]
        if not np.isfinite(llf + point.llf[0]):
            return -1e6, -v
        score = likelihood.differentiate(point, standardizer(point.root, sigma2), rough=True).score
        gradient = np.append(score[0], (squares / sigma2 - likelihood.dof) / 2)
        return float(llf - self._fit.llf + self._z**2 / 2), self._pull_back(v, gradient)

    def interval(self, component: Component) -> tuple[float, float]:
        """NaN for an end that was not found."""
        with np.errstate(all="ignore"):  # a trial far out may overflow
            # Where a variance can be zero, any correlation fits.
            if any(self._end(spread, -1) == 0 for spread in component.spreads):
                return -1.0, 1.0
            return self._end(component, -1), self._end(component, 1)

    def _end(self, component: Component, sign: int) -> float:
        if (element := component.element) is not None:
            return self._end_of_element(component, element, sign)
        estimate = component.value(self._at(0 * self._nudge))
        limits = {"sd": (0.0, np.inf), "corr": (-1.0, 1.0), "error": (-np.inf, np.inf)}
        limit, unit = limits[component.kind][sign > 0], estimate if component.kind == "sd" else 1.0
        if np.isclose(estimate, limit, rtol=1e-12, atol=0):
            return limit
        logged = (component.kind, sign) == ("sd", 1)
        goal = (lambda w: np.log(component.at(w))) if logged else lambda w: sign * component.at(w)
        ends = []
        for w, room, settled in self._searches(goal):
            gap = abs((value := component.value(w)) - limit)
            if room > -_ON_THE_EDGE and gap < (1e-3 if room > _ON_THE_EDGE else 1e-7) * unit:
                return limit
            if settled:
                ends.append(sign * value)
                # Around a singular fit the region can have a lobe for each sign of a correlation.
                if not self._fit.singular:
                    break
        return sign * max(ends, default=np.nan)

    def _end_of_element(self, component: Component, element: int, sign: int) -> float:
        """The search is held within reach, and an end that gets there is the parameter's limit."""
        w = self._at(0 * self._nudge)
        wall = sign * w[element] + _FAR_OUT
        flat = self._fit.flat[element - self._fit.space.free.start]
        if flat and sign * w[element] < 0:
            wall = _FAR_OUT

        def goal(w: Floats) -> Floats:
            return sign * w[element]

        for found, room, settled in self._searches(goal, wall):
            if room > -_ON_THE_EDGE and goal(found) > wall - 1e-3:
                found[element] = sign * 700.0
                value = component.value(found)
                return (
                    value
                    if 1e-200 < abs(value) < 1e200
                    else np.sign(value) * np.inf
                    if abs(value) > 1
                    else 0.0
                )
            if settled:
                return component.value(found)
        return np.nan

    def _searches(
        self, goal: Callable[[Floats], Floats], wall: float = np.inf
    ) -> Iterator[tuple[Floats, float, bool]]:
        """Maximize from one start after another: w, its room, and whether it is on the edge."""

        def slope(v: Floats) -> Floats:
            return self._pull_back(v, complex_step(goal, self._at(v)))

        origin, direction = goal(self._at(self._nudge)), slope(self._nudge)
        size = np.linalg.norm(direction)
        constraints = [
            (lambda v: self._room(v.tobytes())[0], lambda v: self._room(v.tobytes())[1]),
            (lambda v: (wall - goal(self._at(v))) / size, lambda v: -slope(v) / size),
        ][: 1 + (wall < np.inf)]
        starts = [self._nudge + 0.7 * self._z * direction / size]
        starts += [0.2 * starts[0] + sign * self._z * self._sideways for sign in (1, -1)]
        for start in starts:
            found = optimize.minimize(
                lambda v: (origin - goal(self._at(v))) / size,
                start,
                jac=lambda v: -slope(v) / size,
                method="SLSQP",
                constraints=[{"type": "ineq", "fun": f, "jac": jac} for f, jac in constraints],
                options={"ftol": 1e-9 + 1e-15 * self._likelihood.nobs[0], "maxiter": 300},
            )
            room = self._room(found.x.tobytes())[0]
            yield self._at(found.x), room, found.success and abs(room) < _ON_THE_EDGE
