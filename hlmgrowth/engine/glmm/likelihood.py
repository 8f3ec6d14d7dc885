"""The log-likelihood and its exact gradient.

The gradient is that of the approximation itself, so it counts how the mode and the curvature move
with the parameters. One solve with the curvature gives that for all parameters at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.glmm.information import STEP, observed_information
from hlmgrowth.engine.glmm.modes import Integrand, Place, find_mode
from hlmgrowth.engine.glmm.problem import Block, GeneralizedProblem
from hlmgrowth.engine.glmm.quadrature import Integral, Slopes, integrate
from hlmgrowth.engine.glmm.school_quadrature import integrate_schools
from hlmgrowth.engine.glmm.subject_axes import axes_save_time, subject_axes


class Point(NamedTuple):
    """The log-likelihood and its gradient at one working vector, with the groups' modes."""

    x: Floats
    llf: float  # minus infinity where it cannot be computed
    gradient: Floats
    modes: Floats  # (D, m)
    by_eta: Sequence[Floats] = ()  # for each block, the derivatives (K, rows) in η before weights


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The likelihood by adaptive quadrature, with `points` nodes for each effect."""

    problem: GeneralizedProblem
    points: int

    def integrand(self, block: Block, x: Floats) -> Integrand:
        """Return the joint density of a block's outcomes and effects at x."""
        coordinates = self.problem.coordinates
        return Integrand(
            block,
            coordinates.family,
            coordinates.fixed(x),
            coordinates.loading(x),
            coordinates.psi(x),
            coordinates.dimensions[0],
        )

    def place(self, block: Block, x: Floats, modes: Floats) -> Place:
        """Return a block's integrand at known modes, given those (D, m) of all subjects."""
        with np.errstate(all="ignore"):
            return Place(self.integrand(block, x), modes[:, block.subjects])

    def evaluate(self, x: Floats, modes: Floats | None = None) -> Point:
        """Return the point at x. The search for the groups' modes starts from `modes`."""
        problem = self.problem
        llf = 0.0
        gradient = np.zeros(len(x))
        shape = sum(problem.coordinates.dimensions), problem.data.rows.grouping.n_groups
        new_modes = np.zeros(shape) if modes is None else modes.copy()
        by_eta = []
        with np.errstate(all="ignore"):  # a trial far out may overflow
            for block in problem.blocks:
                mode = find_mode(self.integrand(block, x), new_modes[:, block.subjects])
                if mode is None:
                    return Point(x, -np.inf, gradient, new_modes)
                new_modes[:, block.subjects] = mode.effects
                top = problem.top_weights[block.tops]
                try:
                    values, slopes = self._differentiate(mode)
                except FloatingPointError:
                    return Point(x, -np.inf, gradient, new_modes)
                weights = block.row_weights(top)
                by_eta.append(slopes.eta)
                llf += float(values @ top)
                gradient += self._collect(block, slopes, lambda a, b, w=weights: (a * w) @ b.T)  # type: ignore[misc]
        sound = np.isfinite(llf + gradient.sum()) and llf > -1e100
        return Point(x, llf if sound else -np.inf, gradient, new_modes, by_eta)

    def scores(self, x: Floats, modes: Floats) -> Floats:
        """Return each top-level group's weighted part of the gradient, as (len(x), groups)."""
        parts = []
        for block in self.problem.blocks:

            def by_top(a: Floats, b: Floats, block: Block = block) -> Floats:
                sums = np.empty((len(a), len(b), block.tops.stop - block.tops.start))
                for out, row in zip(sums, a, strict=True):
                    out[:] = block.by_top(block.by_subject(row * b))
                return sums

            with np.errstate(all="ignore"):
                mode = self.place(block, x, modes)
                parts.append(self._collect(block, self._differentiate(mode)[1], by_top))
        return np.hstack(parts) * self.problem.top_weights

    def separates(self, point: Point) -> bool:
        """Tell whether the groups' curves give every row's outcome a probability over a half."""
        if not (self.problem.family.bounded and len(point.modes)):
            return False
        places = (self.place(block, point.x, point.modes) for block in self.problem.blocks)
        return all(place.slopes[0].min() > np.log(0.5) for place in places)

    def information(self, point: Point) -> Floats:
        """Return the observed information, which has NaN where it cannot be computed."""

        def gradient_at(x: Floats) -> Floats:
            moved = self.evaluate(x, point.modes)
            return moved.gradient if np.isfinite(moved.llf) else np.full(len(x), np.nan)

        n_rows = len(self.problem.data.trials)
        leading = self._fixed_information(point)
        return observed_information(gradient_at, point.x, point.gradient, n_rows, leading)

    def _fixed_information(self, point: Point) -> Floats | None:
        """Return the information on the fixed effects, by differences along the subjects' axes.

        Returns None where those would save no time, or lead to where there is no likelihood.
        """
        blocks = self.problem.blocks
        n_nodes = self.points ** len(point.modes)
        if not (np.isfinite(point.llf) and axes_save_time(blocks[0], n_nodes)):
            return None
        size = self.problem.coordinates.n_fixed
        information = np.zeros((size, size))
        with np.errstate(all="ignore"):
            for block, by_eta in zip(blocks, point.by_eta, strict=True):
                information += self._along_axes(block, point, by_eta).reshape(size, size)
        return information if np.isfinite(information).all() else None

    def _along_axes(self, block: Block, point: Point, by_eta: Floats) -> Floats:
        """Return one block's information (K, P, K, P) on the fixed effects, or NaN."""
        integrand = self.integrand(block, point.x)
        weights = block.row_weights(self.problem.top_weights[block.tops])
        information = np.zeros((len(by_eta), len(block.x)) * 2)
        for axis in subject_axes(block):
            for part, predictor in zip(information, np.eye(len(by_eta)), strict=True):
                moved = integrand.shifted(STEP * np.outer(predictor, axis.direction))
                mode = find_mode(moved, point.modes[:, block.subjects])
                if mode is None:
                    return information + np.nan
                falls = (by_eta - self._on_one_grid(mode)[1].eta) * weights / STEP
                for k, fall in enumerate(falls):
                    part[:, k] += (axis.shares * fall) @ block.x.T
        return information

    def _collect(
        self, block: Block, slopes: Slopes, inner: Callable[[Floats, Floats], Floats]
    ) -> Floats:
        """Turn the rows' slopes into derivatives in x.

        `inner` sums the products of two sets of columns over the rows.
        """
        units = self.problem.coordinates.units
        (k, d, n) = slopes.a.shape
        fixed = inner(slopes.eta, block.x)
        loading = inner(slopes.a.reshape(k * d, n), block.z)
        rest = fixed.shape[2:]
        loading = np.tensordot(units.swapaxes(2, 3), loading.reshape(k, d, len(block.z), *rest), 3)
        psi = inner(slopes.psi, np.ones((1, n)))[:, 0]
        return np.concatenate([fixed.reshape(k * len(block.x), *rest), loading, psi])

    def _differentiate(self, mode: Place) -> tuple[Floats, Slopes]:
        """Return each top-level group's log-likelihood, and each row's part of the gradient."""
        if self.points > 1 and mode.integrand.block.schools is not None:
            return integrate_schools(mode, self.points, self._on_one_grid)
        return self._on_one_grid(mode)

    def _on_one_grid(self, mode: Place) -> tuple[Floats, Slopes]:
        """Differentiate where one grid holds all of a group's effects: two levels, or one point."""
        block = mode.integrand.block
        family = self.problem.family
        psi = mode.integrand.psi
        integral = integrate(mode, self.points)
        slopes = Slopes(integral.first, integral.crossed, np.asarray(integral.psi))
        slopes = _with_moving_mode(mode, integral, slopes) if len(mode.effects) else slopes
        constant, by_psi = family.constant(block.outcome, psi)
        values = integral.value
        if np.ndim(constant):
            values = values + block.by_top(block.by_subject(np.asarray(constant)))
        if not len(psi):
            return values, slopes._replace(psi=slopes.eta[:0])
        return values, slopes._replace(
            psi=family.from_slots(block.outcome, psi, slopes.psi + by_psi)
        )


def _with_moving_mode(mode: Place, integral: Integral, fixed_mode: Slopes) -> Slopes:
    """Add to the slopes at a fixed mode what the moving mode and curvature contribute."""
    integrand = mode.integrand
    (_, first, second, third) = mode.slopes
    block = integrand.block
    a = integrand.a
    spread = stacks.product(a, block.to_rows(integral.spread))
    variance = stacks.product(spread, stacks.transpose(a))
    skew = einsum("ijkn,jkn->in", third, variance) / 2
    adjoint = block.to_rows(mode.curvature.solve(integral.gradient + integrand.pull(skew)))
    shift = stacks.apply(a, adjoint)
    direct = skew + stacks.apply(second, shift)
    by_a = fixed_mode.a + direct[:, None] * mode.by_row + first[:, None] * adjoint
    by_psi = fixed_mode.psi
    if mode.psi_slopes:  # then there is one predictor
        by_psi = by_psi + mode.psi_slopes[1] * shift + mode.psi_slopes[2] * variance[0] / 2
    return Slopes(fixed_mode.eta + direct, by_a + stacks.product(second, spread), by_psi)
