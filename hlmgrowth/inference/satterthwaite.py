"""Satterthwaite's degrees of freedom: 2v²/Var(v̂) for an estimate of variance v."""

from functools import cached_property

import numpy as np

from hlmgrowth.engine.arrays import Floats
from hlmgrowth.inference.base import Extra, Inference, Joint
from hlmgrowth.inference.curvature import variance_root


class Satterthwaite(Inference):
    label = "t tests with Satterthwaite's df"
    normal = False

    @cached_property
    def variance_root(self) -> Floats:
        return variance_root(self.solution)

    def df(self, contrasts: Floats, extra: Extra | None = None) -> Floats:
        white = contrasts @ self.solution.fit.cov_root
        slopes = self.solution.derivatives.fixed_slopes[0]
        gradient = np.empty((len(white), len(slopes) + 1))
        for a, slope in enumerate(slopes):
            gradient[:, a] = np.einsum("kp,kp->k", white @ slope, white)
        variance = np.einsum("kp,kp->k", white, white)
        if extra is not None:
            variance = variance + extra.variance
            gradient[:, :-1] += extra.gradient()
        gradient[:, -1] = variance  # every variance is proportional to σ²
        gradient /= np.where(variance > 0, variance, 1.0)[:, None]
        with np.errstate(divide="ignore"):  # a quantity known exactly has infinite df
            return 2 / np.square(gradient @ self.variance_root).sum(axis=1)

    def joint(self, contrasts: Floats) -> Joint:
        """Fai and Cornelius match the mean of F to that of its independent squared t's."""
        axes = np.linalg.svd(contrasts @ self.root, full_matrices=False)[0]
        df = self.df(axes.T @ contrasts)
        if np.ptp(df) <= 1e-8 * df[0]:
            return Joint(1.0, float(df.mean()))
        return Joint(1.0, 2.0 if df.min() <= 2 else float(2 + 1 / np.mean(1 / (df - 2))))
