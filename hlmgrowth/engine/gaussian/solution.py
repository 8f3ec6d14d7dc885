"""A fit with the data it came from: what every later statistic starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats
from hlmgrowth.engine.gaussian.fit import Fit
from hlmgrowth.engine.gaussian.posterior import Posterior, posterior
from hlmgrowth.engine.gaussian.problem import Problem
from hlmgrowth.engine.gaussian.reduction import Reduction
from hlmgrowth.engine.threads import single_blas_thread
from hlmgrowth.engine.triangles import invert


class Information(NamedTuple):
    """At the fit, on θ and φ = log σ². φ is there even if σ² is a constant."""

    score: Floats  # (n,)
    expected: Floats  # (n + 1, n + 1)
    observed: Floats  # the same, with γ profiled out
    fixed_slopes: Floats  # (n, P, P): the derivative in θ of cov(γ̂), where that is the identity
    cross: Floats  # (n, P): the observed information on θ and γ, in those coordinates


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    fit: Fit
    # A level-1 structure or weights need the rows for these, so they outlast the rows.
    kept: tuple[Reduction, Information] | None = None

    @cached_property
    def reduction(self) -> Reduction:
        """Of the whitened rows, without weights."""
        return self.problem.whitened(self.fit.alpha) if self.kept is None else self.kept[0]

    @cached_property
    def information(self) -> Information:
        if self.kept is not None:
            return self.kept[1]
        with single_blas_thread(self.problem.reduction.nobs):
            likelihood = self.problem.likelihood(self.fit.reml)
            point = likelihood.evaluate(self.fit.theta[None])
            derivatives = likelihood.differentiate(point)
            observed = likelihood.curved(point, derivatives).observed()[0]
        expected, slopes = derivatives.expected()[0], derivatives.fixed_slopes[0]
        return Information(
            derivatives.score[0], expected, observed, slopes, derivatives.slopes[0, :, :-1, -1]
        )

    @cached_property
    def posterior(self) -> Posterior:
        return posterior(self.reduction, self.problem.hierarchy, self.fit.roots, self.fit.params)

    def blocks(self, level: int) -> list[int]:
        return [k for k, block in enumerate(self.fit.space.blocks) if block.level == level]

    def basis(self, level: int) -> Floats:
        """A level's random effects in the data's units are this times the working ones."""
        return invert(self.problem.reduction.scales[level])

    def effects(self, level: int) -> tuple[Floats, Floats]:
        """A level's posterior means, and roots of their variances, in the working basis."""
        mean, root, school = self.posterior
        schools = self.problem.hierarchy.schools
        if school is not None and schools is not None:
            if level:
                mean, root = school.mean, school.sums.root
            else:
                through = stacks.product(
                    stacks.transpose(school.link), school.sums.root[..., schools.codes]
                )
                root = np.concatenate([root, through], axis=1)
        return mean, np.sqrt(self.fit.sigma2) * root

    def variance_of_effects(self, level: int) -> Floats:
        """(q, q, groups): that of the posterior means, T less the posterior variance."""
        root, arms = self.effects(level)[1], self.problem.hierarchy.arms
        taus = np.stack([self.fit.roots[k] @ self.fit.roots[k].T for k in self.blocks(level)], -1)
        taus = taus if level or arms is None else taus[..., arms]
        return self.fit.sigma2 * taus - stacks.product(root, stacks.transpose(root))

    def coefficients(self, found: Posterior | None = None) -> Floats:
        """(p, m): each subject's empirical Bayes level-1 coefficients."""
        layout, (mean, _, school) = self.problem.reduction.layout, found or self.posterior
        coefficients = layout.coefficients(self.fit.params, self.reduction.level2)
        coefficients[layout.levels[0]] += self.basis(0) @ mean
        if school is not None and (schools := self.problem.hierarchy.schools) is not None:
            coefficients[layout.levels[1]] += (self.basis(1) @ school.mean)[:, schools.codes]
        return coefficients

    @property
    def n_parameters(self) -> int:
        return len(self.fit.params) + self.fit.space.size + (self.problem.sigma2 is None)

    @property
    def sigma2(self) -> float:
        """As it is reported."""
        if (errors := self.problem.errors) is None:
            return self.fit.sigma2
        return float(errors.reported_sigma2(self.fit.alpha, np.array(self.fit.sigma2)))

    def without_rows(self) -> "Solution":
        needed = self.problem.errors is not None or self.problem.weights is not None
        kept = (self.reduction, self.information) if needed else None
        return Solution(replace(self.problem, raw=None), self.fit, kept)
