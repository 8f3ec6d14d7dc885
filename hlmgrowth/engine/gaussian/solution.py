"""A fit with the reduced data it came from: what every later statistic starts from."""

from dataclasses import dataclass
from functools import cached_property

from hlmgrowth.engine.gaussian.derivatives import Derivatives, differentiate
from hlmgrowth.engine.gaussian.fit import Fit
from hlmgrowth.engine.gaussian.likelihood import Point, evaluate
from hlmgrowth.engine.gaussian.posterior import Posterior, posterior
from hlmgrowth.engine.gaussian.problem import Problem
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.threads import single_blas_thread


@dataclass(frozen=True, eq=False)
class Solution:
    reduction: Reduction
    problem: Problem
    fit: Fit

    def point(self) -> Point:
        return evaluate(self.problem.blocks, self.fit.psi[None], self.fit.reml)

    @cached_property
    def derivatives(self) -> Derivatives:
        with single_blas_thread(self.reduction.nobs):
            return differentiate(self.problem.blocks, self.point(), self.fit.reml)

    @cached_property
    def posterior(self) -> Posterior:
        return posterior(self.reduction, self.fit)
