"""Laplace's approximation of the log-likelihood, and its exact gradient.

The gradient counts how the mode and the curvature move with the parameters. One solve with the
curvature gives that for all parameters at once.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.crossed.equations import Equations
from hlmgrowth.engine.crossed.laplace.modes import Integrand, Place, find_mode
from hlmgrowth.engine.crossed.laplace.problem import LaplaceProblem


class Point(NamedTuple):
    """The log-likelihood and its gradient at one working vector, with the joint mode."""

    x: Floats
    llf: float  # minus infinity where it cannot be computed
    gradient: Floats
    modes: Floats
    place: Place | None = None


@dataclass(frozen=True, eq=False)
class LaplaceLikelihood:
    """The likelihood of a problem, with all its random effects integrated out at once."""

    problem: LaplaceProblem

    def mode(
        self, x: Floats, modes: Floats | None = None, near: Equations | None = None
    ) -> Place | None:
        """Find the mode at x, starting from `modes` and the curvature `near` them."""
        if modes is None:
            modes = np.zeros(sum(width * m for width, m in self.problem.design.shapes))
        with np.errstate(all="ignore"):  # a trial far out may overflow
            return find_mode(Integrand(self.problem, x), modes, near)

    def evaluate(
        self, x: Floats, modes: Floats | None = None, near: Equations | None = None
    ) -> Point:
        """Return the point at x. The other arguments are those of `mode`."""
        mode = self.mode(x, modes, near)
        if mode is not None:
            with np.errstate(all="ignore"):
                llf, gradient = self._differentiate(x, mode)
            if np.isfinite(llf + gradient.sum()) and llf > -1e100:
                return Point(x, llf, gradient, mode.effects, mode)
        return Point(x, -np.inf, np.zeros(len(x)), np.empty(0))

    def _differentiate(self, x: Floats, mode: Place) -> tuple[float, Floats]:
        problem = self.problem
        design = problem.design
        integrand = mode.integrand
        (_, first, second, third) = mode.terms.eta
        slopes = problem.coordinates.row_loadings(x, design.columns)
        spreads = mode.equations.row_covariances(slopes)
        variance = sum(map(stacks.product, spreads, map(stacks.transpose, slopes)), np.zeros(1))
        skew = einsum("ijkn,jkn->in", third, variance) / 2
        adjoint = integrand.solve(mode.equations, mode.gradient + integrand.pull(skew))
        shift = integrand.push(adjoint)
        by_eta = first + skew + stacks.apply(second, shift)

        by_loading = np.zeros(problem.coordinates.space.free.start)
        moving = zip(design.sums(by_eta), design.split(mode.effects), strict=True)
        pulled = zip(design.sums(first), design.split(adjoint), strict=True)
        for units, z, spread, (a, b), (c, d) in zip(
            problem.coordinates.units, design.columns, spreads, moving, pulled, strict=True
        ):
            bent = (z @ stacks.product(second, spread).swapaxes(1, 2)).reshape(len(a), -1)
            by_loading += units.reshape(len(units), -1) @ (a @ b.T + c @ d.T + bent).ravel()

        constant, by_psi = problem.family.constant(problem.outcome, integrand.psi)
        by_extras = np.empty(0)
        if len(integrand.psi):  # then there is one predictor
            direct, of_first, of_second = mode.terms.psi
            slots = direct + of_first * shift + of_second * variance[0] / 2 + by_psi
            by_extras = problem.family.from_slots(problem.outcome, integrand.psi, slots).sum(axis=1)
        llf = mode.value + float(np.sum(constant)) - mode.equations.log_det / 2
        return llf, np.concatenate([(by_eta @ problem.x.T).ravel(), by_loading, by_extras])
