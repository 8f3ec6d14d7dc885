"""Satterthwaite's degrees of freedom: 2v²/Var(v̂) for an estimate of variance v."""

from functools import cached_property
from typing import Protocol

import numpy as np

from hlmgrowth.core.effects import Extra, FixedEffects, Joint
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.inference.base import WaldInference


class Curvature(Protocol):
    """What Satterthwaite's and Kenward and Roger's methods need of a linear model.

    The variance parameters are θ and then φ = log σ². The fixed effects are in the coordinates
    where their model-based covariance is the identity.
    """

    @property
    def fixed_slopes(self) -> Floats:
        """The derivatives (n, P, P) of the fixed effects' covariance in θ."""

    def observed_root(self) -> Floats:
        """Return a root (n + 1, any) of the inverse of the observed information."""

    def expected_root(self) -> Floats:
        """Return a root (n + 1, any) of the inverse of the expected information."""

    def blended_products(self, weights: Floats) -> Floats:
        """Return the sum of weights[a, b] times H'VₐV⁻¹V_bH over the elements a and b of θ."""


class Satterthwaite(WaldInference):
    """Model-based standard errors, with df that allow for the estimation of the variances."""

    tests = "t tests with Satterthwaite's df"
    normal = False

    def __init__(self, fixed: FixedEffects, curvature: Curvature) -> None:
        super().__init__(fixed)
        self.curvature = curvature

    @cached_property
    def component_root(self) -> Floats:
        return self.curvature.observed_root()

    @cached_property
    def variance_root(self) -> Floats:
        """A root of the covariance of the variance parameters that the df rest on."""
        return self.component_root

    def method_df(self, contrasts: Floats, extra: Extra | None = None) -> Floats:
        white = contrasts @ self.fixed.model_root
        root = self.variance_root
        slopes = self.curvature.fixed_slopes
        gradient = np.empty((len(white), len(slopes)))
        for element, slope in enumerate(slopes):
            gradient[:, element] = einsum("kp,kp->k", white @ slope, white)
        variance = einsum("kp,kp->k", white, white)
        spread = gradient @ root[:-1]
        if extra is not None:
            variance = variance + extra.variance
            spread = spread + extra.slopes(root[:-1])
        # Every variance is proportional to σ².
        spread = spread / np.where(variance > 0, variance, 1.0)[:, None] + root[-1]
        with np.errstate(divide="ignore"):  # a variance that is known exactly has infinite df
            return 2 / np.square(spread).sum(axis=1)

    def method_joint(self, contrasts: Floats) -> Joint:
        """Match the mean of F to that of its independent squared t's, as Fai and Cornelius do."""
        axes = np.linalg.svd(contrasts @ self.root, full_matrices=False)[0]
        df = self.df(axes.T @ contrasts)
        if np.allclose(df, df[0], rtol=1e-8, atol=0):
            return Joint(1.0, float(df.mean()))
        if df.min() <= 2:
            return Joint(1.0, 2.0)
        return Joint(1.0, float(2 + 1 / np.mean(1 / (df - 2))))
