"""What each subject's rows say of its random effects, at given parameters."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import special, stats

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.nonlinear.adaptation import adapt, refine, tolerance
from hlmgrowth.engine.nonlinear.blocks import cut_into_blocks
from hlmgrowth.engine.nonlinear.integrand import Integrand
from hlmgrowth.engine.nonlinear.modes import Tangent, climb_to_modes
from hlmgrowth.engine.nonlinear.problem import Local, NonlinearProblem, Parameters
from hlmgrowth.engine.nonlinear.quadrature import Quadrature, WeighedNodes

_KNOT_ROUNDS = 3
_PROPOSALS = 2  # for each draw
_TAILS = 4  # the degrees of freedom of the t distribution that proposes them


def joint_modes(quadrature: Quadrature, local: Local) -> Tangent:
    """Climb from the quadrature's own modes to the exact ones."""
    problem = quadrature.problem
    everyone = np.arange(problem.n_subjects)
    modes = climb_to_modes(problem, local, everyone, quadrature.place(local).modes, 1e-14, 200)
    if problem.random_knot is None:
        return modes
    # A climb stalls where a knot meets a visit, before the other effects have reached their best.
    d = problem.n_integrated
    for _ in range(_KNOT_ROUNDS):
        effects = modes.effects.copy()
        for block in cut_into_blocks(problem, everyone, 1):
            integrand = Integrand(problem, block, local, effects[:d, block.subjects, None])
            effects[d:, block.subjects] = integrand.linear_effects
        modes = climb_to_modes(problem, local, everyone, effects, 1e-10, 20)
    return modes


class Posterior:
    """The posterior of the random effects, which are in the order of `problem.random`."""

    def __init__(self, problem: NonlinearProblem, parameters: Parameters) -> None:
        self._problem = problem
        self._local = problem.local(problem.natural(parameters))
        self._root = problem.as_given(self._local.lower)
        with np.errstate(all="ignore"):
            self._centred = adapt(problem, self._local)

    @cached_property
    @np.errstate(all="ignore")
    def _tangent(self) -> Tangent:
        return joint_modes(self._centred, self._local)

    @property
    def modes(self) -> Floats:
        """The joint modes (q, m)."""
        return self._root @ self._tangent.effects

    @property
    def information(self) -> Floats:
        """What a subject's rows alone say of its coefficients (q, q, m), at the mode."""
        by_row = self._problem.as_given(self._tangent.information)
        return self._problem.as_given(stacks.transpose(by_row))

    @cached_property
    @np.errstate(all="ignore")
    def _quadrature(self) -> Quadrature:
        values = self._centred.integrate(self._local, with_scores=False).values
        return refine(self._centred, self._local, values, tolerance(self._problem)).quadrature

    def _nodes(self, quadrature: Quadrature) -> Iterator[WeighedNodes]:
        placement = quadrature.place(self._local) if self._problem.n_integrated else None
        return quadrature.weighed_nodes(self._local, placement)

    @cached_property
    @np.errstate(all="ignore")
    def _moments(self) -> tuple[Floats, Floats]:
        d = self._problem.n_integrated
        q, m = len(self._root), self._problem.n_subjects
        means = np.empty((q, m))
        covariances = np.empty((q, q, m))
        for nodes in self._nodes(self._quadrature):
            effects = _all_effects(nodes)
            centre = einsum("imk,mk->im", effects, nodes.shares)
            deviations = effects - centre[:, :, None]
            covariance = nodes.mean_product(deviations, deviations)
            covariance[d:, d:] += nodes.mean(
                np.nan_to_num(stacks.gram(nodes.integrand.linear_root))
            )
            means[:, nodes.subjects] = centre
            covariances[:, :, nodes.subjects] = covariance
        return self._root @ means, einsum("ai,ijm,bj->abm", self._root, covariances, self._root)

    @property
    def means(self) -> Floats:
        """The posterior means (q, m)."""
        return self._moments[0]

    @property
    def covariances(self) -> Floats:
        """The posterior covariance matrices (q, q, m)."""
        return self._moments[1]

    @np.errstate(all="ignore")
    def draws(self, n: int, generator: np.random.Generator) -> Floats:
        """Draw effects (q, n, m): the nonlinear ones by importance, then the linear ones exactly.

        Every subject gets the same evenly spread random numbers, so its draws do not depend on
        who else is in the problem.
        """
        problem = self._problem
        d, q = problem.n_integrated, len(self._root)
        standard, log_density = _proposals(d, _PROPOSALS * n, generator)
        strata = (np.arange(n) + 0.5) / n
        order = generator.permutation(n)
        normal = special.ndtri([generator.permutation(strata) for _ in range(q - d)])
        placement = self._centred.place(self._local)
        out = np.empty((q, n, problem.n_subjects))
        for block in cut_into_blocks(problem, np.arange(problem.n_subjects), len(log_density)):
            effects = np.moveaxis(placement.root[:, :, block.subjects], 2, 1) @ standard
            effects += placement.centre[:, block.subjects, None]
            integrand = Integrand(problem, block, self._local, effects)
            heights = integrand.value.reshape(effects.shape[1:]) - log_density
            heights -= np.square(effects).sum(axis=0) / 2
            totals = np.cumsum(np.exp(heights - heights.max(axis=1, keepdims=True)), axis=1)
            for place, subject in enumerate(block.subjects):
                picks = np.searchsorted(totals[place], strata * totals[place, -1])[order]
                cells = place * len(log_density) + picks
                spread = stacks.apply(integrand.linear_root[..., cells], normal.reshape(q - d, n))
                linear = integrand.linear_effects[:, cells] + spread
                out[:, :, subject] = self._root @ np.vstack([effects[:, place, picks], linear])
        return out


def _proposals(d: int, count: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
    """Return evenly spread points (d, count) with heavy tails, in order of the first dimension.

    Their log-densities come with them, without the constant.
    """
    if not d:
        return np.empty((0, 1)), np.zeros(1)
    uniform = stats.qmc.Halton(d, seed=generator.integers(2**32)).random(count)
    points = special.stdtrit(_TAILS, uniform[np.argsort(uniform[:, 0])].T)
    return points, -(_TAILS + 1) / 2 * np.log1p(np.square(points) / _TAILS).sum(axis=0)


def _all_effects(nodes: WeighedNodes) -> Floats:
    """Return the nonlinear effects at each node, and the linear ones' means, as (q, m, nodes)."""
    linear = np.nan_to_num(nodes.integrand.linear_effects)
    return np.concatenate([nodes.effects, linear.reshape(len(linear), *nodes.shares.shape)])
