"""Profile-likelihood intervals.

An end of the interval is the extreme of the component over the region where the log-likelihood is
within χ²/2 of its maximum, so each end is one constrained optimization. Its variables are a
triangular factor of each cone's matrix, α and φ, scaled to have about unit information.
"""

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
_FAR_OUT = 12.0  # an element of α past this has run to its limit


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
        # Where a variance can be zero, any correlation fits.
        if any(self._end(spread, -1) == 0 for spread in component.spreads):
            return -1.0, 1.0
        return self._end(component, -1), self._end(component, 1)

    def _end(self, component: Component, sign: int) -> float:
        estimate = component.value(self._at(0 * self._nudge))
        limit = {"sd": (0.0, np.inf), "corr": (-1.0, 1.0)}.get(component.kind, (-np.inf, np.inf))[
            sign > 0
        ]
        if np.isclose(estimate, limit, rtol=1e-12, atol=0):
            return limit

        def goal(w: Floats) -> Floats:
            if component.element is not None:
                return w[component.element]
            return (
                np.log(component.at(w)) if (component.kind, sign) == ("sd", 1) else component.at(w)
            )

        def slope(v: Floats) -> Floats:
            return self._pull_back(v, complex_step(goal, self._at(v)))

        with np.errstate(all="ignore"):
            origin, size = goal(self._at(self._nudge)), np.linalg.norm(slope(self._nudge))
            direction = sign * slope(self._nudge) / size
            for share in (0.7, 0.2, 1.5):
                found = optimize.minimize(
                    lambda v: sign * (origin - goal(self._at(v))) / size,
                    self._nudge + share * self._z * direction,
                    jac=lambda v: -sign * slope(v) / size,
                    method="SLSQP",
                    constraints={
                        "type": "ineq",
                        "fun": lambda v: self._room(v.tobytes())[0],
                        "jac": lambda v: self._room(v.tobytes())[1],
                    },
                    options={"ftol": 1e-9 + 1e-15 * self._likelihood.nobs[0], "maxiter": 300},
                )
                w, room = self._at(found.x), self._room(found.x.tobytes())[0]
                if (
                    component.element is not None
                    and room > _ON_THE_EDGE
                    and sign * goal(w) > _FAR_OUT
                ):
                    w[component.element] = sign * np.inf
                    return component.value(w)
                value = component.value(w)
                if found.success and abs(room) < _ON_THE_EDGE:
                    near = 1e-4 * estimate if component.kind == "sd" else 1e-8
                    return limit if abs(value - limit) < near else value
                if room > 0 and abs(value - limit) < 1e-3 * (
                    estimate if component.kind == "sd" else 1
                ):
                    return limit
        return np.nan
