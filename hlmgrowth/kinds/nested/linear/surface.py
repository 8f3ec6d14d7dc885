"""A linear model's log-likelihood in unbounded variables, for profile intervals."""

from collections.abc import Callable

import numpy as np

from hlmgrowth.engine.arrays import Floats, complex_step, einsum
from hlmgrowth.engine.fitted import Fit
from hlmgrowth.engine.gaussian.information import Information
from hlmgrowth.engine.gaussian.likelihood import standardizer
from hlmgrowth.engine.gaussian.posed import Posed
from hlmgrowth.engine.symmetric import pairs, smat, svec
from hlmgrowth.kinds.nested.surface import NestedSurface


class LinearSurface(NestedSurface):
    """A surface in the factors of each T, in its eigenbasis, then α and φ. γ is profiled out."""

    def __init__(self, problem: Posed, fit: Fit, information: Information) -> None:
        self._likelihood = problem.likelihood(fit.reml)
        self._fit = fit
        self._fixed_scale = problem.sigma2 is not None
        self._axes = []
        centre = []
        extra = []
        for cone, factor in zip(fit.space.cones, fit.factors, strict=True):
            axes, lengths, _ = np.linalg.svd(factor)
            row, column = pairs(len(axes))
            self._axes.append(axes)
            centre.append((row == column) * np.append(lengths, np.zeros(len(axes)))[column])
            # Where a factor is zero its information is too, and the score or a quartic takes over.
            outer_products = svec(axes.T[:, :, None] * axes.T[:, None, :])
            quartic = einsum(
                "ia,ab,ib->i",
                outer_products,
                information.expected[cone.span, cone.span],
                outer_products,
            )
            extra.append(
                (2 * np.abs(outer_products @ information.score[cone.span]) + np.sqrt(quartic))[row]
            )
        rest = np.append(fit.alpha, [] if self._fixed_scale else np.log(fit.sigma2))
        self.centre = np.concatenate([*centre, rest])
        jacobian = complex_step(self.position, self.centre)
        self.curvature = jacobian @ information.expected @ jacobian.T
        self.curvature += np.diag(np.concatenate([*extra, np.full(len(rest), 0.1)]))
        self.locate(fit, 0)

    def position(self, x: Floats) -> Floats:
        space = self._fit.space
        factors = []
        for cone, axes in zip(space.cones, self._axes, strict=True):
            factor = np.zeros(axes.shape, x.dtype)
            factor[pairs(len(axes))] = x[cone.span]
            factors.append(axes @ factor)
        phi = np.log(self._fit.sigma2) if self._fixed_scale else x[-1]
        return np.append(space.from_factors(factors, x[space.free]), phi)

    def _pull_back(self, x: Floats, gradient: Floats) -> Floats:
        """Turn a gradient in w into one in the search variables x."""
        out = gradient[: len(x)].copy()
        for cone, axes in zip(self._fit.space.cones, self._axes, strict=True):
            factor = np.zeros(axes.shape)
            lower = pairs(len(axes))
            factor[lower] = x[cone.span]
            out[cone.span] = (2 * axes.T @ smat(gradient[cone.span]) @ axes @ factor)[lower]
        return out

    def slope(self, goal: Callable[[Floats], Floats], x: Floats) -> Floats:
        return self._pull_back(x, complex_step(goal, self.position(x)))

    def loglike(self, x: Floats) -> tuple[float, Floats]:
        w = self.position(x)
        likelihood = self._likelihood
        point = likelihood.evaluate(w[None, :-1])
        sigma2 = np.exp(w[-1:])
        squares = point.root[:, -1, -1] ** 2
        llf = likelihood.value(point.log_det, squares, sigma2)[0]
        if not np.isfinite(llf + point.llf[0]):
            return -np.inf, x
        score = likelihood.differentiate(
            point, standardizer(point.root, sigma2), detail="score"
        ).score
        return float(llf), self._pull_back(
            x, np.append(score[0], (squares / sigma2 - likelihood.dof) / 2)
        )
